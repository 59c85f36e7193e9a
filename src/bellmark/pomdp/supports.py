"""Finding the sets of states that a belief can cover.

Where part of the state is seen exactly, as a robot may know its own cell, every belief lies within
one small set of states, called a block here. The solver's vectors then cover only their block.
This is the gain of mixed observability (Ong and others, 2010), found from the model itself.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bellmark.core.arrays import Bools, Integers
from bellmark.core.errors import ModelError
from bellmark.core.pomdp import POMDP, ObservationRows
from bellmark.core.rows import Rows
from bellmark.jit.decorators import inlined, lean

MAX_SUPPORTS = 20_000


class Supports(NamedTuple):
    """The blocks, of which the first is the start's, and how a step leads from one to another."""

    members: sparse.csr_array  # [blocks, states], with sorted indices
    offered: Bools  # [blocks, actions]
    following: sparse.csr_array  # [blocks * actions, observations]: the next block, never 0
    overlap: bool  # Whether blocks other than the first may share states.


def find_supports(pomdp: POMDP) -> Supports:
    """Partition the states if each part offers the same actions, or else list every support."""
    mdp, legal = pomdp.mdp, pomdp.pair_table >= 0
    assert mdp.start is not None
    start = np.flatnonzero((mdp.start > 0) & ~mdp.is_terminal)
    steps = _Steps(pomdp)
    parts = _partition(pomdp, start, np.asarray(legal[start].all(axis=0)))
    reached = np.flatnonzero(parts >= 0)
    if (legal[reached] != legal[parts[reached]]).any():
        return _list_supports(steps, start)
    block = np.full(len(parts), -1)
    block[reached] = np.unique(parts[reached], return_inverse=True)[1] + 1
    members = _sets(np.r_[0 * start, block[reached]], np.r_[start, reached], len(parts))
    offered = steps.offered(members)
    branches, arrivals = steps.branches(members, offered)
    following = block[arrivals.indices[arrivals.indptr[:-1]]]
    return Supports(members, offered, steps.table(branches, following, offered.size), False)


class _Steps:
    """Steps between sets of states, without regard to how likely they are."""

    def __init__(self, pomdp: POMDP) -> None:
        self.pomdp, self.pair = pomdp, pomdp.pair_table
        rows, seen = pomdp.mdp.rows, pomdp.observation_rows
        self.states, self.actions = self.pair.shape
        self.observations = len(pomdp.observations)
        self._moves = _pattern(rows.first_outcome, rows.next_state, self.states)
        self._seen = _pattern(seen.first, seen.observation, self.observations)

    def offered(self, members: sparse.csr_array) -> Bools:
        """Mark the actions that every state of a set offers, and refuse a set with none."""
        offered: Bools = members @ (self.pair < 0) == 0
        for block in np.flatnonzero(~offered.any(axis=1) & (np.diff(members.indptr) > 0))[:1]:
            states = [self.pomdp.mdp.states[state] for state in members[[block]].indices]
            raise ModelError(
                f"A belief can allow all of the states {', '.join(map(repr, states[:6]))}"
                f"{', ...' * (len(states) > 6)}, and no action is legal in all of them. Offer one "
                "action in all of them, or add observations that tell them apart."
            )
        return offered

    def branches(
        self, members: sparse.csr_array, offered: Bools
    ) -> tuple[Integers, sparse.csr_array]:
        """Number each possible (set, action, observation), and give the states it can lead to."""
        block, state = members.tocoo().coords
        slot, action = np.nonzero(offered[block])
        choice = block[slot].astype(np.int64) * self.actions + action
        taken = _sets(choice, self.pair[state[slot], action], self._moves.shape[0])
        choice, state = (taken @ self._moves).tocoo().coords
        choice = choice.astype(np.int64)
        entry, observation = self._seen[choice % self.actions * self.states + state].tocoo().coords
        keys = choice[entry] * self.observations + observation
        branches, branch = np.unique(keys, return_inverse=True)
        return branches, _sets(branch, state[entry], self.states)[: len(branches)]

    def table(self, branches: Integers, following: Integers, choices: int) -> sparse.csr_array:
        places = np.divmod(branches, self.observations)
        return sparse.csr_array((following, places), (choices, self.observations))


