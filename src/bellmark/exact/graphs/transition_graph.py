"""The directed graph of a model's possible transitions: reachability and shortest paths."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.graphs.components import strong_components
from bellmark.exact.graphs.dijkstra import distances_from
from bellmark.jit.decorators import lean

UNREACHED = np.inf


class Predecessors(NamedTuple):
    """The reversed graph: for each state, the pairs of other states that can lead to it."""

    first: Indices  # [states + 1]
    pair: Indices
    owner: Indices  # [pairs]: the state of each pair


class Graph:
    """Graph searches on a model. Each takes `allowed`, a mask of the pairs that may be used."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.state_count = rows.state_count

    @cached_property
    def owner(self) -> Indices:
        """The state of each pair."""
        states = np.arange(self.state_count, dtype=np.uint32)
        return np.repeat(states, np.diff(self.rows.first_pair))

    @cached_property
    def predecessors(self) -> Predecessors:
        first = np.zeros(self.state_count + 2, np.uint32)
        pair = np.empty(len(self.rows.next_state), np.uint32)
        _reverse_edges(self.rows, first, pair)
        return Predecessors(first[:-1], pair, self.owner)

    @property
    def terminal(self) -> Bools:
        terminal: Bools = self.rows.first_pair[1:] == self.rows.first_pair[:-1]
        return terminal

    @property
    def is_dense(self) -> bool:
        return len(self.rows.next_state) > 64 * self.state_count

    def every_pair(self) -> Bools:
        return np.ones(len(self.rows.reward), np.bool_)

    def pairs_in(self, states: Bools) -> Bools:
        """Mark the pairs of these states."""
        return np.repeat(states, np.diff(self.rows.first_pair))

    def pairs_into(self, states: Bools) -> Bools:
        """Mark the pairs that may lead to one of these states."""
        return np.logical_or.reduceat(states[self.rows.next_state], self.rows.first_outcome[:-1])

    def first_pairs(self, allowed: Bools) -> Indices:
        """Return each state's first allowed pair, or NO_PAIR."""
        pairs = np.full(self.state_count, NO_PAIR)
        _find_first(self.rows.first_pair, allowed, pairs)
        return pairs

    def pair_mask(self, pairs: Indices) -> Bools:
        """Mark the pairs that a policy takes."""
        mask = ~self.every_pair()
        mask[pairs[pairs != NO_PAIR]] = True
        return mask

    def states_with(self, pairs: Bools) -> Bools:
        """Mark the states that have one of these pairs."""
        states: Bools = self.first_pairs(pairs) != NO_PAIR
        return states

    def matrix(self, allowed: Bools, costs: Floats | None = None) -> Any:
        """Return the graph as a SciPy matrix. Duplicate edges are merged.

        An edge's length is its pair's cost (1 by default) divided by its probability.
        """
        from scipy import sparse

        room = len(self.rows.next_state)  # Only the part that is written takes up memory.
        index = np.int32 if room < 2**31 else np.int64
        first, target = np.zeros(self.state_count + 1, index), np.empty(room, index)
        length, place = np.empty(room), np.full(self.state_count, -1, index)
        costs = np.empty(0) if costs is None else costs
        _list_edges(self.rows, allowed, costs, first, target, length, place)
        matrix = sparse.csr_array((self.state_count, self.state_count))
        # The constructor would check and copy what is already in order.
        matrix.indptr, matrix.indices, matrix.data = first, target[: first[-1]], length[: first[-1]]
        return matrix

    def scc_labels(self, allowed: Bools) -> Indices:
        """Label each state with its strongly connected component."""
        if allowed.all():
            return strong_components(self.rows).labels
        if self.is_dense:  # Then a few of the pairs often connect everything.
            few = np.zeros_like(allowed)
            few[::4] = allowed[::4]
            if not (labels := label_sccs(self.matrix(few))).any():
                return labels
        return label_sccs(self.matrix(allowed))

    def steps_to(self, targets: Bools, allowed: Bools) -> Floats:
        """Return the fewest steps in which each state may reach a target, or UNREACHED."""
        steps = np.where(targets, 0.0, UNREACHED)
        _backward_bfs(self.predecessors, allowed, steps, np.empty(self.state_count, np.uint32))
        return steps

    def backward_order(self, targets: Bools) -> Indices:
        """Return the states in breadth-first order back from the targets, and then the rest."""
        steps, order = np.where(targets, 0.0, UNREACHED), np.empty(self.state_count, np.uint32)
        count = _backward_bfs(self.predecessors, self.every_pair(), steps, order)
        order[count:] = np.flatnonzero(steps == UNREACHED)
        return order

    def can_reach(self, targets: Bools, allowed: Bools) -> Bools:
        """Mark the states that can reach a target with positive probability."""
        return self.steps_to(targets, allowed) < UNREACHED

    def descent_policy(self, distances: Floats, allowed: Bools) -> Indices:
        """Among the pairs that can reduce the distance, choose the least expected distance."""
        pairs = np.full(self.state_count, NO_PAIR)
        _choose_descent(self.rows, allowed, np.minimum(distances, np.finfo(float).max), pairs)
        pairs[distances == UNREACHED] = NO_PAIR
        return pairs

    def trapped_states(self, pairs: Indices, targets: Bools) -> Bools:
        """Mark the non-terminal states from which a policy can never reach a target."""
        chain = Graph(policy_rows(self.rows, pairs))
        trapped: Bools = ~chain.can_reach(targets, chain.every_pair()) & (pairs != NO_PAIR)
        return trapped

    def redirect(self, pairs: Indices, targets: Bools, allowed: Bools) -> Indices:
        """Return the policy, changed to lead towards a target wherever it could never reach one."""
        trapped = self.trapped_states(pairs, targets)
        if not trapped.any():
            return pairs
        arrived = targets | (~trapped & (pairs != NO_PAIR))
        return np.where(
            trapped, self.descent_policy(self.steps_to(arrived, allowed), allowed), pairs
        )


