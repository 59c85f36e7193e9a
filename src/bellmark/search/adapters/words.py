"""A compiled game's states and moves as machine words.

A state is whole numbers, truth values and arrays, in tuples of any depth. Each number takes a
word, and each array as many as its bytes need.
"""

from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from bellmark.core.arrays import Integers
from bellmark.core.errors import BellmarkError

_MOVE_BITS = 30


def plain(value: Any) -> Any:
    """Return a state or a move with one type for all whole numbers, and writable arrays."""
    if isinstance(value, tuple):
        return _like(value, map(plain, value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.copy()
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer) and -(2**63) <= value < 2**63:
        return int(value)
    raise BellmarkError(
        f"A compiled game cannot hold {value!r}. Its states and moves are 64-bit whole numbers, "
        "and tuples of them. States may also hold truth values and NumPy arrays."
    )


def words_of(state: Any) -> Integers:
    if isinstance(state, tuple):
        return np.concatenate([words_of(part) for part in state])
    if isinstance(state, np.ndarray):
        return np.frombuffer(state.tobytes() + bytes(-state.nbytes % 8), np.int64).copy()
    return np.array([state], np.int64)


def state_of(words: Integers, example: Any) -> Any:
    if isinstance(example, tuple):
        return _like(example, (state_of(words[at:], part) for at, part in _placed(example)))
    if isinstance(example, np.ndarray):
        return words.view(example.dtype)[: example.size].reshape(example.shape).copy()
    return type(example)(words[0])


def state_accessors(example: Any) -> tuple[Any, Any]:
    """Return compiled functions that load and store a state at an address."""
    kind = numba.typeof(example)

    def load(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _load(context, builder, arguments[0], example)

        return kind(types.int64), generate

    def store(typing: Any, address: Any, state: Any) -> Any:
        _check_shape(state, example)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            _store(context, builder, arguments[0], arguments[1], state, example)
            return context.get_dummy_value()

        return types.none(types.int64, state), generate

    return intrinsic(load), intrinsic(store)


def move_coders(example: Any) -> tuple[Any, Any]:
    """Return compiled functions from a move to its number, and back."""
    parts = len(example) if isinstance(example, tuple) else 1
    bits = _MOVE_BITS // parts
    middle = 1 << bits - 1
    kind = numba.typeof(example)

    def encode(typing: Any, move: Any) -> Any:
        _check_shape(move, example)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            word = cgutils.intp_t
            given = zip(arguments, [move], strict=True)
            if isinstance(example, tuple):
                given = zip(cgutils.unpack_tuple(builder, *arguments), move, strict=True)
            number = word(0)
            for value, value_kind in given:
                part = context.cast(builder, value, value_kind, types.int64)
                part = builder.add(part, word(middle))
                with builder.if_then(builder.icmp_unsigned(">=", part, word(2 * middle)), False):
                    context.call_conv.return_user_exc(builder, ValueError, ("too large a move",))
                number = builder.or_(builder.shl(number, word(bits)), part)
            return number

        return types.int64(move), generate

    def decode(typing: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            word, values = cgutils.intp_t, []
            for index, part_kind in enumerate(kind if isinstance(example, tuple) else [kind]):
                shifted = builder.lshr(arguments[0], word(bits * (parts - 1 - index)))
                part = builder.sub(builder.and_(shifted, word(2 * middle - 1)), word(middle))
                values.append(context.cast(builder, part, types.int64, part_kind))
            is_tuple = isinstance(example, tuple)
            return context.make_tuple(builder, kind, values) if is_tuple else values[0]

        return kind(types.int64), generate

    return intrinsic(encode), intrinsic(decode)


def move_of(number: int, example: Any) -> Any:
    parts = len(example) if isinstance(example, tuple) else 1
    bits = _MOVE_BITS // parts
    words = [(number >> bits * index) % 2**bits - 2 ** (bits - 1) for index in range(parts)]
    return state_of(np.array(words[::-1]), example)


def number_of(move: Any) -> int:
    parts = move if isinstance(move, tuple) else (move,)
    bits = _MOVE_BITS // len(parts)
    if not all(isinstance(part, int) and abs(2 * part + 1) < 2**bits for part in parts):
        raise BellmarkError(
            f"A compiled game cannot have the move {move!r}. A move is a whole number, or a flat "
            f"tuple of them that share {_MOVE_BITS} bits, so each is below {2 ** (bits - 1)}."
        )
    return sum((part + 2 ** (bits - 1)) << bits * at for at, part in enumerate(reversed(parts)))


@intrinsic  # type: ignore[untyped-decorator]
def pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


def _like(example: tuple[Any, ...], parts: Any) -> tuple[Any, ...]:
    return type(example)(*parts) if hasattr(example, "_fields") else tuple(parts)


def _placed(example: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
    """Yield each part of a tuple with the word at which it starts."""
    word = 0
    for part in example:
        yield word, part
        word += len(words_of(part))


def _check_shape(kind: Any, example: Any) -> None:
    if isinstance(example, tuple):
        fits = isinstance(kind, types.BaseTuple) and len(kind) == len(example)
        for pair in zip(kind, example, strict=True) if fits else ():
            _check_shape(*pair)
    elif isinstance(example, np.ndarray):
        fits = kind == numba.typeof(example)
    else:
        fits = isinstance(kind, types.Integer | types.Boolean)
    if not fits:
        raise TypingError(f"`play` gives {kind} where the start has {numba.typeof(example)}")


def _load(context: Any, builder: Any, address: Any, example: Any) -> Any:
    kind = numba.typeof(example)
    if isinstance(example, tuple):
        places = [(builder.add(address, address.type(8 * at)), it) for at, it in _placed(example)]
        return context.make_tuple(builder, kind, [_load(context, builder, *it) for it in places])
    if isinstance(example, np.ndarray):
        view = context.make_array(kind)(context, builder)
        shape, strides = ([*map(address.type, it)] for it in (example.shape, example.strides))
        data = builder.inttoptr(address, view.data.type)
        populate_array(view, data, shape, strides, example.itemsize, meminfo=None)
        return view._getvalue()
    word = builder.load(builder.inttoptr(address, address.type.as_pointer()))
    return context.cast(builder, word, types.int64, kind)


def _store(context: Any, builder: Any, address: Any, value: Any, kind: Any, example: Any) -> None:
    if isinstance(example, tuple):
        parts = zip(_placed(example), cgutils.unpack_tuple(builder, value), kind, strict=True)
        for (word, expected), part, part_kind in parts:
            place = builder.add(address, address.type(8 * word))
            _store(context, builder, place, part, part_kind, expected)
    elif isinstance(example, np.ndarray):
        array, size = context.make_array(kind)(context, builder, value), address.type(example.size)
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", array.nitems, size)):
            context.call_conv.return_user_exc(builder, ValueError, ("an array changed its size",))
        target = builder.inttoptr(address, array.data.type)
        cgutils.raw_memmove(builder, target, array.data, size, example.itemsize)
    else:
        word = context.cast(builder, value, kind, types.int64)
        builder.store(word, builder.inttoptr(address, address.type.as_pointer()))
