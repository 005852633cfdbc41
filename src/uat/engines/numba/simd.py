"""SIMD vectors for Numba code.

Numba has no vector type, and LLVM's loop vectoriser will not keep a block of a matrix product in registers.
This module adds the type. A `Vector` is `PARTS` of the processor's registers wide and has the usual
arithmetic, with scalars too. The order of every sum is spelled out, so results never depend on alignment or
on what else runs.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from uat.engines.numba.pointers import strided

_features = config.CPU_FEATURES
if _features is None:
    _features = binding.get_host_cpu_features().flatten()
REGISTER_BYTES = 64 if "+avx512f" in _features else 32 if "+avx" in _features else 16
PARTS = 2 if REGISTER_BYTES == 32 or ("+neon" not in _features and REGISTER_BYTES == 16) else 4
"""Four vectors of sums fill half the registers: AVX-512 and NEON have 32, AVX2 and SSE have 16."""

_I32 = ir.IntType(32)
_FUSE = ("contract",)  # a * b + c may become one instruction; nothing is reordered


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, parts: int = PARTS) -> None:
        self.dtype = dtype
        self.lanes = parts * REGISTER_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {parts})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes))


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _I32(0))
    return _shuffle(builder, single, single, [0] * count)


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * len(values)), name)
    return builder.call(function, values)


def _read(builder: Any, pointer: Any, dtype: Any, count: int) -> Any:
    kind = ir.VectorType(pointer.type.pointee, count)
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=dtype.bitwidth // 8)


def _write(builder: Any, pointer: Any, dtype: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=dtype.bitwidth // 8)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Type a function of vectors and scalars. `emit(builder, *vectors)` sees each scalar in every lane."""

    def typer(*kinds: Any) -> Any:
        vector = next((kind for kind in kinds if isinstance(kind, Vector)), None)
        if vector is None:
            return None

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def widen(value: Any, kind: Any) -> Any:
                if isinstance(kind, Vector):
                    return value
                return _repeat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)

            return emit(builder, *map(widen, values, signature.args))

        return vector(*kinds), generate

    return typer


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a: _lanewise(emit)(a))


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    typer = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))
    apply = intrinsic(lambda _, a, b: typer(a, b))
    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if typer(a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")

absolute = _unary(lambda builder, a: _call(builder, "fabs", a))
floor = _unary(lambda builder, a: _call(builder, "floor", a))
sqrt = _unary(lambda builder, a: _call(builder, "sqrt", a))


def _where(comparison: str) -> Any:
    """A function that gives `then` where a compares so to b, else `otherwise`. A NaN compares as false."""
    emit = _lanewise(lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered(comparison, a, b), x, y))
    return intrinsic(lambda _, a, b, then, otherwise: emit(a, b, then, otherwise))


where_less = _where("<")
where_at_most = _where("<=")


@intrinsic
def with_sign(_: Any, size: Any, sign: Any) -> Any:
    return _lanewise(lambda builder, a, b: _call(builder, "copysign", a, b))(size, sign)


def _shifted_by_the_fraction(instruction: str) -> Any:
    """A function that shifts the bits of each float by the length of its fraction field."""

    def typer(_: Any, vector: Any) -> Any:
        bits = vector.dtype.bitwidth

        def emit(builder: Any, value: Any) -> Any:
            whole = ir.VectorType(ir.IntType(bits), vector.lanes)
            shift = ir.Constant(whole, [23 if bits == 32 else 52] * vector.lanes)
            shifted = getattr(builder, instruction)(builder.bitcast(value, whole), shift)
            return builder.bitcast(shifted, value.type) if instruction == "shl" else builder.sitofp(shifted, value.type)

        return _lanewise(emit)(vector)

    return intrinsic(typer)


shift_into_exponent = _shifted_by_the_fraction("shl")
"""The float whose exponent field holds the lowest bits of the given one, and whose fraction is zero."""
exponent_field = _shifted_by_the_fraction("lshr")
"""Of a positive float, as a number."""


def polynomial(coefficients: Callable[[int], list[float]]) -> Any:
    """Horner's rule, unrolled. `coefficients(bits)` lists them for that precision, highest power first."""

    def typer(_: Any, vector: Any) -> Any:
        def emit(builder: Any, x: Any) -> Any:
            total, *rest = (ir.Constant(x.type, [c] * vector.lanes) for c in coefficients(vector.dtype.bitwidth))
            for coefficient in rest:
                total = builder.fadd(builder.fmul(total, x, flags=_FUSE), coefficient, flags=_FUSE)
            return total

        return _lanewise(emit)(vector)

    return intrinsic(typer)


