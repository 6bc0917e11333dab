"""A test of positive definiteness in single precision. NumPy would use double, and SciPy holds the GIL."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray

_CHOLESKY = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(
    get_cython_function_address("scipy.linalg.cython_lapack", "spotrf")
)


def is_definite(matrix: NDArray[np.float32]) -> bool:
    """Whether a contiguous symmetric matrix has a Cholesky factor. The matrix is overwritten."""
    size, failure = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    _CHOLESKY(b"L", size, matrix.ctypes.data, size, ctypes.byref(failure))
    return not failure.value
