"""The least work that keeps a core's loads, or its arithmetic units, fully busy."""

from fastreg._kernels.jit.compile import kernel
from fastreg._kernels.jit.simd import LANES, load, muladd, splat, total
from fastreg._types import Array

READ_STRIDE = 4 * LANES  # values that `read` takes at a time
FLOPS_OF_A_STEP = 2 * 8 * LANES  # of `multiply_add`


@kernel
def read(values: Array, repeats: int) -> float:
    """Sum the values so many times. Four streams keep more reads in flight than one would."""
    a = b = c = d = splat(0.0)
    quarter = len(values) // READ_STRIDE * LANES
    for _ in range(repeats):
        for j in range(0, quarter, LANES):
            a = a + load(values, j, LANES)
            b = b + load(values, j + quarter, LANES)
            c = c + load(values, j + 2 * quarter, LANES)
            d = d + load(values, j + 3 * quarter, LANES)
    return total((a + b) + (c + d))


@kernel
def multiply_add(steps: int, factor: float) -> float:
    """Eight chains hide the latency. They start apart, so that the compiler cannot merge them."""
    x = splat(factor)
    a, b, c, d = splat(1.0), splat(2.0), splat(3.0), splat(4.0)
    e, f, g, h = splat(5.0), splat(6.0), splat(7.0), splat(8.0)
    for _ in range(steps):
        a, b, c, d = muladd(a, x, x), muladd(b, x, x), muladd(c, x, x), muladd(d, x, x)
        e, f, g, h = muladd(e, x, x), muladd(f, x, x), muladd(g, x, x), muladd(h, x, x)
    return total(((a + b) + (c + d)) + ((e + f) + (g + h)))
