"""MCTS with chance nodes, for MDPs, simulators, and games with dice or points.

A path alternates between states, in which a player moves, and actions, which are the chance nodes:
an action includes all the chance moves that follow it. A state has one node however it is reached,
so the tree is a graph and may have cycles. An action's value is a Bellman backup over the outcomes
seen so far, not a mean of returns, so poor early play does not bias it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats, Integers
from bellmark.core.game.chance import MAX_CHANCES_IN_A_ROW
from bellmark.core.game.rules import NO_MOVE, Position, Rules
from bellmark.core.seeds import Stream, below, uniform
from bellmark.jit.bits import scrambled
from bellmark.jit.decorators import inlined, lean
from bellmark.jit.records import compiled_for
from bellmark.search.mcts.tree import Node, Nodes, Path, clear

_MIN_RANGE, _MIN_RELATIVE_RANGE = 1e-12, 1e-9
_GOLDEN_RATIO, _OFFSETS = (math.sqrt(5) - 1) / 2, 2**31
_LOW, _HIGH, _ESTIMATE = range(3)
# Without a discount, a cycle with no reward would keep its initial value for ever.
_LOOP_DISCOUNT = 0.999
_EDGES_PER_STATE, _MAX_EDGES, _MAX_PROBES = 32, 2**21, 8

# An edge from an action to a next state: its visits, and the value last backed up along it.
_EDGE = np.dtype([("key", np.int64), ("visits", np.int64), ("value", np.float64)])


class ChanceTable(NamedTuple):
    """Each tree's hash tables of its states and its edges. Empty if there are no chance nodes."""

    table: NDArray[np.int32]  # [trees, a power of two]: 1 + a node, or 0
    keys: Integers  # [nodes]
    # [nodes, 3]: the least and the greatest return seen from a state, and its value as a leaf
    returns: Floats
    edges: NDArray[np.void]  # [trees, a power of two]

    @classmethod
    def allocate(cls, trees: int, nodes: int, states: int) -> "ChanceTable":
        size = states and 1 << (2 * states).bit_length()
        # The trees of a batch are small, have few transpositions, and are cleared often.
        edges = min((_EDGES_PER_STATE if trees == 1 else 2) * size, _MAX_EDGES)
        return cls(
            np.zeros((trees, size), np.int32),
            np.empty(nodes, np.int64),
            np.empty((nodes, 3)),
            np.zeros((trees, edges), _EDGE),
        )


@compiled_for(Rules)
def play_chances(rules: Rules, position: Position, rng: Stream) -> float:
    """Play chance moves until a player is to move or the game is over. Return their rewards."""
    return play_chances_from(rules, position, uniform(rng), rng)


@inlined
def play_chances_from(rules: Rules, position: Position, draw: float, rng: Stream) -> float:
    """Like `play_chances`, with a given draw for the first chance move."""
    reward = 0.0
    for _ in range(MAX_CHANCES_IN_A_ROW):
        move = rules.chance_move(position, draw)
        if move == NO_MOVE:
            break
        rules.make_move(position, move)
        reward += rules.last_reward(position)
        draw = uniform(rng)
    return reward


@inlined
def next_draw(action: Node, rng: Stream) -> float:
    """Return a uniform draw for an action's outcome, from a low-discrepancy sequence.

    The outcomes' frequencies then approach their probabilities at about 1 / n, not 1 / sqrt(n).
    """
    tries = action["visits"] + action["pending"]
    if not tries:
        action["first"] = below(rng, _OFFSETS)
    draw = action["first"] / _OFFSETS + tries * _GOLDEN_RATIO
    return float(draw - int(draw))


@lean
def clear_tables(chance_table: ChanceTable, tree: int) -> None:
    for slot in range(chance_table.table.shape[1]):
        chance_table.table[tree, slot] = 0
    for slot in range(chance_table.edges.shape[1]):
        chance_table.edges[tree, slot]["visits"] = 0


@inlined
def node_of(
    chance_table: ChanceTable, nodes: Nodes, used: Integers, tree: int, stop: int, key: int
) -> int:
    """Find a state's node, or add it before `stop`. If there is no room, lend it the last node."""
    table, node = chance_table.table[tree], len(nodes) - 1
    start, pending = scrambled(key), nodes[node]["pending"]
    for probe in range(len(table)):
        slot = start + probe & len(table) - 1
        if not table[slot]:
            if used[tree] < stop:
                node, pending = used[tree], 0
                used[tree] += 1
                table[slot], chance_table.keys[node] = node + 1, key
            break
        if chance_table.keys[table[slot] - 1] == key:
            return int(table[slot] - 1)
    clear(nodes[node], 0)
    nodes[node]["pending"] = pending  # So that a batch holds the last node only once.
    returns = chance_table.returns[node]
    returns[_LOW], returns[_HIGH], returns[_ESTIMATE] = math.inf, -math.inf, math.nan
    return node


