"""The model as the solver sees it, and Bayes's rule on sparse beliefs."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices, Integers, offsets, owners
from bellmark.core.errors import BellmarkError
from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP, ObservationRows
from bellmark.core.rows import Rows, widest_gap
from bellmark.jit.decorators import inlined, subroutine
from bellmark.pomdp.supports import find_supports

MAX_TRANSITIONS = 50_000_000


class BlockModel(NamedTuple):
    """A model whose states are grouped into blocks, so that each belief lies within one.

    Block 0 is the start's. With a horizon, each time has its own blocks, in order. A slot is a
    state in a block, and a branch is an observation that can follow an action in a block.
    """

    rows: Rows
    seen: ObservationRows
    pair: Integers  # [states, actions], or -1
    discount: float
    first_slot: Integers  # [blocks + 1]
    slot_state: Indices  # [slots]
    reward: Floats  # [actions, slots]
    offered: Bools  # [blocks, actions]
    first_branch: Integers  # [blocks * actions + 1]
    branch_observation: Indices  # [branches]
    branch_block: Integers  # [branches]: the next block
    # A state's position within a block that a branch leads to is `position[offset[block] + state]`.
    offset: Integers
    position: Indices


class Belief(NamedTuple):
    """A sparse belief within a block. Its weights need not sum to 1."""

    block: int
    position: Indices
    weight: Floats


class Beliefs(NamedTuple):
    """A list of beliefs with room to grow. Each sums to 1."""

    size: Integers  # [1]: how many there are
    block: Integers
    first: Integers
    position: Indices
    weight: Floats


class Successors(NamedTuple):
    """Working memory for the beliefs that can follow one action, one for each branch."""

    predicted: Floats  # [states]: zero between calls
    reached: Indices  # [states]
    branch_of: Indices  # [observations]
    first: Integers  # [branches of one action]
    stop: Integers
    position: Indices
    weight: Floats  # the joint probability of the state and the branch's observation
    every_position: Indices  # With `ones`, the uniform belief of the largest block.
    ones: Floats


def block_model(pomdp: POMDP, objective: Objective) -> BlockModel:
    mdp, times = pomdp.mdp, objective.horizon or 1
    rows, states, actions = mdp.rows, len(mdp.states), len(mdp.actions)
    _check_size(states * actions)
    pair, owner = pomdp.pair_table, owners(rows.first_pair)
    members, offered, following, overlap = find_supports(pomdp)
    blocks, sizes, slot_state = len(offered), np.diff(members.indptr), members.indices
    outcomes = np.bincount(owner, np.diff(rows.first_outcome), states)[slot_state].sum()
    _check_size(max(times * (outcomes + following.nnz), overlap * blocks * states))

    offset = np.arange(blocks) * states * overlap
    position = np.zeros(offset[-1] + states, np.uint32)
    within = np.arange(len(slot_state)) - np.repeat(members.indptr[:-1], sizes)
    position[(np.repeat(offset, sizes) + slot_state)[sizes[0] :]] = within[sizes[0] :]

    reward = np.tile(rows.reward[pair[slot_state].T], times)
    branch_counts, branch_block = np.tile(np.diff(following.indptr), times), following.data
    if objective.horizon:
        branch_counts[-offered.size :] = 0
        branch_block = (branch_block + blocks * np.arange(1, times)[:, None]).ravel()
        if mdp.final_reward is not None:
            final = rows.probability * mdp.final_reward[rows.next_state]
            final = np.add.reduceat(final, rows.first_outcome[:-1])
            reward[:, -len(slot_state) :] += objective.discount * final[pair[slot_state].T]
    return BlockModel(
        rows=rows,
        seen=pomdp.observation_rows,
        pair=pair,
        discount=objective.discount,
        first_slot=offsets(np.tile(sizes, times)),
        slot_state=np.tile(slot_state, times).astype(np.uint32),
        reward=np.ascontiguousarray(reward),
        offered=np.tile(offered, (times, 1)),
        first_branch=offsets(branch_counts),
        branch_observation=np.tile(following.indices, times).astype(np.uint32),
        branch_block=branch_block.astype(np.int64),
        offset=np.tile(offset, times),
        position=position,
    )


def _check_size(transitions: float) -> None:
    if transitions > MAX_TRANSITIONS:
        raise BellmarkError(
            f"The solver would hold {transitions:,.0f} transitions, counting each step of a "
            f"horizon apart, and the limit is {MAX_TRANSITIONS:,}. Use fewer states, or a "
            "discount in place of a long horizon."
        )


def largest_block(model: BlockModel) -> int:
    return int(np.diff(model.first_slot).max())


def relative_rounding(model: BlockModel) -> float:
    """Bound the relative error of the sums in one step, and of the rows' normalisation."""
    rows = widest_gap(model.rows.first_outcome) + widest_gap(model.seen.first)
    branches = int(np.diff(model.first_branch).max())
    return 4 * (largest_block(model) + rows + branches + 32) * EPSILON


