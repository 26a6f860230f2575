"""Compiled code. It knows arrays, never river or frames."""
