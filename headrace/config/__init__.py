"""Internal: settings, presets and their parser."""