def _pattern(first: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    arrays = np.ones(len(columns), bool), columns.astype(np.int64), first.astype(np.int64)
    return sparse.csr_array(arrays, (len(first) - 1, width))


def _sets(owner: Integers, member: Integers, width: int) -> sparse.csr_array:
    shape = (int(owner.max(initial=0)) + 1, width)
    return sparse.csr_array((np.ones(len(owner), bool), (owner, member)), shape)


def _list_supports(steps: _Steps, start: Integers) -> Supports:
    """Find every support that a belief can have, breadth first."""
    frontier = _sets(0 * start, start, steps.states)
    numbers: dict[bytes, int] = {}
    members, offered, following = [], [], []
    while frontier.shape[0]:
        members.append(frontier)
        offered.append(steps.offered(frontier))
        branches, arrivals = steps.branches(frontier, offered[-1])
        known = len(numbers)
        supports = np.split(arrivals.indices.astype(np.int64), arrivals.indptr[1:])[:-1]
        blocks = np.array(
            [numbers.setdefault(each.tobytes(), len(numbers) + 1) for each in supports], np.int64
        )
        if len(numbers) > MAX_SUPPORTS:
            raise ModelError(
                "States that look alike offer different actions, so each set of states that a "
                f"belief can allow is solved apart, and there are over {MAX_SUPPORTS:,} of them. "
                "Offer every action in every state, with a penalty where it is not wanted."
            )
        following.append(steps.table(branches, blocks, offered[-1].size))
        found, first = np.unique(blocks, return_index=True)
        frontier = arrivals[first[found > known]]
    return Supports(
        sparse.vstack(members, "csr"), np.vstack(offered), sparse.vstack(following, "csr"), True
    )


class _Parts(NamedTuple):
    """A union-find structure, with a queue of the parts that have grown since their last step.

    After a step, a part lists only its root and the first state to give each action and
    observation. The others' successors are already joined to theirs. A part that grows by a few
    states at a time, as along a corridor, would otherwise take quadratic time.
    """

    parent: Integers  # -1 until a state is reached
    following: Integers  # a circular list of the states from which each part's next step is taken
    waiting: Bools
    queue: Integers  # circular
    ends: Integers  # of the queue


def _partition(pomdp: POMDP, start: Integers, offered: Bools) -> Integers:
    """Return each state's representative in the finest partition that no later belief spans."""
    pair, count = pomdp.pair_table, len(pomdp.states)
    parts = _Parts(
        parent=np.full(count, -1),
        following=np.arange(count),
        waiting=np.zeros(count, bool),
        queue=np.empty(count + 1, np.int64),
        ends=np.zeros(2, np.int64),
    )
    members = np.empty(count, np.int64)
    members[: len(start)] = start
    marks = np.full(count, -1), np.full((len(pomdp.observations), 2), -1)
    rows, seen = pomdp.mdp.rows, pomdp.observation_rows
    _join_until_closed(rows, seen, pair, offered, members, len(start), parts, *marks)
    return parts.parent


@lean
def _join_until_closed(
    rows: Rows,
    seen: ObservationRows,
    pair: Integers,
    offered_at_start: Bools,
    members: Integers,
    size: int,
    parts: _Parts,
    visited: Integers,
    first_with: Integers,
) -> None:
    """Join the states that one part, action and observation can lead to, until nothing changes."""
    states, actions = pair.shape
    step = 0
    while True:
        for action in range(actions):
            step += 1
            if step <= actions and not offered_at_start[action]:
                continue
            for member in range(size):
                taken = pair[members[member], action]
                if taken < 0:
                    continue
                for outcome in range(rows.first_outcome[taken], rows.first_outcome[taken + 1]):
                    state = int(rows.next_state[outcome])
                    if visited[state] == step:
                        continue
                    visited[state] = step
                    row = action * states + state
                    for entry in range(seen.first[row], seen.first[row + 1]):
                        observation = seen.observation[entry]
                        if first_with[observation, 0] != step:
                            first_with[observation, 0], first_with[observation, 1] = step, state
                            _relist(parts, members[member])
                        _join(parts, first_with[observation, 1], state)
        if parts.ends[0] == parts.ends[1]:
            break
        state = root = parts.queue[parts.ends[0] % len(parts.queue)]
        parts.ends[0] += 1
        parts.waiting[root] = False
        size = 0
        while parts.parent[root] == root and (size == 0 or state != root):
            members[size], state = state, parts.following[state]
            parts.following[members[size]] = members[size]
            size += 1
    for state in range(states):
        if parts.parent[state] >= 0:
            parts.parent[state] = _root(parts, state)


@inlined
def _root(parts: _Parts, state: int) -> int:
    while parts.parent[state] != state:
        parts.parent[state] = parts.parent[parts.parent[state]]
        state = parts.parent[state]
    return state


@inlined
def _splice(following: Integers, one: int, other: int) -> None:
    following[one], following[other] = following[other], following[one]


@inlined
def _relist(parts: _Parts, state: int) -> None:
    if parts.following[state] == state and parts.parent[state] >= 0:
        _splice(parts.following, _root(parts, state), state)


@inlined
def _join(parts: _Parts, known: int, state: int) -> None:
    is_new = parts.parent[state] < 0
    if is_new:
        parts.parent[state] = state
    root, other = _root(parts, known), _root(parts, state)
    if root != other:
        parts.parent[other] = root
        _splice(parts.following, root, other)
    if (is_new or root != other) and not parts.waiting[root]:
        parts.waiting[root] = True
        parts.queue[parts.ends[1] % len(parts.queue)] = root
        parts.ends[1] += 1