@inlined
def half_range(chance_table: ChanceTable, nodes: Nodes, state: int) -> float:
    """Return half the range of a state's returns, but enough to survive adding it to a value."""
    width = chance_table.returns[state, _HIGH] - chance_table.returns[state, _LOW]
    return float(max(width, _MIN_RANGE, _MIN_RELATIVE_RANGE * abs(nodes[state]["mean"]))) / 2


@inlined
def back_up_returns(
    chance_table: ChanceTable,
    nodes: Nodes,
    tree: int,
    path: Path,
    rewards: Floats,
    length: int,
    value: float,
    discount: float,
    prior_visits: float,
    penalises_loops: bool,
) -> None:
    """Back up each state's best action value, so that exploration does not lower the values."""
    leaf = nodes[path[length - 1]]
    if not leaf["visits"] and prior_visits:
        for column in range(3):
            chance_table.returns[path[length - 1], column] = value
    if not (leaf["count"] and leaf["visits"]):  # Otherwise the value is its own, and not news.
        leaf["visits"] += 1
        value = leaf["mean"] = leaf["mean"] + (value - leaf["mean"]) / leaf["visits"]
    leaf["pending"] -= 1
    for step in range(length - 2, 0, -2):
        at, following = path[step - 1], path[step + 1]
        state, action, returns = nodes[at], nodes[path[step]], chance_table.returns[at]
        later = discount * value
        if discount == 1 and nodes[following]["pending"] and _recurs(path, step + 1):
            later = _LOOP_DISCOUNT * value
            if penalises_loops:  # Shrinking would reward a loop where scores are negative.
                scale = half_range(chance_table, nodes, at)
                later = value - (1 - _LOOP_DISCOUNT) * state["sign"] * scale
        for node in (state, action):
            node["visits"] += 1
            node["pending"] -= 1
        sampled_return, revision = rewards[step] + later, 0.0
        if following != len(nodes) - 1:
            revision = _revise(chance_table.edges[tree], path[step], following, later)
        action["mean"] += (sampled_return + revision - action["mean"]) / action["visits"]
        returns[_LOW] = min(returns[_LOW], sampled_return)
        returns[_HIGH] = max(returns[_HIGH], sampled_return)
        value = state["mean"] = best_action(chance_table, nodes, at, prior_visits)[1]


@inlined
def best_action(
    chance_table: ChanceTable, nodes: Nodes, state: int, prior_visits: float
) -> tuple[int, float]:
    """Return a state's best action for the player to move, and its value.

    The maximum of noisy values is too high. So each action counts `prior_visits` more visits, at
    the mean of all that has been seen from the state.
    """
    first, count, sign = int(nodes[state]["first"]), nodes[state]["count"], nodes[state]["sign"]
    estimate = chance_table.returns[state, _ESTIMATE]
    total, visits = (0.0, 0) if math.isnan(estimate) else (estimate, 1)
    for index in range(first, first + count):
        total += nodes[index]["visits"] * nodes[index]["mean"]
        visits += nodes[index]["visits"]
    prior = total / max(visits, 1)
    best, best_value = first, -math.inf
    for index in range(first, first + count):
        action = nodes[index]
        if action["visits"]:
            weight = prior_visits / (action["visits"] + prior_visits)
            value = sign * (action["mean"] + weight * (prior - action["mean"]))
            if value > best_value:
                best, best_value = index, value
    return best, sign * best_value


@inlined
def _recurs(path: Path, step: int) -> bool:
    earlier = step - 2
    while earlier >= 0 and path[earlier] != path[step]:
        earlier -= 2
    return earlier >= 0


@inlined
def _revise(edges: NDArray[np.void], action: int, following: int, value: float) -> float:
    """Count a visit to an edge, and return the change in the total value of its earlier visits."""
    key = int(np.int64(action)) << 32 | following
    for probe in range(_MAX_PROBES):
        edge = edges[scrambled(key) + probe & len(edges) - 1]
        if edge["key"] == key or not edge["visits"]:
            revision = edge["visits"] * (value - edge["value"])
            edge["key"], edge["visits"], edge["value"] = key, edge["visits"] + 1, value
            return float(revision)
    return 0.0  # The table is full, so the earlier visits keep their old values.
