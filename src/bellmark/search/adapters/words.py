"""The states and moves that a compiled game may have, and the numbering of its moves."""

from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.jit.words import from_words, tuple_like

MOVE_BITS = 30


def normalise(value: Any) -> Any:
    """Return a state or a move with Python's int for all integers, and with writable arrays."""
    if isinstance(value, tuple):
        return tuple_like(value, map(normalise, value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.copy()
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer) and -(2**63) <= value < 2**63:
        return int(value)
    raise BellmarkError(
        f"A compiled game cannot hold {value!r}. Its states and moves are 64-bit integers, "
        "and tuples of them. States may also hold Booleans and NumPy arrays."
    )


def decode_move(number: int, example: Any) -> Any:
    parts = len(example) if isinstance(example, tuple) else 1
    bits = MOVE_BITS // parts
    words = [(number >> bits * index) % 2**bits - 2 ** (bits - 1) for index in range(parts)]
    return from_words(np.array(words[::-1]), example)


def encode_move(move: Any) -> int:
    parts = move if isinstance(move, tuple) else (move,)
    bits = MOVE_BITS // len(parts)
    if not all(isinstance(part, int) and abs(2 * part + 1) < 2**bits for part in parts):
        raise BellmarkError(
            f"A compiled game cannot have the move {move!r}. A move is an integer, or a flat "
            f"tuple of them that share {MOVE_BITS} bits, so each is below {2 ** (bits - 1)}."
        )
    return sum((part + 2 ** (bits - 1)) << bits * at for at, part in enumerate(reversed(parts)))
