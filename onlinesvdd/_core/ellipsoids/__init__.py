"""Minimum-volume ellipsoids, by Newton steps on the solver."""
