"""Methods that repeat a pass over the data: conjugate gradients and the three descent solvers."""
