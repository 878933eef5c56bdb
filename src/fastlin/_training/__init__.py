"""From a data set to a chosen, scored model: what `fastlin train`, `predict` and `evaluate` do."""
