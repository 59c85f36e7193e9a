"""Checking a policy against an MDP, and converting it to state-action pairs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import SUM_TOLERANCE, Bools, Floats, Indices, Integers
from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.grid_actions import action_kinds, nearest_legal
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.policy import Policy
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import NO_ACTION, GridPolicy, TablePolicy
from bellmark.jit.decorators import compiled
from bellmark.models.policies.adapters import MappingPolicy, as_policy, explain_type_error, is_array

_UNKNOWN = -2  # An action that the model does not have.
_ALL_LEGAL = -1
_REPEATS = 64


class _Entries(NamedTuple):
    """A policy's actions, as indices into the model's, sorted by state."""

    state: Integers
    action: Integers
    weight: Floats | None = None  # None if the policy is deterministic


def choices_of(
    mdp: MDP, policy: Any, asked: Bools | None = None, time: int | None = None
) -> SparsePolicy:
    """Check a policy, and return the state-action pairs that it takes.

    Args:
        mdp: The model.
        policy: A function or a mapping from a state to an action or to `{action: probability}`;
            a `Policy`; a sequence of actions in the order of `mdp.states`; or a
            [states, actions] array of probabilities. A state with one action may be left out.
        asked: The states in which the policy must act, by default all. Elsewhere it is not
            consulted, and takes the first action. Nor is it consulted in a terminal state.
        time: The time step, for a policy that needs it.
    """
    first_pair = mdp.first_pair
    action_counts = first_pair[1:] - first_pair[:-1]
    consulted = action_counts > 0 if asked is None else (action_counts > 0) & asked
    entries = _read(mdp, policy, consulted, time)
    counts = np.bincount(entries.state, minlength=len(action_counts))
    pairs = np.empty(len(entries.state), np.uint32)
    illegal = _find_pairs(first_pair, mdp.pair_action, entries.state, entries.action, pairs)
    if illegal != _ALL_LEGAL:
        _refuse_action(mdp, int(entries.state[illegal]), mdp.actions[entries.action[illegal]])
    weights = np.ones(len(pairs)) if entries.weight is None else entries.weight
    missing = ((counts == 0) & (action_counts > 0)).nonzero()[0]
    if len(missing):
        _refuse_missing(mdp, missing[consulted[missing] & (action_counts[missing] > 1)])
        places = np.searchsorted(entries.state, missing)
        pairs, weights = (
            np.insert(pairs, places, first_pair[missing]),
            np.insert(weights, places, 1),
        )
        counts[missing] = 1
    return SparsePolicy.of(counts, pairs, weights)


def check_repeatable(mdp: MDP, policy: Policy, asked: Bools) -> None:
    """Refuse a policy that samples its action, since one sample would be taken for the policy."""
    indices = np.flatnonzero(asked & (np.diff(mdp.first_pair) > 1))[: _REPEATS // 2].tolist()
    repeated = indices * (_REPEATS // max(len(indices), 1))
    first_answers: dict[int, str] = {}
    for index, answer in answers_of(mdp, policy, ((i, mdp.states[i]) for i in repeated), 0):
        if first_answers.setdefault(index, str(answer)) != str(answer):
            raise BellmarkError(
                f"In state {mdp.states[index]!r} the policy gave {first_answers[index]} and then "
                f"{answer}. A policy that chooses at random must return {{action: probability}}."
            )


def checked_probabilities(state: Label, probabilities: Mapping[Label, Any]) -> list[float]:
    """Return the probabilities of a stochastic policy's answer, rescaled to sum to 1."""
    for action, probability in probabilities.items():
        if not (isinstance(probability, float | Real) and float(probability) >= 0):
            raise BellmarkError(
                f"In state {state!r} the policy gives action {action!r} the probability "
                f"{probability!r}. Give a number from 0 to 1."
            )
    weights = [float(probability) for probability in probabilities.values()]
    total = sum(weights)
    if not abs(total - 1) <= SUM_TOLERANCE:
        raise BellmarkError(
            f"In state {state!r} the policy's probabilities sum to {total:.12g}, not 1. "
            "Add the missing action or correct the numbers."
        )
    return [weight / total for weight in weights]


def _read(mdp: MDP, policy: Any, consulted: Bools, time: int | None) -> _Entries:
    if is_array(policy):
        return _from_array(mdp, policy, consulted)
    policy = as_policy(policy)
    is_other_grid = isinstance(policy, GridPolicy) and not _same_labels(policy.states, mdp.states)
    if isinstance(policy, TablePolicy) and not (is_other_grid and mdp.grid):
        return _from_table(mdp, policy, consulted)
    if isinstance(policy, MappingPolicy) and not policy.has_default:
        return _from_answers(mdp, _answers_in(mdp, policy.mapping, consulted))
    states = compress(enumerate(mdp.states), consulted.tolist())
    return _from_answers(mdp, answers_of(mdp, policy, states, time))


