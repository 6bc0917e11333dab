"""Cholesky factors and triangular solves, in place and in either precision.

LAPACK is called directly, because NumPy would work in double precision, and SciPy would hold the GIL.
"""

import ctypes
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray
from scipy.linalg import cython_blas, cython_lapack

Matrix = NDArray[Any]
"""An array of float32 or float64 whose rows are contiguous. It may be a part of a larger one."""


@cache
def _routine(library: ModuleType, name: str, bytes_each: int, arguments: int) -> Any:
    """The single- or double-precision form of a routine, all of whose arguments are pointers."""
    address = get_cython_function_address(library.__name__, ("s" if bytes_each == 4 else "d") + name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _scalar(value: float, like: Matrix) -> Any:
    return ctypes.byref((ctypes.c_float if like.itemsize == 4 else ctypes.c_double)(value))


def _at(matrix: Matrix) -> tuple[int, Any]:
    """A matrix as LAPACK takes it: its address, and the number of entries from one row to the next."""
    return matrix.ctypes.data, ctypes.byref(ctypes.c_int(max(matrix.strides[0] // matrix.itemsize, matrix.shape[1])))


def add_multiple(vector: Matrix, weight: float, other: Matrix) -> None:
    """Add `weight` × other to a vector of the same type and length, in one pass. Both must be contiguous."""
    count, step = ctypes.byref(ctypes.c_int(len(vector))), ctypes.byref(ctypes.c_int(1))
    call = _routine(cython_blas, "axpy", vector.itemsize, 6)
    call(count, _scalar(weight, vector), other.ctypes.data, step, vector.ctypes.data, step)


def add_outer_products(matrix: Matrix, rows: Matrix, weight: float) -> None:
    """Add `weight` × rows'rows to the upper triangle of a symmetric matrix, which is the one that `factorise` reads."""
    count, size = (ctypes.byref(ctypes.c_int(extent)) for extent in rows.shape)
    alpha, beta = _scalar(weight, matrix), _scalar(1, matrix)
    call = _routine(cython_blas, "syrk", matrix.itemsize, 10)
    call(b"L", b"N", size, count, alpha, *_at(rows), beta, *_at(matrix))


def factorise(matrix: Matrix) -> bool:
    """Overwrite a symmetric matrix with its factor L, in the form that `solve` takes. False if it has none."""
    size = ctypes.byref(ctypes.c_int(len(matrix)))
    failure = ctypes.c_int()
    _routine(cython_lapack, "potrf", matrix.itemsize, 5)(b"L", size, *_at(matrix), ctypes.byref(failure))
    return not failure.value


def solve(factor: Matrix, right: Matrix, *, transposed: bool = False) -> Matrix:
    """Overwrite `right`, which has the factor's type, with L⁻¹ right or L⁻ᵀ right, and return it."""
    return _solve(factor, right, b"R", b"N" if transposed else b"T")  # Fortran sees each array transposed.


def solve_rows(factor: Matrix, rows: Matrix) -> Matrix:
    """Overwrite each of the `rows`, which have the factor's type, with L⁻¹ row, and return them."""
    return _solve(factor, rows, b"L", b"N")


def _solve(factor: Matrix, right: Matrix, side: bytes, transposition: bytes) -> Matrix:
    rows, columns = (ctypes.byref(ctypes.c_int(extent)) for extent in right.shape)
    one = _scalar(1, factor)
    call = _routine(cython_blas, "trsm", factor.itemsize, 11)
    call(side, b"L", transposition, b"N", columns, rows, one, *_at(factor), *_at(right))
    return right


def inverse_factor(matrix: Matrix) -> Matrix:
    """L⁻¹, for the Cholesky factor LL' of the matrix, which is overwritten."""
    if not factorise(matrix):
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return solve(matrix, np.eye(len(matrix), dtype=matrix.dtype))
