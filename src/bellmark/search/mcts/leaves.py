"""Collects leaves from many simulations, so that an evaluator can take them in one batch."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats, Integers, Singles
from bellmark.core.game.rules import Rules, copy_header
from bellmark.jit.bits import scrambled
from bellmark.jit.decorators import lean
from bellmark.jit.records import compiled_for
from bellmark.search.mcts.simulation import TreeBatch, back_up_leaf, end_value, expand, select_leaf
from bellmark.search.mcts.tree import Nodes, mark_terminal, prove

_CACHE_BYTES = 32_000_000
_FEW_MOVES = 16  # With so few moves, looking for terminal children costs less than a network call.
_NO_KEY = 0


class LeafBatch(NamedTuple):
    """The simulations that await evaluation, one in each row, and a cache of past evaluations."""

    trees: Integers  # [rows]
    lengths: Integers  # [rows]
    paths: NDArray[np.int32]  # [rows, path length]
    rewards: Floats  # [rows, path length]
    planes: Singles  # [rows, cells, channels]. There are no cells unless a network evaluates.
    plane_bits: NDArray[np.uint32]  # [rows, cells * channels]: the same memory
    policy_indices: NDArray[np.int32]  # [rows, moves]: which logit belongs to each child
    keys: Integers  # a hash of the planes and policy indices
    cache_keys: Integers  # [entries]
    cache: Singles  # [entries, 1 + moves]: a value, then the priors
    header: Integers  # scratch space

    @classmethod
    def allocate(
        cls,
        batch: TreeBatch,
        rows: int,
        plane_shape: tuple[int, int] = (0, 0),
        evaluations: float = 0,
    ) -> "LeafBatch":
        """Allocate a batch of `rows` leaves, and a cache for about `evaluations` results."""
        moves, length = len(batch.moves), batch.path_length()
        planes = np.zeros((rows, *plane_shape), np.float32)
        entries = int(min(2 * evaluations, _CACHE_BYTES // (4 * moves + 12))) + 1
        return cls(
            trees=np.zeros(rows, np.int64),
            lengths=np.zeros(rows, np.int64),
            paths=np.empty((rows, length), np.int32),
            rewards=np.empty((rows, length)),
            planes=planes,
            plane_bits=planes.reshape(rows, math.prod(plane_shape)).view(np.uint32),
            policy_indices=np.tile(np.arange(moves, dtype=np.int32), (rows, 1)),
            keys=np.zeros(rows, np.int64),
            cache_keys=np.full(entries, _NO_KEY),
            cache=np.empty((entries, 1 + moves), np.float32),
            header=batch.headers[0].copy(),
        )


@compiled_for(Rules)
def collect_leaves(
    rules: Rules, batch: TreeBatch, leaves: LeafBatch, row: int, max_per_tree: int
) -> int:
    """Collect up to `max_per_tree` leaves from each tree. Return the next free row."""
    for tree in range(len(batch.used)):
        root, stop = batch.nodes[tree * batch.capacity], min(row + max_per_tree, len(leaves.trees))
        while row < stop and batch.remaining[tree] > 0 and not root["proved"]:
            path, rewards = leaves.paths[row], leaves.rewards[row]
            length = select_leaf(rules, batch, tree, path, rewards)
            node = int(np.int64(path[length - 1]))
            leaf = batch.nodes[node]
            if leaf["pending"] > 1 and not leaf["visits"]:  # It is in this batch already.
                for step in range(length):
                    batch.nodes[path[step]]["pending"] -= 1
                break
            batch.remaining[tree] -= 1
            is_new = not (leaf["proved"] or leaf["count"])
            if is_new:
                expand(rules, batch, tree, node)
                if 0 < leaf["count"] <= _FEW_MOVES and not batch.tree_config.chance:
                    _mark_terminal_children(rules, batch, tree, node, leaves.header)
            if leaf["proved"] or not is_new:
                back_up_leaf(batch, path, rewards, length, leaf["mean"])
                continue
            leaves.trees[row], leaves.lengths[row] = tree, length
            if leaves.planes.shape[1]:
                key = leaves.keys[row] = _encode_leaf(rules, batch, leaves, row, node)
                if leaves.cache_keys[key % len(leaves.cache_keys)] == key:
                    _apply_cached(batch, leaves, row)
                    continue
            row += 1
    return row


@lean
def apply_evaluations(batch: TreeBatch, leaves: LeafBatch, logits: Singles, values: Floats) -> None:
    """Back up the collected leaves, given their logits and their values for the player to move."""
    for row in range(len(values)):
        count = batch.nodes[leaves.paths[row, leaves.lengths[row] - 1]]["count"]
        entry = leaves.keys[row] % len(leaves.cache_keys)
        cached, policy_indices = leaves.cache[entry], leaves.policy_indices[row]
        highest, total = -math.inf, 0.0
        for index in range(count):
            highest = max(highest, logits[row, policy_indices[index]])
        for index in range(count):
            cached[1 + index] = math.exp(logits[row, policy_indices[index]] - highest)
            total += cached[1 + index]
        for index in range(count):
            cached[1 + index] /= total
        leaves.cache_keys[entry], cached[0] = leaves.keys[row], values[row]
        _apply_cached(batch, leaves, row)


@lean
def _apply_cached(batch: TreeBatch, leaves: LeafBatch, row: int) -> None:
    path, length = leaves.paths[row], leaves.lengths[row]
    leaf = batch.nodes[path[length - 1]]
    cached = leaves.cache[leaves.keys[row] % len(leaves.cache_keys)]
    for index in range(leaf["count"]):
        batch.nodes[leaf["first"] + index]["prior"] = cached[1 + index]
    back_up_leaf(batch, path, leaves.rewards[row], length, leaf["sign"] * float(cached[0]))


@compiled_for(Rules)
def _mark_terminal_children(
    rules: Rules, batch: TreeBatch, tree: int, node: int, header: Integers
) -> None:
    nodes, position = batch.nodes, batch.positions[tree]
    copy_header(position, header, rules.header_size())
    for child in range(nodes[node]["first"], nodes[node]["first"] + nodes[node]["count"]):
        rules.make_move(position, nodes[child]["move"])
        if rules.list_moves(position, batch.moves) == 0:
            mark_terminal(nodes[child], end_value(rules, batch, position))
        copy_header(header, position, rules.header_size())
    prove(nodes, node)


@compiled_for(Rules)
def _encode_leaf(rules: Rules, batch: TreeBatch, leaves: LeafBatch, row: int, node: int) -> int:
    """Write a leaf's input planes and policy indices, and return a hash of them."""
    nodes: Nodes = batch.nodes
    position, bits = batch.positions[leaves.trees[row]], leaves.plane_bits[row]
    for index in range(len(bits)):
        bits[index] = 0
    rules.write_planes(position, leaves.planes[row])
    key = 0
    for index in range(nodes[node]["count"]):
        policy_index = rules.policy_index(position, nodes[nodes[node]["first"] + index]["move"])
        leaves.policy_indices[row, index] = policy_index
        key = scrambled(key ^ policy_index)
    for index in range(len(bits)):
        key ^= scrambled(index << 32 | int(np.int64(bits[index])))
    return key
