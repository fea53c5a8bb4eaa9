"""Internal: `headrace sweep`, which tunes settings with Optuna. See docs/tuning.md."""
