"""Reading data from any source, and writing models and predictions."""
