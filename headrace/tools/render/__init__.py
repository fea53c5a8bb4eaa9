"""Internal: `headrace render`. A policy plays, and its motion is drawn or put in Brax's viewer."""