def label_sccs(matrix: Any) -> Indices:
    """Label the strongly connected components of a CSR matrix, downstream first."""
    count = matrix.shape[0]
    rows = Rows.of(
        np.arange(count + 1), matrix.indptr, matrix.indices, matrix.data, np.empty(count)
    )
    return strong_components(rows).labels


def distances_to(matrix: Any, targets: Bools) -> Floats:
    """Return the length of the shortest path in a `Graph.matrix` from each state to a target."""
    if not targets.any():
        return np.full(len(targets), UNREACHED)
    return distances_from(matrix.T.tocsr(), targets)


def policy_rows(rows: Rows, pairs: Indices) -> Rows:
    """Return the model restricted to a policy's pairs."""
    acting = pairs != NO_PAIR
    chosen = pairs[acting]
    first_pair = np.zeros(len(pairs) + 1, np.uint32)
    np.cumsum(acting, out=first_pair[1:])
    first_outcome = np.zeros(len(chosen) + 1, np.uint32)
    np.cumsum(rows.first_outcome[chosen + 1] - rows.first_outcome[chosen], out=first_outcome[1:])
    next_state, probability = np.empty(first_outcome[-1], np.uint32), np.empty(first_outcome[-1])
    _copy_outcomes(rows, chosen, next_state, probability)
    return Rows.of(first_pair, first_outcome, next_state, probability, rows.reward[chosen])


@lean
def _copy_outcomes(rows: Rows, chosen: Indices, next_state: Indices, probability: Floats) -> None:
    written = 0
    for pair in chosen:
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            next_state[written] = rows.next_state[outcome]
            probability[written] = rows.probability[outcome]
            written += 1


@lean
def _reverse_edges(rows: Rows, first: Indices, entering: Indices) -> None:
    """Counting-sort the pairs by next state. Counts start one place on, and filling shifts them."""
    state_count = len(rows.first_pair) - 1
    for state in range(state_count):
        begin = rows.first_outcome[rows.first_pair[state]]
        for outcome in range(begin, rows.first_outcome[rows.first_pair[state + 1]]):
            if rows.next_state[outcome] != state:
                first[rows.next_state[outcome] + 2] += 1
    for state in range(state_count):
        first[state + 2] += first[state + 1]
    for state in range(state_count):
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                target = rows.next_state[outcome]
                if target != state:
                    entering[first[target + 1]] = pair
                    first[target + 1] += 1


@lean
def _find_first(first_pair: Indices, allowed: Bools, pairs: Indices) -> None:
    for state in range(len(pairs)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if allowed[pair]:
                pairs[state] = pair
                break


@lean
def _list_edges(
    rows: Rows, allowed: Bools, costs: Floats, first: Any, target: Any, length: Floats, place: Any
) -> None:
    """Keep the shortest edge to each other state. `place` is where each last appeared, or -1."""
    count = 0
    for state in range(len(place)):
        own = count
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            if not allowed[pair]:
                continue
            cost = costs[pair] if len(costs) else 1.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                successor = rows.next_state[outcome]
                edge = cost / max(rows.probability[outcome], 1e-30)
                if place[successor] >= own:
                    length[place[successor]] = min(length[place[successor]], edge)
                elif successor != state:
                    place[successor] = count
                    target[count] = successor
                    length[count] = edge
                    count += 1
        first[state + 1] = count


@lean
def _backward_bfs(predecessors: Predecessors, allowed: Bools, steps: Floats, queue: Indices) -> int:
    done = count = 0
    for state in range(len(steps)):
        if steps[state] == 0:
            queue[count] = state
            count += 1
    while done < count < len(steps):
        state = queue[done]
        done += 1
        for edge in range(predecessors.first[state], predecessors.first[state + 1]):
            pair = predecessors.pair[edge]
            source = predecessors.owner[pair]
            if steps[source] == UNREACHED and allowed[pair]:
                steps[source] = steps[state] + 1
                queue[count] = source
                count += 1
    return count


@lean
def _choose_descent(rows: Rows, allowed: Bools, distances: Floats, pairs: Indices) -> None:
    for state in range(len(pairs)):
        here = distances[state]
        best = np.inf
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            if not allowed[pair]:
                continue
            nearest, mean = here, 0.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                there = distances[rows.next_state[outcome]]
                nearest = min(nearest, there)
                mean += rows.probability[outcome] * (there - here) / 2
            if nearest < here and mean < best:
                best = mean
                pairs[state] = pair
