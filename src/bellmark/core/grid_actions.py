"""The actions of a state between nodes, found from those of its neighbours alone.

A label, a whole number, or a real number from a fixed list is offered if every neighbour offers it.
Real numbers that differ from node to node, such as shares of the wealth, are interpolated. Such an
action is legal wherever the legal (state, action) pairs form a convex set.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from numbers import Real
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bellmark.core.arrays import EPSILON, Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.grid.nodes import GridStates
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.records import field_names

_ACTION_KINDS: WeakKeyDictionary[MDP, "ActionKinds"] = WeakKeyDictionary()


class ActionKinds(NamedTuple):
    real_parts: frozenset[int]  # The parts that are a float in any action. A number is one part.
    is_fixed_list: bool  # Every state offers a stretch of one sorted list of actions.
    numbers: Floats | None  # [actions], if every action is one real number


def action_kinds(mdp: MDP) -> ActionKinds:
    if mdp not in _ACTION_KINDS:
        _ACTION_KINDS[mdp] = _find_kinds(mdp)
    return _ACTION_KINDS[mdp]


def interpolate_scores(
    mdp: MDP, state: Label, scores_of: Callable[[int], Floats]
) -> tuple[Sequence[Label], Floats]:
    """Return the actions of a state on a grid, and for each the interpolated score.

    `scores_of(index)` gives a number, such as its value, for each pair of the state at a node.
    """
    shares = _acting_shares(mdp, state)
    if not shares:
        return [], np.empty(0)
    weights = np.array([weight for _, weight in shares])
    offers = [mdp.pair_action[slice(*mdp.first_pair[at : at + 2])] for at, _ in shares]
    nodes = [_Node(offer, scores_of(at)) for offer, (at, _) in zip(offers, shares, strict=True)]
    common, kinds = set.intersection(*(set(it.tolist()) for it in offers)), action_kinds(mdp)
    is_nested = 1 < len(common) == min(map(len, offers))
    if len(nodes) > 1 and kinds.real_parts and not (is_nested or (common and kinds.is_fixed_list)):
        actions, scores = _interpolated(mdp, nodes, weights)
        if len(scores):
            return actions, scores
    if not common:
        nodes, weights = [nodes[weights.argmax()]], np.ones(1)
        common = set(nodes[0].actions.tolist())
    listed = [action for action in nodes[0].actions.tolist() if action in common]
    table = [dict(zip(node.actions.tolist(), node.scores.tolist(), strict=True)) for node in nodes]
    scores = _mean(weights, [[row[action] for action in listed] for row in table])
    return [mdp.actions[action] for action in listed], scores


def nearest_legal(
    legal: Sequence[Label] | Floats, action: Label, rounding: float = 1e-12
) -> dict[Label, float]:
    """Share a real number between the legal actions on either side, or return {} if it has none."""
    if not isinstance(action, float | Real):
        return {}
    if not isinstance(numbers := legal, np.ndarray):
        numbers = np.array([it for it in legal if isinstance(it, float | Real)], float)
    slack, action = rounding * abs(numbers).max(initial=0.0), float(action)
    below = float(numbers[numbers <= action + slack].max(initial=-math.inf))
    above = float(numbers[numbers >= action - slack].min(initial=math.inf))
    if math.isinf(above - below):
        return {}
    if below >= above:
        return {below: 1.0}
    weight = (action - below) / (above - below)
    return {below: 1 - weight, above: weight}


def nearest_action(legal: Sequence[Label], action: Label, state: Label) -> Label:
    """Return the legal action that has the same labels as this one, and the nearest numbers."""
    if action is None:  # Every neighbouring node is terminal.
        return legal[0]
    wanted = _parts(action)

    def distance(other: Label) -> float:
        parts = _parts(other)
        gaps: Iterator[Any] = (
            abs(a - b) if isinstance(a, float | Real) and isinstance(b, float | Real) else math.inf
            for a, b in zip(parts, wanted, strict=False)
            if a != b
        )
        return float(sum(gaps)) if len(parts) == len(wanted) else math.inf

    nearest = legal[legal.index(action)] if action in legal else min(legal, key=distance)
    if distance(nearest) == math.inf:
        raise BellmarkError(
            f"The policy takes {action!r} at the nodes around {state!r}, but it is not legal "
            "there. Put a node where the legal actions change."
        )
    return nearest


class _Node(NamedTuple):
    actions: Any  # positions in `mdp.actions`
    scores: Floats


def _acting_shares(mdp: MDP, state: Label) -> list[tuple[int, float]]:
    """Return the neighbours that have actions. Beside a terminal node, use the next cell."""
    states, first_pair = mdp.states, mdp.first_pair
    assert isinstance(states, GridStates)
    shares = states.shares(state)
    acting = [(at, weight) for at, weight in shares if first_pair[at] < first_pair[at + 1]]
    if 0 < len(acting) < len(shares) and not action_kinds(mdp).is_fixed_list:
        shifts = product((0, 1, -1), repeat=len(states.grid.axes))
        for shift in sorted(shifts, key=np.count_nonzero):
            shifted = states.shares(state, shift)
            counts = {int(first_pair[at + 1] - first_pair[at]) for at, _ in shifted}
            if len(counts) == 1 and 0 not in counts:
                return shifted
    total = sum(weight for _, weight in acting)
    return [(at, weight / total) for at, weight in acting]


def _interpolated(mdp: MDP, nodes: list[_Node], weights: Floats) -> tuple[list[Label], Floats]:
    """Match the nodes' actions by their labels, and then by their relative place in the list."""
    kinds = action_kinds(mdp)
    if kinds.numbers is not None:
        tables = [np.column_stack([kinds.numbers[it.actions], it.scores]) for it in nodes]
        matched = _matched(tables, weights)
        return matched[:, 0].tolist(), matched[:, 1]
    groups = [_by_labels(mdp, node, kinds.real_parts) for node in nodes]
    actions, scores = [], []
    for kind, form in groups[0]:
        if all((kind, form) in group for group in groups):
            for *row, score in _matched([np.array(it[kind, form]) for it in groups], weights):
                number = map(float, row)
                parts = [next(number) if part is Real else part for part in form]
                actions.append(parts[0] if kind is None else tuple.__new__(kind, parts))
                scores.append(score)
    return actions, np.array(scores)


