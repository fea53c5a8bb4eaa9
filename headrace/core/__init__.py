"""Internal: settings, specs, protocols and errors that every layer shares."""
