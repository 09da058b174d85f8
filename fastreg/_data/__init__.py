"""The data, behind an interface that hides where and how they are stored.

A `Matrix` (dense or sparse) declares the operations on X. A `Block` adds y and the weights, and
defines each *pass*: a computation whose results from separate blocks of rows add up. A `Source`
runs a pass over all its blocks, whether they are in memory, in a file or on a Dask cluster.
Solvers see only a `Source`.
"""
