"""Names for the array types in use."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Integers = NDArray[np.int64]
# Unsigned, so compiled code indexes with them without testing for a negative.
Indices = NDArray[np.uint32]

EPSILON = float(np.finfo(np.float64).eps)

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    """Make an array that bellmark owns read-only, and return it."""
    array.flags.writeable = False
    return array
