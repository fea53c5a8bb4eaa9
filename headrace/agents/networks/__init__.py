"""Internal: the policy and critic networks."""