@intrinsic
def by_precision(_: Any, vector: Any, single: Any, double: Any) -> Any:
    """One of two constants, for vectors of float32 and of float64."""
    index = 1 if vector.dtype.bitwidth == 32 else 2
    return types.float64(vector, types.float64, types.float64), lambda _c, _b, _s, values: values[index]


def lane_counter(parts: int) -> Any:
    """A function that says how many of a pointer's values so many registers hold."""

    def typer(_: Any, pointer: Any) -> Any:
        count = Vector(pointer.dtype, parts).lanes
        return types.intp(pointer), lambda context, *_: context.get_constant(types.intp, count)

    return intrinsic(typer)


def loader(parts: int) -> Any:
    """A function that loads a vector of so many registers."""

    def typer(_: Any, pointer: Any) -> Any:
        vector = Vector(pointer.dtype, parts)
        return vector(pointer), lambda _c, builder, _s, values: _read(builder, values[0], vector.dtype, vector.lanes)

    return intrinsic(typer)


lanes, load = lane_counter(PARTS), loader(PARTS)


@intrinsic
def store(_: Any, pointer: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        _write(builder, values[0], pointer.dtype, values[1])
        return context.get_dummy_value()

    return (types.none(pointer, vector), generate) if isinstance(vector, Vector) else None


def tuple_loader(count: int, of_vectors: bool) -> Any:
    """A function of (pointer, stride) that loads so many vectors or scalars, `stride` values apart."""

    def typer(_: Any, pointer: Any, stride: Any) -> Any:
        vector = Vector(pointer.dtype)
        kind = types.UniTuple(vector if of_vectors else pointer.dtype, count)

        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            start, step = values
            items = []
            for index in range(count):
                at = strided(builder, start, step, index)
                items.append(_read(builder, at, vector.dtype, vector.lanes) if of_vectors else builder.load(at))
            return context.make_tuple(builder, kind, items)

        return kind(pointer, types.intp), generate

    return intrinsic(typer)


@intrinsic
def store_each(_: Any, pointer: Any, stride: Any, vectors: Any) -> Any:
    """Store a tuple of vectors, `stride` values apart."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start, step, packed = values
        for index, value in enumerate(cgutils.unpack_tuple(builder, packed)):
            _write(builder, strided(builder, start, step, index), pointer.dtype, value)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, vectors), generate


def gather_each(count: int, parts: int) -> Any:
    """A function of (values, places, stride) that gives so many vectors, each filled with one of the values.

    The values' places are `stride` apart.
    """

    def typer(_: Any, pointer: Any, places: Any, stride: Any) -> Any:
        vector = Vector(pointer.dtype, parts)
        kind = types.Tuple([vector] * count)

        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            start, table, step = values
            items = []
            for index in range(count):
                place = builder.load(strided(builder, table, step, index))
                items.append(_repeat(builder, builder.load(builder.gep(start, [place])), vector.lanes))
            return context.make_tuple(builder, kind, items)

        return kind(pointer, places, types.intp), generate

    return intrinsic(typer)


@intrinsic
def fill(_: Any, like: Any, scalar: Any) -> Any:
    """A vector of the pointer `like`'s precision with `scalar` in every lane."""
    vector = Vector(like.dtype)
    return vector(like, like.dtype), lambda _c, builder, _s, values: _repeat(builder, values[1], vector.lanes)


@intrinsic
def load_rows(_: Any, pointer: Any, stride: Any, rows: Any) -> Any:
    """One register from each of `PARTS` rows. Past the first `rows` of them the last one is read again."""
    vector = Vector(pointer.dtype)

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start, step, count = values
        last = builder.sub(count, count.type(1))
        parts = []
        for row in map(count.type, range(PARTS)):
            clamped = builder.select(builder.icmp_signed("<", row, last), row, last)
            at = builder.gep(start, [builder.mul(clamped, step)])
            parts.append(_read(builder, at, vector.dtype, vector.lanes // PARTS))
        return _join(builder, parts)

    return vector(pointer, types.intp, types.intp), generate


def _sums_of_registers(builder: Any, vectors: list[Any], dtype: Any) -> Any:
    """A vector with the sum of each register of those vectors. Neighbours are added, then neighbouring sums.

    Shuffles within 16 bytes are the cheapest, so the sums are put in order only at the end.
    """
    size, near = Vector(dtype).lanes // PARTS, 128 // dtype.bitwidth
    registers = [
        _shuffle(builder, each, each, range(start, start + size))
        for each in vectors
        for start in range(0, PARTS * size, size)
    ]
    owners = [[index] * size for index in range(len(registers))]
    """For each lane, whose sum it is part of."""
    for level in range(size.bit_length() - 1):
        if 2**level < near:
            evens = [half + at + k for at in range(0, size, near) for half in (0, size) for k in range(0, near, 2)]
            odds = [lane + 1 for lane in evens]
        else:
            evens = [at + k for at in range(0, 2 * size, 2 * near) for k in range(near)]
            odds = [lane + near for lane in evens]
        pairs = [(first, min(first + 1, len(registers) - 1)) for first in range(0, len(registers), 2)]
        registers = [
            builder.fadd(*(_shuffle(builder, registers[a], registers[b], picks) for picks in (evens, odds)))
            for a, b in pairs
        ]
        owners = [[(owners[a] + owners[b])[lane] for lane in evens] for a, b in pairs]
    joined, lanes_owners = _join(builder, registers), [owner for each in owners for owner in each]
    return _shuffle(builder, joined, joined, map(lanes_owners.index, range(len(vectors) * PARTS)))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            low, high = (_shuffle(builder, value, value, range(start, start + half)) for start in (0, half))
            value = builder.fadd(low, high)
        return builder.extract_element(value, _I32(0))

    return vector.dtype(vector), generate


@intrinsic
def add_totals(_: Any, pointer: Any, stride: Any, vectors: Any, columns: Any) -> Any:
    """Add the sum of register k of `vectors[j]` to `pointer[j * stride + k]`, for each k < columns."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start, step, packed, count = values
        sums = _sums_of_registers(builder, cgutils.unpack_tuple(builder, packed), pointer.dtype)
        rows = [strided(builder, start, step, j) for j in range(vectors.count)]
        whole = builder.icmp_signed(">=", count, count.type(PARTS))
        with builder.if_else(whole, likely=True) as (all_columns, some_columns):
            with all_columns:
                for j, row in enumerate(rows):
                    added = _shuffle(builder, sums, sums, range(j * PARTS, (j + 1) * PARTS))
                    before = _read(builder, row, pointer.dtype, PARTS)
                    _write(builder, row, pointer.dtype, builder.fadd(before, added))
            with some_columns:
                for k in range(PARTS - 1):
                    with builder.if_then(builder.icmp_signed(">", count, count.type(k))):
                        for j, row in enumerate(rows):
                            at = builder.gep(row, [count.type(k)])
                            added = builder.extract_element(sums, _I32(j * PARTS + k))
                            builder.store(builder.fadd(builder.load(at), added), at)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, vectors, types.intp), generate


@intrinsic
def transpose_square(_: Any, out: Any, out_stride: Any, source: Any, stride: Any) -> Any:
    """As many rows as a register has lanes. Each round swaps the off-diagonal blocks of one size."""
    size = Vector(source.dtype, 1).lanes

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        rows = [
            _read(builder, strided(builder, values[2], values[3], index), source.dtype, size) for index in range(size)
        ]
        for block in (2**level for level in range(size.bit_length() - 1)):
            upper = [size + lane - block if lane & block else lane for lane in range(size)]
            lower = [lane + block for lane in upper]
            for a in (index for index in range(size) if not index & block):
                pair = rows[a], rows[a + block]
                rows[a], rows[a + block] = _shuffle(builder, *pair, upper), _shuffle(builder, *pair, lower)
        for index, value in enumerate(rows):
            _write(builder, strided(builder, values[0], values[1], index), source.dtype, value)
        return context.get_dummy_value()

    return types.none(out, types.intp, source, types.intp), generate


FLUSH_DENORMALS = 0x9FC0
"""The x86 control word that treats denormals as zero. The moments of dead units decay into that range, where
some processors take a hundred times longer."""


@intrinsic
def swap_float_mode(_: Any, mode: Any) -> Any:
    """Set the x86 floating-point control word and return the old one. Does nothing on other processors."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if not binding.get_process_triple().startswith("x86"):
            return values[0]
        slots = cgutils.alloca_once(builder, _I32), cgutils.alloca_once(builder, _I32)
        builder.store(values[0], slots[1])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        for name, slot in zip(("stmxcsr", "ldmxcsr"), slots, strict=True):
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}")
            builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
        return builder.load(slots[0])

    return types.int32(types.int32), generate
