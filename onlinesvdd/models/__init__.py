"""One river estimator a file, over the shared window and solver."""
