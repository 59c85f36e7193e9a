"""Gumbel search at the root (Danihelka et al., 2022).

A few moves are drawn from the prior without replacement, and sequential halving shares the
simulations among them. Unlike visit counts, the resulting policy improves on the prior even when
there are fewer simulations than moves. Below the root, the search is PUCT.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats
from bellmark.core.seeds import uniform
from bellmark.jit.decorators import inlined, lean
from bellmark.search.mcts.simulation import MAX_TREE_DEPTH, TreeBatch
from bellmark.search.mcts.tree import Node

MAX_CANDIDATES = 16
_VISIT_OFFSET, _VALUE_WEIGHT = 50, 0.1  # The paper's c_visit, and c_scale for normalised values.
# Values closer than this are not stretched to a range of 1, which would magnify their noise.
_MIN_RANGE = 0.02
_MIN_SCORED_RANGE = 1e-9
_CERTAIN = 100.0  # A logit that outweighs any prior.
_TINY = 1e-30

_PROGRESS = np.dtype(
    [
        ("simulations", np.int64),
        ("started", np.int64),  # of those simulations
        ("candidates", np.int64),  # 0 until the root has been evaluated
        ("phases", np.int64),
        ("sweeps", np.int64),  # left in this phase. A sweep visits each candidate once.
        ("root_value", np.float64),  # the network's, for the player to move
    ]
)


class GumbelSearch(NamedTuple):
    """The state of the search at each root of a batch. The candidates are in its `root_queue`."""

    progress: NDArray[np.void]  # [trees]
    noise: Floats  # [trees, moves], at a scale of 1
    noise_scale: float
    min_range: float
    logits: Floats  # [moves]: the result of `improve_policy`

    @classmethod
    def allocate(cls, batch: TreeBatch, noise_scale: float) -> "GumbelSearch":
        trees, moves = len(batch.used), len(batch.moves)
        min_range = _MIN_SCORED_RANGE if batch.tree_config.is_scored else _MIN_RANGE
        return cls(
            np.zeros(trees, _PROGRESS),
            np.zeros((trees, moves)),
            noise_scale,
            min_range,
            np.zeros(moves),
        )


@lean
def start_search(search: GumbelSearch, batch: TreeBatch, tree: int, simulations: int) -> None:
    """Ask for the evaluation of a new root."""
    progress = search.progress[tree]
    progress["simulations"], progress["started"], progress["candidates"] = simulations, 0, 0
    progress["root_value"], batch.remaining[tree] = 0.0, 1


@lean
def queue_sweep(search: GumbelSearch, batch: TreeBatch, tree: int) -> bool:
    """Queue the next simulations, once the last are done. Return False if the search is over."""
    progress, root = search.progress[tree], batch.nodes[tree * batch.capacity]
    simulations = progress["simulations"]
    if root["proved"] or progress["started"] >= (simulations if root["count"] > 1 else 1):
        return False
    if not progress["candidates"]:
        _draw_candidates(search, batch, tree)
    elif not progress["sweeps"]:
        improve_policy(search, batch, tree)
        _sort_best_first(search, batch, tree, progress["candidates"])
        progress["candidates"] = max(progress["candidates"] // 2, 2)
    if not progress["sweeps"]:
        progress["sweeps"] = max(simulations // (progress["phases"] * progress["candidates"]), 1)
    progress["sweeps"] -= 1
    batch.remaining[tree] = min(progress["candidates"], simulations - progress["started"])
    progress["started"] += batch.remaining[tree]
    return True


@lean
def improve_policy(search: GumbelSearch, batch: TreeBatch, tree: int) -> None:
    """Write the improved policy's logits: the prior's, plus a multiple of the completed values."""
    root = batch.nodes[tree * batch.capacity]
    children, sign = batch.nodes[root["first"] : root["first"] + root["count"]], root["sign"]
    low, high, visits, most_visits, prior, weighted = math.inf, -math.inf, 0, 0, _TINY, 0.0
    for child in children:
        if is_tried(child):
            low, high = min(low, sign * child["mean"]), max(high, sign * child["mean"])
            visits, most_visits = visits + child["visits"], max(most_visits, child["visits"])
            prior += child["prior"]
            weighted += child["prior"] * sign * child["mean"]
    untried = (search.progress[tree]["root_value"] + visits * weighted / prior) / (1 + visits)
    weight = (_VISIT_OFFSET + most_visits) * _VALUE_WEIGHT
    weight /= max(max(high, untried) - min(low, untried), search.min_range)
    for index in range(len(children)):
        child = children[index]
        value = sign * child["mean"] if is_tried(child) else untried
        search.logits[index] = _prior_logit(child, sign) + weight * (value - untried)


@inlined
def is_tried(child: Node) -> bool:
    return bool(child["visits"] or child["proved"])


@inlined
def _prior_logit(child: Node, sign: int) -> float:
    """A proof overrides the prior: the quickest win comes first, and the quickest loss last.

    A loss by a margin that the game reports is above -1, and is left to compete on its value.
    """
    value = sign * child["mean"]
    if child["proved"] and (value > 0 or value == -1):
        return math.copysign(_CERTAIN * (MAX_TREE_DEPTH + 2 - child["ends_in"]), value)
    return math.log(child["prior"] + _TINY)


@lean
def _draw_candidates(search: GumbelSearch, batch: TreeBatch, tree: int) -> None:
    """The moves with the highest noisy logits are a sample from the prior without replacement."""
    progress, root = search.progress[tree], batch.nodes[tree * batch.capacity]
    queue, noise = batch.root_queue[tree], search.noise[tree]
    wanted, size = min(max(progress["simulations"] // 2, 2), len(queue) - 1), 0
    for index in range(root["count"]):
        noise[index] = -math.log(-math.log(uniform(batch.rng) + _TINY))
        search.logits[index] = _prior_logit(batch.nodes[root["first"] + index], root["sign"])
        queue[size] = root["first"] + index
        _insert(search, batch, tree, size)
        size = min(size + 1, wanted)
    progress["candidates"], progress["sweeps"] = size, 0
    progress["phases"] = max(math.ceil(math.log2(size)), 1)
    progress["root_value"] = root["sign"] * root["mean"]


@inlined
def _sort_best_first(search: GumbelSearch, batch: TreeBatch, tree: int, size: int) -> None:
    for place in range(size):
        _insert(search, batch, tree, place)


@lean
def _insert(search: GumbelSearch, batch: TreeBatch, tree: int, place: int) -> None:
    """Move a candidate forward, past those with lower noisy logits."""
    queue, noise, logits = batch.root_queue[tree], search.noise[tree], search.logits
    first = batch.nodes[tree * batch.capacity]["first"]
    while place:
        ahead, behind = queue[place - 1] - first, queue[place] - first
        if logits[ahead] - logits[behind] >= search.noise_scale * (noise[behind] - noise[ahead]):
            return
        queue[place - 1], queue[place] = queue[place], queue[place - 1]
        place -= 1
