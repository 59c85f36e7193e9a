"""Checking a log's arrays against Gymnasium spaces, and inferring the spaces.

A batch holds many values as a vector environment does: an array, or a dict or tuple of batches.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, frozen
from bellmark.core.errors import ModelError
from bellmark.envs import spaces
from bellmark.envs.spaces import Space

Batch: TypeAlias = Any
MAX_CATEGORIES = 2**16
_ROUNDING = 1e-5  # How far past a Box's bound an action may be, as a share of the bound.


def leaves(batch: Batch) -> Iterator[NDArray[Any]]:
    if isinstance(batch, dict | tuple):
        for part in batch.values() if isinstance(batch, dict) else batch:
            yield from leaves(part)
    else:
        yield batch


def map_batch(function: Callable[..., Any], batch: Batch, *others: Batch) -> Batch:
    """Apply a function to the matching arrays of one or more batches."""
    if isinstance(batch, dict):
        return {key: map_batch(function, *(it[key] for it in (batch, *others))) for key in batch}
    if isinstance(batch, tuple):
        return tuple(map_batch(function, *parts) for parts in zip(batch, *others, strict=True))
    return function(batch, *others)


def template(space: Space[Any]) -> Batch:
    """Return the form of a space's batches, with each part's space in place of its array."""
    if isinstance(space, spaces.Dict):
        return {key: template(part) for key, part in space.spaces.items()}
    return tuple(map(template, space.spaces)) if isinstance(space, spaces.Tuple) else space


def take(batch: Batch, rows: Any) -> Batch:
    return map_batch(lambda array: array[rows], batch)


def any_in_row(marks: Bools) -> Bools:
    return np.asarray(marks.any(axis=tuple(range(1, marks.ndim))))


def to_batch(name: str, given: Any, space: Space[Any] | None = None) -> Batch:
    """Return a batch of finite numbers, given one or a list of its rows. It may share memory."""
    has_rows = isinstance(given, list | tuple) and len(given) > 0
    if isinstance(space, spaces.Tuple):
        is_batch = isinstance(given, tuple) and len(given) == len(space)
        return tuple(
            to_batch(f"{name}[{at}]", given[at] if is_batch else _part(name, given, at), part)
            for at, part in enumerate(space.spaces)
        )
    first = given[0] if has_rows else given
    parts: Any = space.spaces if isinstance(space, spaces.Dict) else None
    if parts is None and isinstance(first, Mapping):
        parts = dict.fromkeys(sorted(first))
    if parts is None:
        return _numbers(name, given)
    if isinstance(given, Mapping) and (missing := [key for key in parts if key not in given]):
        raise ModelError(f"{name} has no key {missing[0]!r}. Give all of {list(parts)}.")
    return {
        key: to_batch(
            f"{name}[{key!r}]",
            given[key] if isinstance(given, Mapping) else _part(name, given, key),
            part,
        )
        for key, part in parts.items()
    }


def check_lengths(batches: Mapping[str, Batch]) -> int:
    """Return the number of rows, which every array must have."""
    (first, count), *others = (
        (name, len(array)) for name, batch in batches.items() for array in leaves(batch)
    )
    for name, found in others:
        if found != count:
            raise ModelError(
                f"{name} has {found:,} rows, but {first} has {count:,}. Give one row of each for "
                "every step."
            )
    if not count:
        raise ModelError("The dataset has no rows. Give at least one step.")
    return count


def infer_observation_space(*batches: Batch) -> Space[Any]:
    """Return `Discrete` for a single whole number, and otherwise an unbounded `Box`."""
    first = batches[0]
    if isinstance(first, dict):
        return spaces.Dict(
            {key: infer_observation_space(*(it[key] for it in batches)) for key in first}
        )
    if first.ndim == 1 and all(it.dtype.kind in "biu" for it in batches):
        low, high = min(0, *(int(it.min()) for it in batches)), max(int(it.max()) for it in batches)
        if high - low < MAX_CATEGORIES:
            return spaces.Discrete(high - low + 1, start=low)
    if first.dtype == np.uint8:
        return spaces.Box(0, 255, first.shape[1:], np.uint8)
    dtype = np.float32 if np.can_cast(first.dtype, np.float32) else np.float64
    return spaces.Box(-np.inf, np.inf, first.shape[1:], dtype)


def infer_action_space(actions: Batch) -> Space[Any]:
    """Return discrete choices for integers, and for real numbers the range that was logged."""
    if isinstance(actions, dict):
        return spaces.Dict({key: infer_action_space(part) for key, part in actions.items()})
    low, high = actions.min(axis=0), actions.max(axis=0)
    if actions.dtype.kind == "f":
        return spaces.Box(np.float32(low), np.float32(high), actions.shape[1:])
    start = np.minimum(low.astype(np.int64), 0)
    if (counts := high.astype(np.int64) - start + 1).max() > MAX_CATEGORIES:
        raise ModelError(
            f"The actions are whole numbers from {low} to {high}, which are too many to be "
            "choices. If they are amounts, give a Box as action_space=."
        )
    if counts.size == 1:
        return spaces.Discrete(counts.item(), start=start.item())
    return spaces.MultiDiscrete(counts, start=start)


def conform(
    name: str, batch: Batch, space: Any, is_bounded: bool, where: Callable[[int], str] | None = None
) -> Batch:
    """Return a read-only copy in the space's shape and type, or name a row that is outside it.

    Environments often leave their observation `Box`, so its bounds count only if `is_bounded`.
    `where` gives a row's place in a file.
    """
    if isinstance(space, spaces.Dict):
        parts = space.spaces.items()
        return {key: conform(f"{name}[{key!r}]", batch[key], it, is_bounded) for key, it in parts}
    if isinstance(space, spaces.Tuple):
        return tuple(
            conform(f"{name}[{at}]", batch[at], part, is_bounded)
            for at, part in enumerate(space.spaces)
        )
    low, high = _bounds(name, space)
    if isinstance(batch, dict) or _sides(batch.shape[1:]) != _sides(space.shape):
        found = "keys" if isinstance(batch, dict) else f"the shape {batch.shape[1:]}"
        raise ModelError(
            f"Each row of {name} has {found}, but {space} needs the shape {space.shape}."
        )
    array = batch.reshape(len(batch), *space.shape)
    is_real = np.issubdtype(space.dtype, np.floating)
    if is_real and not is_bounded:
        low, high = np.finfo(space.dtype).min, np.finfo(space.dtype).max
        outside = (array < low) | (array > high)
    elif is_real:
        slack = _ROUNDING * np.maximum(np.abs(low), np.abs(high))
        slack = np.where(np.isfinite(slack), slack, _ROUNDING)
        outside = (array < low.astype(float) - slack) | (array > high.astype(float) + slack)
    else:
        outside = (array < low) | (array > high)
        if array.dtype.kind == "f":
            outside |= array != np.rint(array)
    for row in np.flatnonzero(any_in_row(outside))[:1]:
        place = f"Row {row} of {name}" if where is None else f"{where(int(row))}: the {name}"
        raise ModelError(
            f"{place} is {array[row]}, which is not in {space}. Correct the row, or give a space "
            "that holds it."
        )
    return frozen((np.clip(array, low, high) if is_real else array).astype(space.dtype, order="C"))


def _sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]


def _bounds(name: str, space: Any) -> tuple[Any, Any]:
    match space:
        case spaces.Box():
            return space.low, space.high
        case spaces.Discrete():
            return space.start, space.start + space.n - 1
        case spaces.MultiDiscrete():
            return space.start, space.start + space.nvec - 1
        case spaces.MultiBinary():
            return 0, 1
    raise ModelError(
        f"The space of {name} is {space!r}. Give one of Gymnasium's: Box, Discrete, MultiDiscrete "
        "or MultiBinary, alone or in a Tuple or Dict."
    )


def _part(name: str, rows: Any, key: Any) -> list[Any]:
    parts = []
    for row, value in enumerate(rows):
        try:
            parts.append(value[key])
        except (LookupError, TypeError):
            raise ModelError(f"Row {row} of {name} has no part {key!r}: it is {value!r}.") from None
    return parts


def _numbers(name: str, given: Any) -> NDArray[Any]:
    try:
        array = np.asarray(given)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError:
        array = np.array([None])
    if not array.ndim:
        raise ModelError(f"{name} is {given!r:.60}. Give an array with a row for each step.")
    if array.dtype.kind not in "biuf":
        raise _first_bad_row(name, given)
    for row in np.flatnonzero(any_in_row(~np.isfinite(array)))[:1]:
        raise ModelError(
            f"Row {row} of {name} is {array[row]}, which is not finite. Correct or remove the step."
        )
    return array


def _first_bad_row(name: str, given: Any) -> ModelError:
    shape = None
    for row, value in enumerate(given if isinstance(given, list | tuple) else np.asarray(given)):
        cells = np.array(value, object)
        if not all(isinstance(cell, int | float | np.number | np.bool_) for cell in cells.flat):
            return ModelError(
                f"Row {row} of {name} is {cells.tolist()!r:.80}, but it must hold only numbers. "
                "For categories, put the log in a DataFrame and use Dataset.from_table."
            )
        if cells.shape != (shape := cells.shape if shape is None else shape):
            return ModelError(
                f"Row {row} of {name} has the shape {cells.shape}, but row 0 has {shape}. "
                "Give every row the same shape."
            )
    return ModelError(f"{name} must hold only real numbers.")
