"""Tanh and sigmoid as rational functions, which compile to vector instructions."""

import numpy as np

from explaincheck.models.compiling import compiled

# No "nnan" or "ninf": a NaN weight must come out as NaN, where the game will catch it.
FAST_MATH = {"contract", "reassoc", "nsz"}
kernel = compiled(cache=True, nogil=True, fastmath=FAST_MATH)
inlined = compiled(inline="always", fastmath=FAST_MATH)

f32 = np.float32
ONE, HALF, LIMIT = f32(1.0), f32(0.5), f32(9.0)
# A minimax fit of x·P(x²)/Q(x²) to tanh on [-9, 9].
P1 = f32(1.338031455e-01)
P2 = f32(3.494754705e-03)
P3 = f32(2.059602057e-05)
P4 = f32(1.333796392e-08)
Q1 = f32(4.671363197e-01)
Q2 = f32(2.587377824e-02)
Q3 = f32(3.284298442e-04)
Q4 = f32(7.769421152e-07)


@inlined
def tanh(x: np.float32) -> np.float32:
    """Within 4e-7 of the true value."""
    x = LIMIT if x > LIMIT else x
    x = -LIMIT if x < -LIMIT else x
    s = x * x
    numerator = (((P4 * s + P3) * s + P2) * s + P1) * s + ONE
    denominator = (((Q4 * s + Q3) * s + Q2) * s + Q1) * s + ONE
    return x * numerator / denominator


@inlined
def sigmoid(x: np.float32) -> np.float32:
    return HALF + HALF * tanh(HALF * x)
