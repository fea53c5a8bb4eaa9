"""Internal: tasks, which put Headrace's episodes around a raw env."""
