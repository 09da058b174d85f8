"""Numba code only: arrays in, arrays out.

The methods are here by name: the fused `gradient`, and the updates of `full_batch`, `minibatch` and
`coordinate` descent. `penalty` has soft-thresholding, `optimality` and `rank` the two tests that
all solvers share, and `active_set` the exact lasso. `small` is the compiled core, and `many` fits
batches. `linalg` holds the matrix operations under them, and `jit` what Numba needs to compile
them.
"""
