"""Generalised linear models: Newton's method, whose steps the other solvers take."""
