"""The nodes of a search tree, and the operations on them that do not depend on the game.

A node stands for a move and, in a game, for the position after it. Its children are contiguous.
Values are always for player 0, so a player can move twice in a row. Wins, losses and draws are
proved and propagated as in MCTS-Solver.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.game.rules import Moves
from bellmark.core.game.rules import value_for_player_0 as value_for_player_0
from bellmark.jit.decorators import inlined, lean

NODE = np.dtype(
    [
        ("mean", np.float64),
        ("visits", np.int64),
        ("pending", np.int32),  # simulations through this node that are not yet backed up
        ("move", np.int32),
        ("first", np.int32),  # the first child, or in a chance node, the offset of its draws
        ("count", np.int32),  # of children: 0 until the node is expanded
        ("prior", np.float32),
        ("ends_in", np.int16),  # plies to the end of the game, if proved
        ("proved", np.bool_),  # Whether `mean` is the result of perfect play.
        ("sign", np.int8),  # 1 where player 0 is to move, and -1 where player 1 is
    ]
)
Nodes = NDArray[np.void]
Node = Any  # an element of `Nodes`
Path = NDArray[np.int32]  # nodes, from the root down

_FPU_REDUCTION = 0.2  # First play urgency: an unvisited move gets its parent's value less this.


@inlined
def clear(node: Node, move: int) -> None:
    node["mean"], node["visits"], node["pending"], node["move"] = 0.0, 0, 0, move
    node["count"], node["prior"], node["ends_in"], node["proved"] = 0, 0.0, 0, False


@inlined
def mark_terminal(node: Node, value: float) -> None:
    node["mean"], node["proved"] = value, True


@lean
def add_children(nodes: Nodes, parent: int, first: int, moves: Moves, count: int) -> None:
    for index in range(count):
        clear(nodes[first + index], moves[index])
    nodes[parent]["first"], nodes[parent]["count"] = first, count


@inlined
def select_by_uct(nodes: Nodes, parent: int, exploration: float, chance: bool) -> int:
    """UCT: try every move once, then take the highest bound (Kocsis and Szepesvári, 2006)."""
    here = nodes[parent]
    # In an MDP, an action may look poor until its subtree is well explored. A logarithmic bonus
    # grows too slowly to return to it, so the bonus is polynomial there.
    total = here["visits"] + here["pending"]
    spread = exploration * math.sqrt(math.sqrt(total) if chance else math.log(total))
    best, best_bound = int(here["first"]), -math.inf
    for index in range(here["first"], here["first"] + here["count"]):
        child = nodes[index]
        tries, value = child["visits"] + child["pending"], here["sign"] * child["mean"]
        if tries == 0:
            return index
        bound = value + spread / math.sqrt(tries)
        if bound > best_bound and not (child["proved"] and value < 0):
            best, best_bound = index, bound
    return best


@lean
def select_by_puct(
    nodes: Nodes, parent: int, exploration: float, scale: float, virtual_loss: float
) -> int:
    """PUCT (Silver et al., 2017). `scale` is half the range of the values."""
    here = nodes[parent]
    spread = scale * exploration * math.sqrt(max(here["visits"] + here["pending"] - 1, 1))
    untried = here["sign"] * here["mean"] - scale * _FPU_REDUCTION
    best, best_bound = int(here["first"]), -math.inf
    for index in range(here["first"], here["first"] + here["count"]):
        child = nodes[index]
        value = here["sign"] * child["mean"] if child["visits"] or child["proved"] else untried
        penalty = virtual_loss * child["pending"]
        bound = value + (spread * child["prior"] - penalty) / (
            1 + child["visits"] + child["pending"]
        )
        if bound > best_bound and not (child["proved"] and value < 0):
            best, best_bound = index, bound
    return best


@lean
def prove(nodes: Nodes, parent: int) -> None:
    """Mark a node as proved if a child wins for its player, or if all its children are proved."""
    here = nodes[parent]
    best = nodes[best_child(nodes, parent)]
    if best["proved"] and here["sign"] * best["mean"] <= 0:
        for index in range(here["first"], here["first"] + here["count"]):
            if not nodes[index]["proved"]:
                return
    if best["proved"]:
        here["mean"], here["proved"], here["ends_in"] = best["mean"], True, best["ends_in"] + 1


@lean
def best_child(nodes: Nodes, parent: int) -> int:
    """Return the quickest proved win; else the most visited move; else the slowest proved loss."""
    here = nodes[parent]
    best, best_merit = 0, (-2.0, 0.0, 0.0)
    for index in range(here["first"], here["first"] + here["count"]):
        child = nodes[index]
        value = here["sign"] * child["mean"]
        if child["proved"] and value != 0:
            merit = (value, -value * child["ends_in"], float(child["visits"]))
        else:
            merit = (0.0, float(child["visits"]), value + 1e-9 * child["prior"])
        if merit > best_merit:
            best, best_merit = index, merit
    return best


@lean
def back_up(nodes: Nodes, path: Path, length: int, value: float) -> None:
    """Back up a simulation of a game along its path, and propagate any proof towards the root."""
    below_is_proved = False
    for step in range(length - 1, -1, -1):
        node = nodes[path[step]]
        node["visits"] += 1
        node["pending"] -= 1
        if below_is_proved:
            prove(nodes, path[step])
        below_is_proved = node["proved"]
        if below_is_proved:
            value = node["mean"]
        else:
            node["mean"] += (value - node["mean"]) / node["visits"]


@lean
def copy_subtree(nodes: Nodes, root: int, target: Nodes) -> int:
    """Copy a subtree to the front of another array, level by level, and return its size."""
    target[0] = nodes[root]
    done, size = 0, 1
    while done < size:
        node = target[done]
        for index in range(node["count"]):
            target[size + index] = nodes[node["first"] + index]
        node["first"] = size
        size += node["count"]
        done += 1
    return size
