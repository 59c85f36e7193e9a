"""Numbers, booleans, arrays and nested tuples of them, stored as rows of 64-bit words.

A number takes one word, and an array as many as its bytes need. An example value gives the layout.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray


def to_words(value: Any) -> NDArray[np.int64]:
    if isinstance(value, tuple):
        return np.concatenate([to_words(part) for part in value])
    if isinstance(value, np.ndarray):
        return np.frombuffer(value.tobytes() + bytes(-value.nbytes % 8), np.int64).copy()
    return np.array([value], np.float64 if isinstance(value, float) else np.int64).view(np.int64)


def from_words(words: NDArray[np.int64], example: Any) -> Any:
    if isinstance(example, tuple):
        return tuple_like(example, (from_words(words[at:], part) for at, part in _offsets(example)))
    if isinstance(example, np.ndarray):
        return words.view(example.dtype)[: example.size].reshape(example.shape).copy()
    return type(example)((words.view(np.float64) if isinstance(example, float) else words)[0])


def tuple_like(example: tuple[Any, ...], parts: Iterable[Any]) -> tuple[Any, ...]:
    """Return a tuple of these parts, of the example's class if that is a named tuple."""
    return type(example)(*parts) if hasattr(example, "_fields") else tuple(parts)


def row_accessors(example: Any, mismatch: str) -> tuple[Any, Any]:
    """Return the compiled functions `load(words, row)` and `store(words, row, value)`.

    `words` is a contiguous int64 array, and loaded arrays are views of it. Compiling a store of
    another layout fails with `mismatch`, a format string of the types `found` and `expected`.
    """
    width = len(to_words(example))

    def start(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.gep(data, [builder.mul(arguments[1], arguments[1].type(width))])

    def load(typing: Any, words: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _load(context, builder, start(context, builder, signature, arguments), example)

        return numba.typeof(example)(words, types.int64), generate

    def store(typing: Any, words: Any, row: Any, value: Any) -> Any:
        _check_layout(value, example, mismatch)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            target = start(context, builder, signature, arguments)
            _store(context, builder, target, arguments[2], value, example)
            return context.get_dummy_value()

        return types.none(words, types.int64, value), generate

    return intrinsic(load), intrinsic(store)


def bit_field_coders(example: Any, total_bits: int, mismatch: str) -> tuple[Any, Any]:
    """Return compiled functions that pack an integer or a flat tuple into one word, and back.

    The parts share `total_bits` equally. Packing one that does not fit raises `ValueError`.
    """
    is_tuple = isinstance(example, tuple)
    parts = len(example) if is_tuple else 1
    bits = total_bits // parts
    middle = 1 << bits - 1
    kind, word = numba.typeof(example), cgutils.intp_t

    def encode(typing: Any, value: Any) -> Any:
        _check_layout(value, example, mismatch)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            fields = cgutils.unpack_tuple(builder, *arguments) if is_tuple else arguments
            number = word(0)
            for field, field_kind in zip(fields, value if is_tuple else [value], strict=True):
                part = context.cast(builder, field, field_kind, types.int64)
                part = builder.add(part, word(middle))
                with builder.if_then(builder.icmp_unsigned(">=", part, word(2 * middle)), False):
                    context.call_conv.return_user_exc(builder, ValueError, ("too large a value",))
                number = builder.or_(builder.shl(number, word(bits)), part)
            return number

        return types.int64(value), generate

    def decode(typing: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            fields = []
            for index, field_kind in enumerate(kind if is_tuple else [kind]):
                shifted = builder.lshr(arguments[0], word(bits * (parts - 1 - index)))
                part = builder.sub(builder.and_(shifted, word(2 * middle - 1)), word(middle))
                fields.append(context.cast(builder, part, types.int64, field_kind))
            return context.make_tuple(builder, kind, fields) if is_tuple else fields[0]

        return kind(types.int64), generate

    return intrinsic(encode), intrinsic(decode)


@intrinsic  # type: ignore[untyped-decorator]
def pointer(typing: Any, address: Any) -> Any:
    """Turn an integer address into the pointer that `numba.carray` takes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


def _offsets(example: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
    """Yield each part of a tuple with the word at which it starts."""
    word = 0
    for part in example:
        yield word, part
        word += len(to_words(part))


def _check_layout(kind: Any, example: Any, mismatch: str) -> None:
    if isinstance(example, tuple):
        fits = isinstance(kind, types.BaseTuple) and len(kind) == len(example)
        for part_kind, part in zip(kind, example, strict=True) if fits else ():
            _check_layout(part_kind, part, mismatch)
    elif isinstance(example, np.ndarray):
        fits = kind == numba.typeof(example)
    else:
        fits = isinstance(kind, types.Integer | types.Boolean)
        fits |= isinstance(kind, types.Float) and isinstance(example, float)
    if not fits:
        raise numba.TypingError(mismatch.format(found=kind, expected=numba.typeof(example)))


def _load(context: Any, builder: Any, source: Any, example: Any) -> Any:
    kind = numba.typeof(example)
    if isinstance(example, tuple):
        places = [(cgutils.gep(builder, source, at), part) for at, part in _offsets(example)]
        return context.make_tuple(builder, kind, [_load(context, builder, *it) for it in places])
    if isinstance(example, np.ndarray):
        view = context.make_array(kind)(context, builder)
        shape, strides = ([*map(cgutils.intp_t, it)] for it in (example.shape, example.strides))
        data = builder.bitcast(source, view.data.type)
        populate_array(view, data, shape, strides, example.itemsize, meminfo=None)
        return view._getvalue()
    if isinstance(example, float):
        return builder.bitcast(builder.load(source), context.get_value_type(kind))
    return context.cast(builder, builder.load(source), types.int64, kind)


def _store(context: Any, builder: Any, target: Any, value: Any, kind: Any, example: Any) -> None:
    if isinstance(example, tuple):
        parts = zip(_offsets(example), cgutils.unpack_tuple(builder, value), kind, strict=True)
        for (at, expected), part, part_kind in parts:
            _store(context, builder, cgutils.gep(builder, target, at), part, part_kind, expected)
    elif isinstance(example, np.ndarray):
        array = context.make_array(kind)(context, builder, value)
        size = cgutils.intp_t(example.size)
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", array.nitems, size)):
            context.call_conv.return_user_exc(builder, ValueError, ("an array changed its size",))
        data = builder.bitcast(target, array.data.type)
        cgutils.raw_memmove(builder, data, array.data, size, example.itemsize)
    elif isinstance(example, float):
        number = context.cast(builder, value, kind, types.float64)
        number = builder.fadd(number, number.type(0))  # So that -0.0 has the bits of 0.0.
        builder.store(builder.bitcast(number, target.type.pointee), target)
    else:
        builder.store(context.cast(builder, value, kind, types.int64), target)
