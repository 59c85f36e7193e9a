"""Gymnasium's spaces, for the rest of the package, and their descriptions as plain values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Text, Tuple

from bellmark.core.errors import BellmarkError

__all__ = ["Box", "Dict", "Discrete", "MultiBinary", "MultiDiscrete", "Space", "Text", "Tuple"]
__all__ += ["choices_of", "describe_space", "make_space", "nest", "sample_legal", "unbatch"]

_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Box, Discrete, MultiDiscrete, MultiBinary, Text, Tuple, Dict)
}


def choices_of(space: Any) -> tuple[Any, Any]:
    """Return the number of options, and the first one, of each choice in a discrete space."""
    if isinstance(space, MultiBinary):
        return np.full(space.shape, 2).ravel(), np.zeros(space.shape, int).ravel()
    return np.ravel(space.n if isinstance(space, Discrete) else space.nvec), np.ravel(space.start)


def sample_legal(space: Space[Any], mask: Any) -> Any:
    """Draw an action that a mask allows. The mask is one array, as `join_mask` gives it."""
    rest = np.asarray(mask, np.int8)

    def split(part: Any) -> Any:
        """Return the next part of the mask, in the form that Gymnasium's `sample` takes."""
        nonlocal rest
        if isinstance(part, Dict):
            return {key: split(it) for key, it in part.spaces.items()}
        if isinstance(part, Tuple):
            return tuple(map(split, part.spaces))
        if isinstance(part, Box):
            return None
        *choices, rest = np.split(rest, choices_of(part)[0].cumsum())
        if isinstance(part, MultiBinary):  # Each bit is fixed at 0 or 1, or left free by a 2.
            return np.array([one + (zero & one) for zero, one in choices], np.int8).reshape(
                part.shape
            )
        return _nested(iter(choices), part.shape)

    return space.sample(split(space))


def _nested(items: Iterator[Any], shape: tuple[int, ...]) -> Any:
    return tuple(_nested(items, shape[1:]) for _ in range(shape[0])) if shape else next(items)


def nest(space: Space[Any], leaves: Iterator[Any]) -> Any:
    """Arrange one value for each innermost part of a space in its dicts and tuples."""
    if isinstance(space, Dict):
        return {key: nest(part, leaves) for key, part in space.spaces.items()}
    if isinstance(space, Tuple):
        return tuple([nest(part, leaves) for part in space.spaces])
    return next(leaves)


def unbatch(space: Space[Any], batch: Any) -> Sequence[Any]:
    """Return the members of a vector environment's batch, each as a single environment takes it."""
    if isinstance(space, Discrete):
        return list(batch.tolist())
    if isinstance(space, Dict):
        columns = [unbatch(part, batch[key]) for key, part in space.spaces.items()]
        return [dict(zip(space.spaces, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, Tuple):
        return list(zip(*map(unbatch, space.spaces, batch), strict=True))
    return batch  # type: ignore[no-any-return]


def describe_space(space: Space[Any]) -> dict[str, Any]:
    """Return a space's kind, and the keywords that make it."""
    dtype = str(space.dtype)
    match space:
        case Box():
            low, high = map(_bound, (space.low, space.high))
            return dict(kind="Box", low=low, high=high, shape=space.shape, dtype=dtype)
        case Discrete():
            return dict(kind="Discrete", n=int(space.n), start=int(space.start), dtype=dtype)
        case MultiDiscrete():
            return dict(kind="MultiDiscrete", nvec=space.nvec, start=space.start, dtype=dtype)
        case MultiBinary():
            return dict(kind="MultiBinary", n=space.n)
        case Text():
            lengths = dict(min_length=space.min_length, max_length=space.max_length)
            return dict(kind="Text", charset=space.characters, **lengths)
        case Tuple():
            return dict(kind="Tuple", spaces=tuple(space.spaces))
        case Dict():
            return dict(kind="Dict", spaces=tuple(space.spaces.items()))
    raise BellmarkError(f"A run on {space} cannot be saved. Use one of Gymnasium's own spaces.")


def make_space(keywords: dict[str, Any]) -> Space[Any]:
    kind = keywords.pop("kind")
    space: Space[Any] = _KINDS[kind](**keywords)
    return space


def _bound(bounds: Any) -> Any:
    """Return one number if all bounds are equal, so that an image does not save one a pixel."""
    is_uniform = bounds.size and bounds.dtype.kind != "b" and np.all(bounds == bounds.flat[0])
    return bounds.flat[0].item() if is_uniform else bounds
