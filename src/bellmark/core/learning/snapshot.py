"""A learner's whole state, in the one form that is saved and resumed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.registry import Algorithm
from bellmark.core.learning.stored_names import stored_fields
from bellmark.core.records import field_names

Arrays = dict[str, NDArray[Any]]
_Tree = TypeVar("_Tree")


@runtime_checkable
class _Array(Protocol):
    """A NumPy or JAX array, or a NumPy scalar."""

    dtype: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Snapshot:
    """To resume, a trainer makes a new train state and restores its arrays from a snapshot."""

    family: str  # of the trainers that can read it, as stored in folders
    settings: Algorithm  # with every default filled in
    train_state: Any  # Nested tuples and dicts of arrays. Folders name each by its path.
    metadata: Mapping[str, Any]  # labels, numbers and spaces
    row_step: int = 0  # where the curve's last complete row ends
    replay: Callable[[], Arrays] = dict  # The replay buffer, which is read only when needed.
    network: Any = None  # The user's own, which is never saved.

    def arrays(self) -> Arrays:
        return named_arrays(self.train_state) | self.replay()


def named_arrays(tree: Any, path: str = "") -> Arrays:
    """Return a tree's arrays by their stored paths, such as "table.values". Nothing is copied."""
    if isinstance(tree, _Array):
        return {path: np.asarray(tree)}
    parts = (named_arrays(part, _child_path(path, key)) for key, part in _children(tree))
    return {name: array for arrays in parts for name, array in arrays.items()}


def restore_arrays(
    blank: _Tree, arrays: Mapping[str, NDArray[Any]], path: str = "", *, exact: bool = False
) -> _Tree:
    """Return a tree like `blank` that holds copies of the arrays of the same paths.

    `blank` must not be used again. An array may have another precision, or leave out its last
    rows, which stay as they are. With `exact`, which compiled code needs, neither is allowed.
    """
    tree: Any = blank
    if isinstance(tree, _Array):
        tree = _array_like(tree, arrays.get(path), path, exact)
    elif members := _children(tree):
        parts = {
            key: restore_arrays(it, arrays, _child_path(path, key), exact=exact)
            for key, it in members
        }
        kind: Any = type(tree)
        rebuild = kind._make if field_names(tree) else kind
        tree = rebuild(parts if isinstance(tree, Mapping) else parts.values())
    return tree  # type: ignore[no-any-return]


def require(holds: object, what: str) -> None:
    """Validate a property of saved data that compiled code assumes without checking."""
    if not holds:
        raise ValueError(f"its {what} do not fit together")


def _children(tree: Any) -> list[tuple[Any, Any]]:
    if isinstance(tree, Mapping):
        return list(tree.items())
    if field_names(tree):
        return list(stored_fields(type(tree), tree._asdict()).items())
    return list(enumerate(tree)) if isinstance(tree, tuple | list) else []


def _child_path(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _array_like(blank: Any, saved: NDArray[Any] | None, path: str, exact: bool) -> Any:
    if saved is not None and saved.dtype.kind == blank.dtype.kind and saved.ndim == blank.ndim:
        if saved.shape == blank.shape and (saved.dtype == blank.dtype or not exact):
            return saved.copy()
        if not exact and saved.shape[1:] == blank.shape[1:] and len(saved) < len(blank):
            blank[: len(saved)] = saved
            return blank
    found = "missing" if saved is None else f"{saved.dtype}{list(saved.shape)}"
    raise BellmarkError(
        f"What was learnt does not fit this learner: {path} is {found}, where it needs "
        f"{blank.dtype}{list(blank.shape)}. Give the problem and network that it was learnt with."
    )
