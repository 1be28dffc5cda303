"""float32 functions for compiled loops. A call to the C library would keep LLVM from vectorizing such a loop.

Callers need `error_model="numpy"`, because Python's check for division by zero has the same effect.
"""

import math

import numpy as np
from numba import njit

_LOG2_E = np.float32(1 / math.log(2))
_LN2_HIGH = np.float32(355 / 512)
"""Has few enough bits that its product with an exponent is exact."""
_LN2_LOW = np.float32(math.log(2) - 355 / 512)
_TAYLOR_COEFFICIENTS = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))
_MAX_ARGUMENT = np.float32(80)
_ONE, _TWO = np.float32(1), np.float32(2)


@njit(inline="always", fastmath={"contract"})
def compute_exp(x: np.float32) -> np.float32:
    """Return exp(`x`) to a relative error of 2e-7, with `x` clamped to [-80, 80]. NaN stays NaN."""
    x = _MAX_ARGUMENT if x > _MAX_ARGUMENT else -_MAX_ARGUMENT if x < -_MAX_ARGUMENT else x
    exponent = np.rint(x * _LOG2_E)
    remainder = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    c7, c6, c5, c4, c3, c2, c1, c0 = _TAYLOR_COEFFICIENTS
    tail = (((c7 * remainder + c6) * remainder + c5) * remainder + c4) * remainder + c3
    power_of_two = np.int32((np.int32(exponent if exponent == exponent else _ONE) + 127) << 23).view(np.float32)
    return (((tail * remainder + c2) * remainder + c1) * remainder + c0) * power_of_two


@njit(inline="always")
def compute_sigmoid(x: np.float32) -> np.float32:
    """Return 1 / (1 + exp(-`x`))."""
    return _ONE / (_ONE + compute_exp(-x))


@njit(inline="always")
def compute_tanh(x: np.float32) -> np.float32:
    """Return tanh(`x`) to an absolute error of 2e-7."""
    return _TWO * compute_sigmoid(_TWO * x) - _ONE
