"""Least squares and ridge by factorisation, with the rank test and refinement that they share."""
