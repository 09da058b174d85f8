"""The methods, one to a file. They take a `Problem` and return a `Solution`.

`dispatch` runs a plan for one fit, and `paths` for many penalties. `direct` holds the
factorisations, `iterative` the methods that work by passes, and `lasso` those for an L1 penalty.
"""
