"""Internal: the engines that step a batch of envs, and the choice among them."""
