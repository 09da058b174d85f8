"""Fits with an L1 penalty or bounds. `working_set` drives the other methods here."""
