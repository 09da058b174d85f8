"""`fit_many` and `rolling`, which drive the kernels of `_kernels/many`.

Each turns its arguments into a `Job`. `stages` runs it in float64, again in double-double for the
fits that need it, and by the planner for the few that are left.
"""
