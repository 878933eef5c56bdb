"""Least squares and ridge: a Gram matrix where that is accurate, and other means where it is not."""
