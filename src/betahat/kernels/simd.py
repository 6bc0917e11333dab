"""A 64-byte vector for Numba: 16 floats or 8 doubles, with arithmetic operators.

LLVM maps it to one AVX-512 register, two AVX2 registers or four NEON registers. Only `lookup`
names an instruction, and it has a portable form.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model

Vector = Any
"""How a vector is annotated in kernels."""

FLOATS = 16
DOUBLES = 8

_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_INT = ir.IntType(32)
_WORDS = ir.VectorType(_INT, FLOATS)
_FUSE = ("contract",)


class _VectorType(types.Type):
    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        self.lanes = 512 // scalar.bitwidth
        self.llvm = ir.VectorType(ir.FloatType() if scalar == types.float32 else ir.DoubleType(), self.lanes)
        self.suffix = f"v{self.lanes}f{scalar.bitwidth}"
        super().__init__(self.suffix)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


_FLOAT_VECTOR = _VectorType(types.float32)


def _call(builder: Any, name: str, returns: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    signature = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, fastmath=flags)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INT(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: _VectorType) -> Any:
    if kind == vector:
        return value
    return _spread(builder, context.cast(builder, value, kind, vector.scalar), vector.lanes)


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


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = _VectorType(value)
    return vector(value), lambda context, builder, signature, values: _spread(builder, values[0], vector.lanes)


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
        scalar, name = vector.llvm.element, f"llvm.vector.reduce.fadd.{vector.suffix}"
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
        floor, rounder = constant(-300.0), constant(1.5 * 2.0**52)
        x = builder.select(builder.fcmp_ordered(">", values[0], floor), values[0], floor)
        shifted = fused(x, constant(1 / math.log(2)), rounder)
        fenced = _call(builder, f"llvm.arithmetic.fence.{vector.suffix}", vector.llvm, shifted)
        k = builder.fsub(fenced, rounder)
        r = fused(k, constant(-math.log(2)), x)
        terms, power = [constant(1 / math.factorial(order)) for order in range(10)], r
        while len(terms) > 1:  # Estrin's scheme: a shorter chain of dependent steps than Horner's.
            paired = [fused(high, power, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
            terms, power = paired + terms[2 * len(paired) :], builder.fmul(power, power)
        exponent = builder.shl(builder.bitcast(shifted, integers), ir.Constant(integers, [52] * DOUBLES))
        return builder.bitcast(builder.add(builder.bitcast(terms[0], integers), exponent), vector.llvm)

    return vector(vector), generate


@intrinsic
def load_table(_: Any, tables: Any, row: Any) -> Any:
    """Row `row` of an (n, 4) float array, repeated to fill a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset, four = builder.mul(values[1], values[1].type(4)), ir.VectorType(ir.FloatType(), 4)
        table = builder.load(_pointer(context, builder, tables, values[0], offset, four), align=4)
        return _shuffle(builder, table, table, [0, 1, 2, 3] * 4)

    return _FLOAT_VECTOR(tables, types.intp), generate


def _entry(builder: Any, table: Any, code: int) -> Any:
    return _shuffle(builder, table, table, [code] * FLOATS)


@intrinsic
def lookup(_: Any, table: Any, address: Any, plane: Any) -> Any:
    """The table's entries for the `plane`-th 2-bit code of each of the 16 words at `address`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries, floats = values[0], _FLOAT_VECTOR.llvm
        words = builder.load(builder.inttoptr(values[1], _WORDS.as_pointer()), align=1)
        plane = builder.trunc(values[2], _INT)

        def shifted(planes: Any) -> Any:
            return builder.lshr(words, _spread(builder, builder.mul(planes, _INT(2)), FLOATS))

        if "+avx512f" in _FEATURES:  # The index has four bits, so two planes share a shift.
            second = _shuffle(builder, entries, entries, [index >> 2 for index in range(FLOATS)])
            wide = builder.select(builder.trunc(plane, ir.IntType(1)), second, entries)
            return _call(
                builder, "llvm.x86.avx512.permvar.sf.512", floats, wide, shifted(builder.and_(plane, _INT(14)))
            )
        codes = shifted(plane)
        if "+avx2" in _FEATURES:
            half, name = _shuffle(builder, entries, entries, range(8)), "llvm.x86.avx.vpermilvar.ps.256"
            parts = [_shuffle(builder, codes, codes, range(start, start + 8)) for start in (0, 8)]
            low, high = (_call(builder, name, half.type, half, part) for part in parts)
            return _shuffle(builder, low, high, range(FLOATS))
        odd, upper = (
            builder.icmp_unsigned("!=", builder.and_(codes, _WORDS([bit] * FLOATS)), _WORDS(None)) for bit in (1, 2)
        )
        choices = [_entry(builder, entries, code) for code in range(4)]
        return builder.select(upper, builder.select(odd, *choices[:1:-1]), builder.select(odd, *choices[1::-1]))

    return _FLOAT_VECTOR(table, types.intp, types.intp), generate


@intrinsic
def interpolate(_: Any, table: Any, address: Any) -> Any:
    """The table read along a line for the 16 bytes at `address`: 0 is entry 3, 127 entry 2, 255 entry 1."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats, octets = _FLOAT_VECTOR.llvm, ir.VectorType(ir.IntType(8), FLOATS)
        doses = builder.uitofp(builder.load(builder.inttoptr(values[1], octets.as_pointer()), align=1), floats)
        missing, one, none = (_entry(builder, values[0], code) for code in (1, 2, 3))
        copies = builder.fmul(doses, floats([1 / 127] * FLOATS))
        line = builder.fadd(none, builder.fmul(copies, builder.fsub(one, none), flags=_FUSE), flags=_FUSE)
        return builder.select(builder.fcmp_ordered("==", doses, floats([255.0] * FLOATS)), missing, line)

    return _FLOAT_VECTOR(table, types.intp), generate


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
