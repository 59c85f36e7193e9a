"""Point-based backups of the lower bound (Pineau and others, 2003)."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Integers, Singles
from bellmark.jit.decorators import lean, subroutine
from bellmark.jit.intrinsics import variable
from bellmark.pomdp.alpha_vectors import AlphaVectors, best_vector, put
from bellmark.pomdp.beliefs import (
    Belief,
    Beliefs,
    BlockModel,
    Successors,
    belief_at,
    block_size,
    branches,
    dot,
    find_successors,
    successor,
)
from bellmark.pomdp.controller import Controller, back_up_node


class Usage(NamedTuple):
    """What each column's vector is good for."""

    witness: Singles  # [cells], a column at a time: the belief for which the vector was made
    last_used: Integers  # [columns]: a count of backups
    counts: Integers  # of nodes, and of backups


@lean
def back_up(
    model: BlockModel,
    nodes: Controller,
    vectors: AlphaVectors,
    usage: Usage,
    beliefs: Beliefs,
    least_gain: float,
    work: Successors,
) -> None:
    """For each belief, last first, add the best node that leads to those in use, if it gains."""
    for index in range(beliefs.size[0] - 1, -1, -1):
        belief, node = belief_at(beliefs, index), usage.counts[0]
        block, edges = belief.block, nodes.edges[nodes.first_edge[node] :]
        usage.counts[1] += 1
        best, best_action = -np.inf, variable(0)
        for action in range(model.offered.shape[1]):
            if model.offered[block, action]:
                value = _look_ahead(model, vectors, belief, action, work, edges, variable(1))
                if value > best:
                    best, best_action = value, action
        column, present = best_vector(vectors, belief)
        if best > present + least_gain:
            _, count = branches(model, block, best_action)
            usage.counts[0] += 1
            nodes.block[node], nodes.action[node] = block, best_action
            nodes.first_value[node + 1] = nodes.first_value[node] + block_size(model, block)
            nodes.first_edge[node + 1] = nodes.first_edge[node] + count
            _look_ahead(model, vectors, belief, best_action, work, edges, variable(2))
            for branch in range(count):
                usage.last_used[edges[branch]] = usage.counts[1]
                edges[branch] = vectors.node[edges[branch]]
            back_up_node(model, nodes, node, 1.0, work, nodes.values)
            column = _use(vectors, usage, belief, node, nodes.first_value[node], column)
        usage.last_used[column] = usage.counts[1]


@lean
def best_edges(
    model: BlockModel, nodes: Controller, vectors: AlphaVectors, beliefs: Beliefs, work: Successors
) -> None:
    """Set each node's edges to the columns that are best after its action at its belief."""
    for node in range(len(nodes.block)):
        edges = nodes.edges[nodes.first_edge[node] :]
        _look_ahead(
            model, vectors, belief_at(beliefs, node), nodes.action[node], work, edges, variable(2)
        )


@subroutine
def _look_ahead(
    model: BlockModel,
    vectors: AlphaVectors,
    belief: Belief,
    action: int,
    work: Successors,
    columns: Integers,
    passes: int,
) -> float:
    """Choose the best column for each branch of an action, and return the action's value.

    A second pass chooses for the branches that the belief rules out, as if it were uniform.
    """
    first_branch, count = branches(model, belief.block, action)
    reward, future, missing = (
        dot(belief, model.reward[action], model.first_slot[belief.block]),
        0.0,
        count,
    )
    for attempt in range(passes):
        find_successors(model, belief, action, work)
        for branch in range(count):
            following = successor(model, work, first_branch, branch)
            if len(following.weight) and (attempt == 0 or columns[branch] < 0):
                columns[branch], value = best_vector(vectors, following)
                future += value * (attempt == 0)
                missing -= 1
            elif attempt == 0 or columns[branch] < 0:  # In the second pass, only by underflow.
                columns[branch] = vectors.first_column[following.block] if attempt else -1
        if missing == 0:
            break
        size = block_size(model, belief.block)
        belief = Belief(belief.block, work.every_position[:size], work.ones[:size])
    return reward + model.discount * future


@subroutine
def _use(
    vectors: AlphaVectors, usage: Usage, belief: Belief, node: int, first_value: int, beaten: int
) -> int:
    """Put a new vector in place of the one it beats, if it also beats it at that one's witness.

    Otherwise it takes a free column, or the one that has gone longest without use. Return which.
    """
    block, column, gain = belief.block, beaten, 0.0
    first, stop = vectors.first_column[block], vectors.first_column[block + 1]
    size = (vectors.first_cell[block + 1] - vectors.first_cell[block]) // (stop - first)
    cell, old = vectors.first_cell[block] + (beaten - first) * size, vectors.first_value[beaten]
    for position in range(size):
        change = vectors.values[first_value + position] - vectors.values[old + position]
        gain += usage.witness[cell + position] * change
    if gain < 0 and first + vectors.in_use[block] < stop:
        column = first + vectors.in_use[block]
        vectors.in_use[block] += 1
    elif gain < 0:
        for other in range(first, stop):
            if usage.last_used[other] <= usage.last_used[column]:
                column = other
    put(vectors, block, column, node, first_value)
    cell = vectors.first_cell[block] + (column - first) * size
    for position in range(size):
        usage.witness[cell + position] = 0
    for entry in range(len(belief.weight)):
        usage.witness[cell + belief.position[entry]] = belief.weight[entry]
    return column
