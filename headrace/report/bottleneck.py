"""When the learner counts as a run's bottleneck, for the metrics and the report's verdict alike."""

BUSY_SHARE = 0.8  # a role that works for this share of its time sets the pace
