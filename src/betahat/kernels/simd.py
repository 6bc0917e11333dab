"""Vectors for Numba, with arithmetic operators. LLVM spreads each over as many registers as it needs.

A vector holds 8 doubles, which is one AVX-512 register, or a *strip* of 64 floats, which is half of AVX2's
registers, or as many 32-bit words as suit the processor. Only `lookup` names an instruction, and it has a portable
form.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.typing import DTypeLike, NDArray

Vector = Any
"""How a vector is annotated in kernels."""

DOUBLES = 8
"""The length of a vector of doubles."""
STRIP = 64
"""The length of a vector of floats."""

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_AVX512 = "+avx512f" in _FEATURES
_AVX2 = "+avx2" in _FEATURES
WORDS = 64 if _AVX512 else 16
"""The length of a vector of 32-bit integers. Four such vectors fill half of the registers."""
_LANES = 16
_INT = ir.IntType(32)
_CODES = ir.VectorType(_INT, _LANES)
_FUSE = ("contract",)
_VECTORS = {
    types.float64: ir.VectorType(ir.DoubleType(), DOUBLES),
    types.float32: ir.VectorType(ir.FloatType(), STRIP),
    types.int32: ir.VectorType(_INT, WORDS),
}


class _VectorType(types.Type):
    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        self.llvm = _VECTORS[scalar]
        self.lanes = self.llvm.count
        self.suffix = f"v{self.lanes}{scalar.name[0]}{scalar.bitwidth}"
        super().__init__(self.suffix)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


_FLOAT_VECTOR = _VectorType(types.float32)


@register_jitable
def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An array that starts on a cache line. Vectors that straddle two take up to twice as long."""
    space = np.zeros(count + 64, dtype)
    start = -np.int64(space.ctypes.data) % 64 // space.itemsize
    return space[start : start + count]


def _call(builder: Any, name: str, returns: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, fastmath=flags)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INT(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: _VectorType) -> Any:
    if kind == vector:
        return value
    return _broadcast(builder, context.cast(builder, value, kind, vector.scalar), vector.lanes)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any, to: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), to.as_pointer())


def _elementwise(emit: Callable[..., Any]) -> Any:
    """An intrinsic of two operands, one of which may be a scalar."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, _VectorType) else right

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, value, kind, vector) for value, kind in pairs))

        return vector(left, right), generate

    return operation


def _define(symbols: tuple[Any, Any], instruction: str) -> None:
    """Make a Python operator and its in-place form work on vectors, by one LLVM instruction."""
    operation = _elementwise(lambda builder, *operands: getattr(builder, instruction)(*operands, flags=_FUSE))

    def apply(left: Any, right: Any) -> Any:
        return operation(left, right)

    def implement(left: Any, right: Any) -> Any:
        return apply if isinstance(left, _VectorType) or isinstance(right, _VectorType) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(implement)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")

maximum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
exceeds = _elementwise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = _VectorType(value)
    return vector(value), lambda context, builder, signature, values: _broadcast(builder, values[0], vector.lanes)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at a flat offset of a contiguous array."""
    vector = _VectorType(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values[0], values[1], vector.llvm), align=4)

    return vector(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at a flat offset of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values[0], values[1], vector.llvm), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = vector.llvm.element
        name = f"llvm.vector.reduce.fadd.{vector.suffix}"
        return _call(builder, name, scalar, scalar(-0.0), values[0], flags=("reassoc",))

    return vector.scalar(vector), generate


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The greatest lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.{vector.suffix}"
        return _call(builder, name, vector.llvm.element, values[0], flags=("nnan", "nsz"))

    return vector.scalar(vector), generate


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.sqrt.{vector.suffix}", vector.llvm, values[0])

    return vector(vector), generate


