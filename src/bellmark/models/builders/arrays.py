"""Building models from NumPy arrays and SciPy sparse matrices."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from bellmark.core.arrays import SUM_TOLERANCE, Bools
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.models.assemble.build import assemble
from bellmark.models.assemble.draft import Draft, Positions
from bellmark.models.options import Options, distinct_labels

Axes = Literal["action,state,next", "state,action,next"]
_BY_ACTION: Axes = "action,state,next"
_BY_STATE: Axes = "state,action,next"


def from_pairs(
    state: ArrayLike,
    action: ArrayLike,
    transition: Any,
    reward: ArrayLike,
    *,
    states: Iterable[Label] | None = None,
    actions: Iterable[Label] | None = None,
    measures: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Options],
) -> MDP:
    """Build a model from one row per legal (state, action) pair, in any order.

    `transition` is [pairs, states], sparse or dense; the rest are [pairs]. `state` and `action`
    hold indices if every entry is a valid index, and otherwise labels from `states` and `actions`.
    The arrays are copied. A reward of -inf, or a cost of inf, forbids the pair. `measures`
    maps names to more arrays like `reward`.
    """
    matrix = _rows(transition, "transition")
    pair_count, state_count = matrix.shape
    state, action = _column(state, "state", pair_count), _column(action, "action", pair_count)
    reward = _column(_numbers(reward, "reward"), "reward", pair_count)
    state_labels = _labels("state", states, state_count)
    if actions is None:
        action_labels, action = _distinct_actions(action)
    else:
        action_labels = _labels("action", actions)
        action = _positions(action, action_labels)
    draft = _draft(state_labels, action_labels, _positions(state, state_labels), action, matrix)
    draft.reward = reward
    draft.offered = _is_legal(reward, options)
    draft.measures = {
        name: _column(_numbers(amounts, argument), argument, pair_count)
        for name, argument, amounts in _named_measures(measures)
    }
    return assemble(draft, options)


def from_arrays(
    transitions: Any,
    rewards: Any,
    axes: Axes | None = None,
    *,
    states: Iterable[Label] | None = None,
    actions: Iterable[Label] | None = None,
    measures: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> MDP:
    """Build a model from a three-dimensional array, or from one matrix for each action.

    `rewards` is [states, actions], [states], or shaped like `transitions`. `axes` is needed only
    where there are as many actions as states. The arrays are copied. A reward of -inf, or a cost
    of inf, forbids the action. `measures` maps names to more arrays, in any shape that `rewards`
    may have.
    """
    matrix, shape = _stacked(transitions, "transitions")
    axes = _axes(shape, _BY_ACTION if axes is None and _is_sparse_list(transitions) else axes)
    outer, inner = np.divmod(np.arange(matrix.shape[0], dtype=np.uint32), shape[1])
    state, action = (inner, outer) if axes == _BY_ACTION else (outer, inner)
    state_count, action_count = shape[2], shape[0 if axes == _BY_ACTION else 1]
    draft = _draft(
        _labels("state", states, state_count),
        _labels("action", actions, action_count),
        state,
        action,
        matrix,
    )
    reward, is_by_outcome = _amounts(rewards, "rewards", "The rewards have", draft, shape)
    draft.offered = is_legal = _is_legal(reward, options)
    if is_by_outcome:
        draft.outcome_reward, draft.offered = reward, np.ones(len(state), bool)
        draft.offered[_outcome_rows(draft)[~is_legal & (matrix.data > 0)]] = False
    else:
        draft.reward = reward
    for name, argument, given in _named_measures(measures):
        amounts, is_by_outcome = _amounts(given, argument, f"`{argument}` has", draft, shape)
        if is_by_outcome:
            draft.outcome_measures = {**draft.outcome_measures, name: amounts}
        else:
            draft.measures = {**draft.measures, name: amounts}
    return assemble(draft, options)


def _amounts(
    given: Any, name: str, subject: str, draft: Draft, shape: tuple[int, ...]
) -> tuple[NDArray[Any], bool]:
    """Return rewards or a measure for each of a draft's pairs or outcomes, and True if outcomes."""
    if _is_sparse_list(given):
        given, found = _stacked(given, name)
    else:
        given = _numbers(given.toarray() if sparse.issparse(given) else given, name)
        found = given.shape
    states, actions = len(draft.states), len(draft.actions)
    if found == shape:
        rows = given.reshape(len(draft.state), states)
        return rows[_outcome_rows(draft), draft.next_state], True
    if found not in ((states, actions), (states,), (states, 1)):
        raise ModelError(
            f"{subject} shape {found}. With {states:,} states and {actions:,} actions, give "
            f"{(states, actions)} for each state and action, {(states,)} for each state, or "
            f"{shape} for each transition."
        )
    table = np.broadcast_to(given.reshape(states, -1), (states, actions))
    return table[draft.state, draft.action], False