def new_successors(model: BlockModel) -> Successors:
    states, branches = len(model.pair), int(np.diff(model.first_branch).max())
    ends = offsets(np.diff(model.first_slot)[model.branch_block])[model.first_branch]
    room = int(np.diff(ends).max())
    return Successors(
        predicted=np.zeros(states),
        reached=np.empty(states, np.uint32),
        branch_of=np.zeros(int(model.seen.observation.max(initial=0)) + 1, np.uint32),
        first=np.empty(branches, np.int64),
        stop=np.empty(branches, np.int64),
        position=np.empty(room, np.uint32),
        weight=np.empty(room),
        every_position=np.arange(largest_block(model), dtype=np.uint32),
        ones=np.ones(largest_block(model)),
    )


def new_beliefs(beliefs: int, entries: int) -> Beliefs:
    return Beliefs(
        size=np.zeros(1, np.int64),
        block=np.zeros(beliefs, np.int64),
        first=np.zeros(beliefs + 1, np.int64),
        position=np.empty(entries, np.uint32),
        weight=np.empty(entries),
    )


@inlined
def belief_at(beliefs: Beliefs, index: int) -> Belief:
    first, stop = beliefs.first[index], beliefs.first[index + 1]
    return Belief(beliefs.block[index], beliefs.position[first:stop], beliefs.weight[first:stop])


@subroutine
def append(beliefs: Beliefs, belief: Belief) -> None:
    index, total = beliefs.size[0], mass(belief)
    first = beliefs.first[index]
    for entry in range(len(belief.weight)):
        beliefs.position[first + entry] = belief.position[entry]
        beliefs.weight[first + entry] = belief.weight[entry] / total
    beliefs.block[index], beliefs.first[index + 1] = belief.block, first + len(belief.weight)
    beliefs.size[0] += 1


@inlined
def block_size(model: BlockModel, block: int) -> int:
    return int(model.first_slot[block + 1] - model.first_slot[block])


@inlined
def branches(model: BlockModel, block: int, action: int) -> tuple[int, int]:
    """Return the first branch of an action in a block, and how many there are."""
    choice = block * model.offered.shape[1] + action
    return model.first_branch[choice], model.first_branch[choice + 1] - model.first_branch[choice]


@inlined
def dot(belief: Belief, values: Floats, first: int) -> float:
    """Return a belief's expectation of the values that start at `first`."""
    values, total = values[first:], 0.0
    for entry in range(len(belief.weight)):
        total += belief.weight[entry] * values[belief.position[entry]]
    return total


@inlined
def mass(belief: Belief) -> float:
    total = 0.0
    for entry in range(len(belief.weight)):
        total += belief.weight[entry]
    return total


@inlined
def successor(model: BlockModel, found: Successors, first_branch: int, branch: int) -> Belief:
    first, stop = found.first[branch], found.stop[branch]
    block = model.branch_block[first_branch + branch]
    return Belief(block, found.position[first:stop], found.weight[first:stop])


@subroutine
def find_successors(model: BlockModel, belief: Belief, action: int, found: Successors) -> float:
    """Fill `found` for an action, and return the probability that the episode ends instead."""
    rows, seen, predicted = model.rows, model.seen, found.predicted
    first_branch, count = branches(model, belief.block, action)
    if count == 0:
        return mass(belief)
    room = 0
    for branch in range(count):
        found.branch_of[model.branch_observation[first_branch + branch]] = branch
        found.first[branch] = found.stop[branch] = room
        room += block_size(model, model.branch_block[first_branch + branch])

    states, reached = model.slot_state[model.first_slot[belief.block] :], 0
    for entry in range(len(belief.weight)):
        pair = model.pair[states[belief.position[entry]], action]
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            state, share = (
                rows.next_state[outcome],
                belief.weight[entry] * rows.probability[outcome],
            )
            if predicted[state] == 0 and share > 0:
                found.reached[reached] = state
                reached += 1
            predicted[state] += share

    ending, first_entry = 0.0, seen.first[action * len(predicted) :]
    for index in range(reached):
        state = found.reached[index]
        share, predicted[state] = predicted[state], 0.0
        if first_entry[state] == first_entry[state + 1]:
            ending += share
        for entry in range(first_entry[state], first_entry[state + 1]):
            branch = found.branch_of[seen.observation[entry]]
            place = np.uint64(found.stop[branch])
            offset = model.offset[model.branch_block[first_branch + branch]]
            found.position[place] = model.position[offset + state]
            found.weight[place] = share * seen.probability[entry]
            found.stop[branch] += found.weight[place] > 0
    return ending
