"""Pointers for Numba code: into arrays, onto the stack, and to compiled functions."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

CACHE_LINE = 64

_I32 = ir.IntType(32)


def strided(builder: Any, start: Any, step: Any, index: int) -> Any:
    """Emit the pointer `start + index * step`."""
    return builder.gep(start, [builder.mul(step.type(index), step)])


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to the start of a contiguous array. The caller keeps the array alive."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def _advance(_: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.intp), lambda _c, builder, _s, values: builder.gep(values[0], [values[1]])


for _symbol in (operator.add, operator.iadd):
    overload(_symbol)(lambda a, b: (lambda a, b: _advance(a, b)) if isinstance(a, types.CPointer) else None)


@intrinsic
def call_at(_: Any, location: Any, arguments: Any) -> Any:
    """Call the C function at that address, which takes this tuple's types and returns nothing."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        unpacked = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in unpacked])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), unpacked)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), generate


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Have its cache line fetched, without waiting for it."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, into_every_cache, as_data = _I32(0), _I32(3), _I32(1)
        builder.call(function, [builder.bitcast(values[0], cgutils.voidptr_t), to_read, into_every_cache, as_data])
        return context.get_dummy_value()

    return types.none(pointer), generate


STACK_VALUES = 4096


@intrinsic
def on_the_stack(_: Any, like: Any) -> Any:
    """Room for `STACK_VALUES` values, which stay in the nearest cache, until the calling function returns."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        room = cgutils.alloca_once(builder, values[0].type.pointee, STACK_VALUES)
        room.align = CACHE_LINE
        return room

    return like(like), generate
