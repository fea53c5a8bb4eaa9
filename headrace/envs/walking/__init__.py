"""Internal, but for `task.Walk`: a walking task on a user's own model of a legged robot."""