@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """eˣ for doubles x ≤ 0, to a relative error of 1e-11; arguments below −300 count as −300.

    x = k log 2 + r with |r| ≤ ½ log 2; eʳ is its Taylor series, and 2ᵏ is added to the exponent's bits.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def constant(value: float) -> Any:
            return ir.Constant(vector.llvm, [value] * DOUBLES)

        def fused(a: Any, b: Any, c: Any) -> Any:
            return _call(builder, f"llvm.fmuladd.{vector.suffix}", vector.llvm, a, b, c)

        integers = ir.VectorType(ir.IntType(64), DOUBLES)
        floor = constant(-300.0)
        rounder = constant(1.5 * 2.0**52)
        x = builder.select(builder.fcmp_ordered(">", values[0], floor), values[0], floor)
        shifted = fused(x, constant(1 / math.log(2)), rounder)
        fenced = _call(builder, f"llvm.arithmetic.fence.{vector.suffix}", vector.llvm, shifted)
        k = builder.fsub(fenced, rounder)
        r = fused(k, constant(-math.log(2)), x)
        terms = [constant(1 / math.factorial(order)) for order in range(10)]
        power = r
        while len(terms) > 1:  # Estrin's scheme: a shorter chain of dependent steps than Horner's.
            paired = [fused(high, power, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
            terms = paired + terms[2 * len(paired) :]
            power = builder.fmul(power, power)
        exponent = builder.shl(builder.bitcast(shifted, integers), ir.Constant(integers, [52] * DOUBLES))
        return builder.bitcast(builder.add(builder.bitcast(terms[0], integers), exponent), vector.llvm)

    return vector(vector), generate


@register_jitable(forceinline=True, _nrt=False)
def erfc(x: Vector) -> Vector:
    """The complementary error function of doubles, to within 2e-7 (Abramowitz and Stegun 1964, formula 7.1.26)."""
    t = 1.0 / (1.0 + 0.3275911 * maximum(x, 0.0 - x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = series * exp(0.0 - x * x)
    is_negative = exceeds(0.0, x)
    return tail + is_negative * (2.0 - 2.0 * tail)


def _table(context: Any, builder: Any, tables: Any, array: Any, row: Any) -> Any:
    """Load one row of an (n, 4) array of floats."""
    four = ir.VectorType(ir.FloatType(), 4)
    return builder.load(_pointer(context, builder, tables, array, builder.mul(row, row.type(4)), four), align=4)


def _join(builder: Any, parts: list[Any]) -> Any:
    """Concatenate vectors, of which there are a power of two."""
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [_shuffle(builder, *pair, lanes) for pair in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _decode(builder: Any, table: Any, words: Any, code: int) -> Any:
    """The table's entries for one 2-bit code of each word."""

    def entries(codes: list[int]) -> Any:
        return _shuffle(builder, table, table, codes)

    def shifted(codes: int) -> Any:
        return builder.lshr(words, _CODES([2 * codes] * _LANES))

    if _AVX512:  # The index has four bits, so two codes share a shift.
        wide = entries([index >> 2 * (code & 1) & 3 for index in range(_LANES)])
        return _call(builder, "llvm.x86.avx512.permvar.sf.512", wide.type, wide, shifted(code & ~1))
    if _AVX2:
        twice = entries([0, 1, 2, 3] * 2)
        name = "llvm.x86.avx.vpermilvar.ps.256"
        halves = [_shuffle(builder, shifted(code), words, range(start, start + 8)) for start in (0, 8)]
        return _join(builder, [_call(builder, name, twice.type, twice, half) for half in halves])
    odd, upper = (
        builder.icmp_unsigned("!=", builder.and_(words, _CODES([bit << 2 * code] * _LANES)), _CODES(None))
        for bit in (1, 2)
    )
    two, missing, one, none = (entries([each] * _LANES) for each in range(4))
    return builder.select(upper, builder.select(odd, none, one), builder.select(odd, missing, two))


@intrinsic
def lookup(_: Any, tables: Any, row: Any, address: Any, byte: Any) -> Any:
    """A strip of entries from one row of an (n, 4) array, for the codes in one byte of the 16 words at `address`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def words_at(start: Any) -> Any:
            return builder.load(builder.inttoptr(start, _CODES.as_pointer()), align=1)

        if _AVX2 and not _AVX512:  # Arithmetic is the limit, so a load, up to 3 bytes further on, replaces a shift.
            words = words_at(builder.add(*values[2:]))
        else:
            bits = builder.mul(builder.trunc(values[3], _INT), _INT(8))
            words = builder.lshr(words_at(values[2]), _broadcast(builder, bits, _LANES))
        table = _table(context, builder, tables, *values[:2])
        return _join(builder, [_decode(builder, table, words, code) for code in range(4)])

    return _FLOAT_VECTOR(tables, types.intp, types.intp, types.intp), generate


@intrinsic
def interpolate(_: Any, tables: Any, row: Any, address: Any) -> Any:
    """That row read along a line, for a strip of bytes at `address`: 0 is entry 3, 127 entry 2, 255 entry 1."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = _FLOAT_VECTOR.llvm
        octets = ir.VectorType(ir.IntType(8), STRIP)
        table = _table(context, builder, tables, *values[:2])
        doses = builder.uitofp(builder.load(builder.inttoptr(values[2], octets.as_pointer()), align=1), floats)
        missing, one, none = (_shuffle(builder, table, table, [code] * STRIP) for code in (1, 2, 3))
        copies = builder.fmul(doses, floats([1 / 127] * STRIP))
        line = builder.fadd(none, builder.fmul(copies, builder.fsub(one, none), flags=_FUSE), flags=_FUSE)
        return builder.select(builder.fcmp_ordered("==", doses, floats([255.0] * STRIP)), missing, line)

    return _FLOAT_VECTOR(tables, types.intp, types.intp), generate


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """The number of bits that are set in an integer."""
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def short_pointer(_: Any, address: Any) -> Any:
    """An address as a pointer to 16-bit integers."""
    pointer = types.CPointer(types.int16)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(types.intp), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for the cache line at `address`. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(2), _INT(1))

    return types.void(types.intp), generate
