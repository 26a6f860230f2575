"""Each module has `races()`, which yields what `python -m bench` times."""
