"""The compiled core for small dense problems, whose time would otherwise go to Python.

`moments` reads the rows into a `workspace` that the caller owns. A solver then works on the Gram
matrix there, with the same kernels as the general route. It answers only where it can prove an
accurate result, and otherwise hands the problem over to the planner.
"""
