"""The benchmark of whole estimators."""
