"""Internal: `headrace render`. It records a policy's episode as a video or for Brax's viewer."""