def _outcome_rows(draft: Draft) -> Positions:
    return np.repeat(np.arange(len(draft.state), dtype=np.uint32), np.diff(draft.first_outcome))


def _named_measures(measures: Any) -> list[tuple[str, str, Any]]:
    """Return each measure's name, what to call it in messages, and its array."""
    measures = {} if measures is None else measures
    if not (isinstance(measures, Mapping) and all(isinstance(name, str) for name in measures)):
        raise ModelError(
            "measures= must map names to arrays that are shaped like the rewards, as in "
            "measures={'fuel': fuel}."
        )
    return [(name, f"measures[{name!r}]", amounts) for name, amounts in measures.items()]


def _draft(
    states: Labels, actions: Labels, state: Positions, action: Positions, matrix: Any
) -> Draft:
    dtype = matrix.data.dtype
    is_single = dtype.kind == "f" and dtype.itemsize < 8
    return Draft(
        states=states,
        actions=actions,
        state=state,
        action=action,
        first_outcome=matrix.indptr,
        next_state=matrix.indices,
        probability=matrix.data,
        # A long row that was normalised in single precision has a larger rounding error.
        allowance=10 * SUM_TOLERANCE if is_single else SUM_TOLERANCE,
        borrowed=True,
    )


def _is_legal(reward: NDArray[Any], options: Options) -> Bools:
    offered: Bools = reward != (np.inf if options.get("minimize") else -np.inf)
    return offered


def _numbers(values: Any, name: str) -> NDArray[Any]:
    try:
        if isinstance(values, np.ma.MaskedArray):  # Masked entries are missing.
            values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        return array if array.dtype in (np.float64, np.float32) else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"`{name}` must be a regular array of real numbers: {error}") from error


def _rows(values: Any, name: str) -> Any:
    """Return a matrix in compressed-row form, sharing the caller's arrays if it already is."""
    matrix: Any = values if sparse.issparse(values) else _numbers(values, name)
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise ModelError(
            f"`{name}` holds {matrix.dtype} in shape {matrix.shape}. "
            "Give a real matrix with a column for each next state."
        )
    if sparse.issparse(matrix):
        return matrix.tocsr()
    # SciPy's own conversion takes several times the memory and the time.
    index = np.int32 if matrix.size < 2**31 else np.int64
    present = matrix != 0
    first = np.append(0, np.count_nonzero(present, axis=1).cumsum()).astype(index)
    columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=index), matrix.shape)
    return sparse.csr_array((matrix[present], columns[present], first), matrix.shape)


