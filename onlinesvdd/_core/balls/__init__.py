"""The ball family: each file states a problem for the solver, or helps one to."""
