"""An exponential and a logarithm that LLVM can vectorise. Only the compiler imports this module.

A call to the C library stops a loop from being vectorised, and a likelihood is little but such loops.
These are plain arithmetic, and agree with the library to 14 digits.
"""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from pytensor.link.numba.dispatch.scalar import numba_funcify_ScalarOp, register_scalar_funcify
from pytensor.scalar.basic import Exp, Log

# log(2) in two parts, the first short enough that its multiples are exact (Cody & Waite 1980).
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this leaves a small whole number in a float's lowest bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12))
_ATANH_SERIES = tuple(1 / power for power in range(1, 24, 2))
_SMALLEST_NORMAL = float(np.finfo(np.float64).tiny)

# Reassociation would undo the rounding and the two-part logarithm.
_strict: Any = numba.njit(fastmath={"contract"}, forceinline=True, error_model="numpy")


def _reinterpret(target: Any) -> Any:
    """The same 64 bits as another type. NumPy's `view` would compile to a call."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda context, value: (target(value), generate))


_bits, _float = _reinterpret(numba.int64), _reinterpret(numba.float64)


def install() -> None:
    """Make PyTensor compile float64 `exp` and `log` to these."""
    for op_type, kernel in ((Exp, exp), (Log, log)):

        def lower(op: Any, node: Any, kernel: Any = kernel, **options: Any) -> Any:
            if node.inputs[0].dtype == "float64":
                return kernel, None
            return numba_funcify_ScalarOp(op, node=node, **options)

        register_scalar_funcify(op_type)(lower)


@_strict  # type: ignore[untyped-decorator]
def exp(x: float) -> float:
    """Results below 1e-307 are zero, and those above 1e307 infinite."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    octave = shifted - _ROUNDER
    rest = x - octave * _LOG_2_HIGH - octave * _LOG_2_LOW
    result = _polynomial(_EXP_SERIES, rest) * _float((_bits(shifted) + 1023) << 52)
    result = 0.0 if x < -708 else result
    return math.inf if x > 709 else float(result)


@_strict  # type: ignore[untyped-decorator]
def log(x: float) -> float:
    """Arguments below the smallest normal number count as zero."""
    bits = _bits(x)
    # The mask makes the shift a logical one, which AVX2 has.
    biased = ((bits - _ROOT_HALF_BITS + (1023 << 52)) >> 52) & 0x7FF
    mantissa = _float(bits - ((biased - 1023) << 52))
    octave = _float(biased + _ROUNDER_BITS) - (_ROUNDER + 1023)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(_ATANH_SERIES, ratio * ratio)
    result = octave * _LOG_2_HIGH + (2 * ratio * series + octave * _LOG_2_LOW)
    result = result if x < math.inf else x
    result = -math.inf if x < _SMALLEST_NORMAL else result
    return math.nan if x < 0 else float(result)


@_strict  # type: ignore[untyped-decorator]
def _polynomial(c: tuple[float, ...], x: float) -> float:
    """Twelve terms by Estrin's scheme, whose steps do not wait for each other as Horner's do."""
    square = x * x
    low = c[0] + c[1] * x + square * (c[2] + c[3] * x)
    middle = c[4] + c[5] * x + square * (c[6] + c[7] * x)
    high = c[8] + c[9] * x + square * (c[10] + c[11] * x)
    return low + square * square * (middle + square * square * high)