def _by_labels(mdp: MDP, node: _Node, real_parts: frozenset[int]) -> dict[Any, list[list[float]]]:
    """Group a node's actions by all but their real parts. A row holds those and the score."""
    groups = defaultdict(list)
    for position, score in zip(node.actions.tolist(), node.scores.tolist(), strict=True):
        action = mdp.actions[position]
        parts = _parts(action)
        is_real = [at in real_parts and isinstance(it, Real) for at, it in enumerate(parts)]
        form = tuple(Real if real else it for it, real in zip(parts, is_real, strict=True))
        kind = (type(action) if field_names(action) else tuple) if parts is action else None
        numbers = [it for it, real in zip(parts, is_real, strict=True) if real]
        groups[kind, form].append([*numbers, score])
    return groups


def _matched(tables: list[Floats], weights: Floats) -> Floats:
    """Average tables with a row for each action, after stretching them to the same length."""
    places = np.linspace(0, 1, max(map(len, tables)))

    def stretched(table: Floats) -> Floats:
        if len(table) == len(places):
            return table
        own = np.linspace(0, 1, len(table))
        return np.column_stack([np.interp(places, own, column) for column in table.T])

    stack = np.stack([stretched(table) for table in tables])
    mean, numbers = _mean(weights, stack), stack[:, :, :-1]
    # Rounding must not take an action past its limit, such as all of the wealth.
    real, rounding = mean[:, :-1], 8 * EPSILON * _mean(abs(weights), abs(numbers))
    real += np.sign(real.mean(axis=0) - real) * rounding
    is_same = (numbers == numbers[0]).all(axis=0)
    real[is_same] = numbers[0][is_same]
    return mean


def _mean(weights: Floats, rows: Any) -> Floats:
    with np.errstate(invalid="ignore"):  # Scores may be infinite.
        return np.asarray(sum(it * np.asarray(row) for it, row in zip(weights, rows, strict=True)))


def _parts(action: Label) -> tuple[Any, ...]:
    return action if isinstance(action, tuple) else (action,)


def _float_parts(actions: Sequence[Label]) -> Iterator[int]:
    for action in actions:
        yield from (at for at, part in enumerate(_parts(action)) if isinstance(part, float))


def _find_kinds(mdp: MDP) -> ActionKinds:
    types = set(map(type, mdp.actions))
    has_floats = any(issubclass(kind, float) for kind in types)
    if not (has_floats and all(issubclass(kind, int | float) for kind in types)):
        real_parts = frozenset(_float_parts(mdp.actions))
        is_same = np.isin(np.diff(mdp.first_pair), (0, len(mdp.actions))).all()
        return ActionKinds(real_parts, bool(is_same) or not real_parts, None)
    numbers = np.array(mdp.actions.items, float)
    ranks = numbers.argsort().argsort()[mdp.pair_action]
    counts = np.diff(mdp.first_pair)
    firsts = mdp.first_pair[:-1][counts > 0]
    spans = np.maximum.reduceat(ranks, firsts) - np.minimum.reduceat(ranks, firsts) + 1
    return ActionKinds(frozenset({0}), bool((spans == counts[counts > 0]).all()), numbers)