def _is_object_array(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype == np.object_


def _is_sparse_list(values: Any) -> bool:
    is_list = isinstance(values, list | tuple) or _is_object_array(values)
    return is_list and any(map(sparse.issparse, values))


def _stacked(values: Any, name: str) -> tuple[Any, tuple[int, ...]]:
    """Return a three-dimensional array's last axis as sparse rows, and its shape."""
    if _is_sparse_list(values):
        matrices = [sparse.csr_array(_rows(matrix, name)) for matrix in values]
        shapes = {matrix.shape for matrix in matrices}
        if len(shapes) > 1:
            raise ModelError(f"The matrices in `{name}` must have one shape, not {sorted(shapes)}.")
        return sparse.vstack(matrices, format="csr"), (len(matrices), *shapes.pop())
    if _is_object_array(values):
        values = list(values)
    array = values if sparse.issparse(values) else _numbers(values, name)
    if array.ndim != 3 or 0 in array.shape:
        raise ModelError(
            f"`{name}` has shape {array.shape}. Give three axes, or a list with a matrix for each "
            "action. For one row per state-action pair, use from_pairs."
        )
    return _rows(array.reshape(-1, array.shape[2]), name), array.shape


def _axes(shape: tuple[int, ...], given: str | None) -> Axes:
    """Return the order of the axes, which the shape settles unless it is a cube."""
    fitting = [axes for axes, at in ((_BY_ACTION, 1), (_BY_STATE, 0)) if shape[at] == shape[2]]
    choices = f"{_BY_ACTION!r} (as in pymdptoolbox) or {_BY_STATE!r} (as in QuantEcon)"
    if given is not None:
        given = str(given).replace(" ", "")
        if given not in (_BY_ACTION, _BY_STATE):
            raise ModelError(f"axes is {given!r}. It must be {choices}.")
        fitting = [axes for axes in fitting if axes == given]
    if not fitting:
        raise ModelError(
            f"The transitions have shape {shape}, which does not fit {given or choices}: "
            "there must be as many next states as states."
        )
    if len(fitting) > 1 and shape[2] > 1:
        raise ModelError(
            f"The transitions have shape {shape}, which can be read two ways. Give axes={choices}."
        )
    return fitting[0]


def _column(values: Any, name: str, length: int) -> NDArray[Any]:
    if isinstance(values, list | tuple) and not all(map(_is_whole, set(map(type, values)))):
        values = np.fromiter(values, object, len(values))  # Tuples and mixed labels stay whole.
    column = np.asarray(values)
    if column.shape not in ((length,), (length, 1)):
        raise ModelError(
            f"`{name}` has shape {column.shape}, but `transition` has {length:,} rows. "
            "Give one entry for each row."
        )
    return column.reshape(length)


def _is_whole(kind: type) -> bool:
    return kind is int or issubclass(kind, np.integer)


def _labels(kind: str, given: Iterable[Label] | None, count: int | None = None) -> Labels:
    labels = distinct_labels(kind, range(count or 0) if given is None else given)
    if count is not None and len(labels) != count:
        raise ModelError(f"{kind}s= has {len(labels):,} labels, but there are {count:,} {kind}s.")
    return labels


def _count_covering(column: Positions) -> float:
    """Return how many positions these whole numbers need, or infinity if one is negative."""
    if not len(column):
        return 0
    # On a short array, argmin and argmax are faster than min and max.
    return math.inf if column[column.argmin()] < 0 else int(column[column.argmax()]) + 1


def _positions(column: NDArray[Any], labels: Labels) -> Positions:
    """Read whole numbers as positions if they all can be, and anything else as labels."""
    is_whole = column.dtype.kind in "iu"
    if is_whole and _count_covering(column) <= len(labels):
        return column
    entries, inverse = np.unique(column, return_inverse=True) if is_whole else (column, slice(None))
    found = [labels.find(label) for label in entries.tolist()]
    if None not in found:
        return np.array(found, np.uint32)[inverse]
    unknown = np.array([position is None for position in found])[inverse]
    outside = unknown & ((column < 0) | (column >= len(labels))) if is_whole else unknown
    row = int((outside if outside.any() else unknown).argmax())
    raise ModelError(
        f"Row {row} has {labels.kind} {column.item(row)!r}. Give positions from 0 to "
        f"{len(labels) - 1} throughout, or else labels that are listed in {labels.kind}s=."
    )


def _distinct_actions(column: NDArray[Any]) -> tuple[Labels, Positions]:
    """Return the actions that occur, sorted if they are integers, and each row's code."""
    if column.dtype.kind not in "iu":
        numbers: dict[Label, int] = {}
        try:
            positions = [numbers.setdefault(label, len(numbers)) for label in column.tolist()]
        except TypeError as error:
            raise ModelError(f"`action` must hold hashable labels: {error}") from error
        for label, position in numbers.items():
            if label != label:
                raise ModelError(f"Row {positions.index(position)} has NaN for its action.")
        return Labels("action", list(numbers)), np.array(positions, np.uint32)
    if (count := _count_covering(column)) <= len(column):
        used = np.zeros(int(count), bool)
        used[column] = True
        if np.count_nonzero(used) == count:
            return Labels("action", range(len(used))), column
    distinct, inverse = np.unique(column, return_inverse=True)
    return Labels("action", distinct.tolist()), inverse
