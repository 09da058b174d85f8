"""Drivers over the compiled core for small dense problems, in `_kernels/small`.

Each returns None to leave the problem, and any complaint about it, to the general route. A whole
fit takes a few microseconds, so the code here avoids every object and NumPy call that it can.
"""
