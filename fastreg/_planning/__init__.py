"""Which route a problem takes, and why. Nothing here reads data or runs a solver.

`planner` holds every decision. `routes` names the algorithms, `profile` what the planner may know,
`costs` what work is taken to cost, and `tolerances` how accurate each step must be.
"""
