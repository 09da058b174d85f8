"""Numba code only: arrays in, arrays out."""
