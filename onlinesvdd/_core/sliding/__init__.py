"""The window, its scale and gamma, and what every model does with a row."""
