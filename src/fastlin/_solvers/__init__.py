"""Optimisers and factorisations over a source of data. They know nothing of estimators."""
