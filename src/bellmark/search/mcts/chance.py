"""The tree where an action may lead to several states.

A path then alternates between states and actions. A state has one node however it is reached, so
what is learnt of it is shared, and the tree may have cycles.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats, Integers
from bellmark.core.bits import scrambled
from bellmark.core.jit import inlined, lean
from bellmark.search.mcts.tree import Nodes, Path, best_child, clear

_FORGETTING = 3  # A mean weighs its nth return by about n ** this: early ones rest on poor play.
_TRACE = 0.5  # The share of a sampled return that is passed up, if the best action earned it.
_LEAST_RANGE = 1e-12


class Outcomes(NamedTuple):
    """The states' nodes, by key. For a game the arrays are empty."""

    table: NDArray[np.int32]  # [a power of two]: 1 + a node, or 0
    keys: Integers  # [nodes]
    ranges: Floats  # [nodes, 2]: the least and the greatest return seen from a state

    @classmethod
    def with_room(cls, nodes: int, states: int) -> "Outcomes":
        table = np.zeros(states and 1 << (2 * states).bit_length(), np.int32)
        return cls(table, np.empty(nodes, np.int64), np.empty((nodes, 2)))


@lean
def node_of(outcomes: Outcomes, nodes: Nodes, used: Integers, key: int) -> int:
    """Find a state's node, or add it. When there is no room, the last node stands in for all."""
    mask = len(outcomes.table) - 1
    slot = scrambled(key) & mask
    while outcomes.table[slot]:
        if outcomes.keys[outcomes.table[slot] - 1] == key:
            return int(outcomes.table[slot] - 1)
        slot = (slot + 1) & mask
    node = int(used[0])
    if node < len(nodes) - 1:
        used[0] += 1
        outcomes.table[slot], outcomes.keys[node] = node + 1, key
    clear(nodes[node], 0)
    outcomes.ranges[node, 0], outcomes.ranges[node, 1] = math.inf, -math.inf
    return node


@inlined
def half_range(outcomes: Outcomes, node: int) -> float:
    return float(max(outcomes.ranges[node, 1] - outcomes.ranges[node, 0], _LEAST_RANGE)) / 2


@lean
def back_up_returns(
    outcomes: Outcomes,
    nodes: Nodes,
    path: Path,
    rewards: Floats,
    length: int,
    value: float,
    discount: float,
) -> None:
    """Value each state by its best action, so that exploring does not drag the values down."""
    leaf = nodes[path[length - 1]]
    leaf["mean"] = value
    leaf["visits"] += 1
    leaf["waiting"] -= 1
    for step in range(length - 2, 0, -2):
        at = path[step - 1]
        state, action = nodes[at], nodes[path[step]]
        for node in (state, action):
            node["visits"] += 1
            node["waiting"] -= 1
        earned = rewards[step] + discount * value
        share = (_FORGETTING + 1) / (_FORGETTING + action["visits"])
        action["mean"] += share * (earned - action["mean"])
        outcomes.ranges[at, 0] = min(outcomes.ranges[at, 0], earned)
        outcomes.ranges[at, 1] = max(outcomes.ranges[at, 1], earned)
        best = best_child(nodes, at)
        value = state["mean"] = nodes[best]["mean"]
        if best == path[step]:
            value += _TRACE * (earned - value)
