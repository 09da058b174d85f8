"""Passes over the data, wherever and however they are stored.

A `Matrix` (dense or sparse) knows its kernels. A `Block` adds targets and weights, and defines each
pass so that results from blocks add up. A `Source` runs a pass over all its blocks.
"""