def _from_array(mdp: MDP, policy: Any, consulted: Bools) -> _Entries:
    if len(policy) != len(mdp.states):
        raise BellmarkError(
            f"The policy lists {len(policy):,} entries, but the model has {len(mdp.states):,} "
            "states. Give one for each, in the order of mdp.states."
        )
    if isinstance(policy[0], list | np.ndarray):
        return _from_probabilities(mdp, policy, consulted)
    if isinstance(policy, np.ndarray) and policy.dtype != object:
        low, high = (int(policy.min()), int(policy.max())) if policy.dtype.kind in "iu" else (0, -1)
        actions = mdp.actions.items
        if (
            isinstance(actions, range)
            and actions == range(len(actions))
            and 0 <= low <= high < len(actions)
        ):
            state = consulted.nonzero()[0]  # The labels are their own indices.
            return _Entries(state, policy[state].astype(np.int64, copy=False))
        if 0 <= high - low <= len(policy) + len(mdp.actions):  # Avoids a sort.
            labels, codes = Labels("action", range(low, high + 1)), policy.astype(np.int64) - low
        else:
            distinct, codes = np.unique(policy, return_inverse=True)
            labels = Labels("action", distinct.tolist())
        return _from_table(mdp, TablePolicy(mdp.states, labels, codes), consulted)
    indices = np.flatnonzero(consulted).tolist()
    return _from_answers(mdp, ((index, policy[index]) for index in indices))


def _from_table(mdp: MDP, policy: TablePolicy, consulted: Bools) -> _Entries:
    actions = action_indices(policy, mdp)
    state = np.flatnonzero(consulted & (actions != NO_ACTION))
    action = actions[state]
    for index in state[action == _UNKNOWN][:1].tolist():
        _refuse_action(mdp, index, policy(mdp.states[index]))
    return _Entries(state, action)


def action_indices(policy: TablePolicy, mdp: MDP) -> Integers:
    """Return a table's choices for a model's states, as indices into that model's actions.

    An action that the model does not have becomes a negative number other than NO_ACTION.
    """
    choices = in_state_order(policy, mdp.states)
    if _same_labels(policy.actions, mdp.actions):
        return choices
    return np.append(_indices_in(mdp.actions, policy.actions, _UNKNOWN), NO_ACTION)[choices]


def in_state_order(policy: TablePolicy, states: Labels) -> Integers:
    """Return a table's choices for these states, with NO_ACTION for those that it lacks."""
    choices = policy.choices.astype(np.int64, copy=False)
    if _same_labels(policy.states, states):
        return choices
    return np.append(choices, NO_ACTION)[_indices_in(policy.states, states, -1)]


def _same_labels(ours: Labels, theirs: Labels) -> bool:
    """Compare labels without creating an object for each. It may miss that they are equal."""
    if type(ours.items) is not type(theirs.items):
        return False
    if isinstance(ours.items, np.ndarray):
        return ours is theirs or np.array_equal(ours.items, theirs.items)
    return ours is theirs or bool(ours.items == theirs.items)


def _indices_in(known: Labels, labels: Labels, missing: int) -> Integers:
    found = (missing if place is None else place for place in map(known.find, labels))
    return np.fromiter(found, np.int64, len(labels))


def _from_probabilities(mdp: MDP, policy: Any, consulted: Bools) -> _Entries:
    try:
        table: NDArray[Any] = np.asarray(policy, np.float64)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.shape[1:] != (len(mdp.actions),):
        raise BellmarkError(
            "A policy given as a table needs a row of probabilities for each state, with a column "
            f"for each of the actions {mdp.actions!r}."
        )
    totals = table.sum(axis=1)
    is_valid = (abs(totals - 1) <= SUM_TOLERANCE) & (table >= 0).all(axis=1)
    for index in np.flatnonzero(consulted & ~is_valid):
        probabilities = dict(zip(mdp.actions, table[index].tolist(), strict=True))
        checked_probabilities(mdp.states[index], probabilities)
    taken = (table > 0) & consulted[:, None]
    state, action = np.divmod(np.flatnonzero(taken), table.shape[1])
    return _Entries(state, action, table[taken] / totals[state])


def _answers_in(mdp: MDP, policy: Any, consulted: Bools) -> Iterable[tuple[int, Any]]:
    answers: dict[int, Any] = {}
    for state, answer in policy.items():
        try:
            index = mdp.states.index(state)
        except BellmarkError as error:
            raise BellmarkError(f"In the policy: {error}") from None
        if index in answers:
            raise BellmarkError(f"The policy lists state {mdp.states[index]!r} twice. Keep one.")
        answers[index] = answer
    return ((index, answers[index]) for index in sorted(answers) if consulted[index])


