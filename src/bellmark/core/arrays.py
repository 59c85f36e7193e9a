"""Names for the array types in use, and index arithmetic for compressed sparse rows."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Bools = NDArray[np.bool_]
Integers = NDArray[np.int64]
# Unsigned, so compiled code indexes with them without testing for a negative.
Indices = NDArray[np.uint32]

EPSILON = float(np.finfo(np.float64).eps)
TINY = float(np.finfo(np.float64).tiny)  # The least float that does not underflow.
SUM_TOLERANCE = 1e-6  # Probabilities that sum this near to 1 are rescaled.

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    """Make an array that bellmark owns read-only, and return it."""
    array.flags.writeable = False
    return array


def offsets(lengths: NDArray[Any]) -> Integers:
    """Return where each of consecutive rows starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners(first: Indices | Integers) -> Integers:
    """Return the row of each entry, given the rows' `offsets`."""
    return np.repeat(np.arange(len(first) - 1), np.diff(first))


def spans(first: Integers, lengths: Integers) -> Integers:
    """Return the indices of all the entries of the rows with these starts and lengths."""
    starts = offsets(lengths)
    return np.arange(starts[-1]) + np.repeat(first - starts[:-1], lengths)
