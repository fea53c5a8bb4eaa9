"""Internal: where envs come from, our episode handling, and the engines that step them."""