def answers_of(
    mdp: MDP, policy: Policy, states: Iterable[tuple[int, Label]], time: int | None
) -> Iterable[tuple[int, Any]]:
    if policy.has_memory:
        raise BellmarkError(
            "The policy has memory, so it is not a table over the states and cannot be evaluated "
            "exactly. Simulate it instead: evaluate(to_gymnasium(mdp), policy)."
        )
    function, masked = policy.episode(), policy.needs_mask
    if policy.needs_time and time is not None:
        function = partial(function, time=time)
    for index, state in states:
        try:
            answer = function(state, mask=_mask(mdp, index)) if masked else function(state)
        except Exception as error:
            if isinstance(error, TypeError):
                explain_type_error(policy)
            error.add_note(f"The policy raised this in state {state!r}.")
            raise
        yield index, answer


def _mask(mdp: MDP, index: int) -> Bools:
    mask = np.zeros(len(mdp.actions), bool)
    mask[mdp.pair_action[slice(*mdp.first_pair[index : index + 2])]] = True
    return mask


def _between_actions(mdp: MDP, answers: Iterable[tuple[int, Any]]) -> Iterable[tuple[int, Any]]:
    """On a grid, share a real action between the node's legal actions on either side of it."""
    numbers = action_kinds(mdp).numbers
    for index, answer in answers:
        if numbers is not None:
            legal = numbers[mdp.pair_action[slice(*mdp.first_pair[index : index + 2])]]
            if isinstance(answer, Mapping):
                shared: dict[Label, float] = defaultdict(float)
                probabilities = checked_probabilities(mdp.states[index], answer)
                for action, probability in zip(answer, probabilities, strict=True):
                    for side, weight in (nearest_legal(legal, action) or {action: 1.0}).items():
                        shared[side] += probability * weight
                answer = shared
            else:
                answer = nearest_legal(legal, answer) or answer
        yield index, answer


def _from_answers(mdp: MDP, answers: Iterable[tuple[int, Any]]) -> _Entries:
    states: list[int] = []
    actions: list[int] = []
    weights: list[float] = []
    known: dict[Label, int] = {}

    def add(index: int, action: Label, weight: float) -> None:
        try:
            position = known[action]
        except (KeyError, TypeError):
            found = mdp.actions.find(action)
            if found is None:
                if action is None and weight == 1:  # The policy gives no action here.
                    return
                _refuse_action(mdp, index, action)
            position = known[mdp.actions[found]] = found
        states.append(index)
        actions.append(position)
        weights.append(weight)

    for index, answer in answers if mdp.grid is None else _between_actions(mdp, answers):
        if isinstance(answer, int | str | tuple) or not isinstance(answer, Mapping):
            add(index, answer, 1.0)
            continue
        for action, weight in zip(
            answer, checked_probabilities(mdp.states[index], answer), strict=True
        ):
            if weight:
                add(index, action, weight)
    return _Entries(np.array(states, np.int64), np.array(actions, np.int64), np.array(weights))


@compiled
def _find_pairs(
    first_pair: Indices, pair_action: Indices, state: Integers, action: Integers, pairs: Indices
) -> int:
    """Fill in each entry's pair. Return the first entry that has none, or _ALL_LEGAL."""
    for entry in range(len(pairs)):
        first, stop = int(first_pair[state[entry]]), int(first_pair[state[entry] + 1])
        # Actions usually come in order, so the first or second guess is usually right.
        pair = first + action[entry] - int(pair_action[first])
        if not (first <= pair < stop and pair_action[pair] == action[entry]):
            pair = max(first, int(pairs[entry - 1])) if entry else first
            for _ in range(stop - first):
                if pair_action[pair] == action[entry]:
                    break
                pair = pair + 1 if pair + 1 < stop else first
            else:
                return entry
        pairs[entry] = pair
    return _ALL_LEGAL


def _legal(mdp: MDP, index: int) -> Labels:
    return Labels("action", [mdp.actions[mdp.pair_action[pair]] for pair in mdp.pairs_of(index)])


def _refuse_action(mdp: MDP, index: int, action: Label) -> NoReturn:
    legal = _legal(mdp, index)
    shown = action.item() if isinstance(action, np.generic) else action
    hint = suggestion(action, legal) if isinstance(action, str) else ""
    raise BellmarkError(
        f"In state {mdp.states[index]!r} the policy takes {shown!r}, which is not legal there."
        f"{hint} The legal actions are {legal!r}."
    )


def _refuse_missing(mdp: MDP, missing: Integers) -> None:
    if len(missing):
        others = f", nor for {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise BellmarkError(
            f"The policy gives no action for state {mdp.states[missing[0]]!r}{others}. "
            f"Give one of {_legal(mdp, int(missing[0]))!r}."
        )
