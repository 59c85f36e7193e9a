"""Finite-state controllers, whose values are the alpha vectors of the lower bound."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import LinearOperator, bicgstab

from bellmark.core.arrays import Floats, Integers, offsets, spans
from bellmark.jit.decorators import inlined, lean, subroutine
from bellmark.pomdp.beliefs import BlockModel, Successors, branches

_RELATIVE_ERROR = 1e-14  # about the least that a solve can reach
_LEAST_STEPS = 10  # of a solve, even if time is up


class Controller(NamedTuple):
    """Nodes that each take an action in a block, and go to another node on each observation.

    A node's alpha vector is at most its true value in each state of its block, but for rounding.
    The arrays may have room for more nodes.
    """

    block: Integers  # [nodes]
    action: Integers  # [nodes]
    first_value: Integers  # [nodes + 1]
    first_edge: Integers  # [nodes + 1]
    values: Floats
    edges: Integers  # the next node, for each branch of the node's action


def new_controller(model: BlockModel, block: Integers, action: Integers) -> Controller:
    """Lay out nodes, with values of 0 and edges that are still to be filled."""
    first_value = offsets(np.diff(model.first_slot)[block])
    first_edge = offsets(np.diff(model.first_branch)[block * model.offered.shape[1] + action])
    edges = np.empty(first_edge[-1], np.int64)
    return Controller(block, action, first_value, first_edge, np.zeros(first_value[-1]), edges)


def blind_controller(model: BlockModel) -> Controller:
    """Return the policies that repeat one action, and take another only where it is not offered."""
    block, action = (np.ascontiguousarray(each) for each in np.nonzero(model.offered))
    controller = new_controller(model, block, action)
    node = np.cumsum(model.offered).reshape(model.offered.shape) - 1
    node = np.where(model.offered, node, node[np.arange(len(node)), model.offered.argmax(1), None])
    repeated = np.repeat(action, np.diff(controller.first_edge))
    controller.edges[:] = node[model.branch_block[: len(repeated)], repeated]
    return controller


def memoryless_controller(model: BlockModel, action: Integers) -> Controller:
    """Return the policy that takes one action in each block."""
    block = np.arange(len(action))
    controller = new_controller(model, block, action)
    first = model.first_branch[block * model.offered.shape[1] + action]
    controller.edges[:] = model.branch_block[spans(first, np.diff(controller.first_edge))]
    return controller


def reachable(controller: Controller, count: int, roots: Integers) -> Integers:
    """Return, in order, those of the first `count` nodes that the roots lead to."""
    edges = np.r_[controller.edges[: controller.first_edge[count]], roots]
    first = np.r_[controller.first_edge[: count + 1], len(edges)]
    graph = csr_array((np.ones(len(edges)), edges, first), (count + 1, count + 1))
    found = csgraph.breadth_first_order(graph, count, return_predecessors=False)
    return np.sort(found[1:]).astype(np.int64)


def copy_nodes(model: BlockModel, controller: Controller, nodes: Integers) -> Controller:
    """Return a copy of some nodes, whose edges still number the nodes of the original."""
    part = new_controller(model, controller.block[nodes], controller.action[nodes])
    edges = spans(controller.first_edge[nodes], np.diff(part.first_edge))
    values = spans(controller.first_value[nodes], np.diff(part.first_value))
    return part._replace(edges=controller.edges[edges], values=controller.values[values])


def subset(model: BlockModel, controller: Controller, nodes: Integers) -> Controller:
    """Return a controller of only these nodes, which are in order and lead to no others."""
    part = copy_nodes(model, controller, nodes)
    return part._replace(edges=np.searchsorted(nodes, part.edges))


def with_room(controller: Controller, nodes: int, values: int, edges: int) -> Controller:
    """Return a copy with room for at least this much more, and to triple in size."""
    room = 3 * (len(controller.block) + nodes)
    larger = Controller(
        block=np.empty(room, np.int64),
        action=np.empty(room, np.int64),
        first_value=np.zeros(room + 1, np.int64),
        first_edge=np.zeros(room + 1, np.int64),
        values=np.empty(3 * (len(controller.values) + values)),
        edges=np.empty(3 * (len(controller.edges) + edges), np.int64),
    )
    write_nodes(larger, 0, controller)
    return larger


def write_nodes(controller: Controller, first: int, added: Controller) -> int:
    """Write another controller's nodes after the first of these, and return the new count."""
    stop = first + len(added.block)
    value, edge = controller.first_value[first], controller.first_edge[first]
    controller.block[first:stop], controller.action[first:stop] = added.block, added.action
    controller.first_value[first : stop + 1] = added.first_value + value
    controller.first_edge[first : stop + 1] = added.first_edge + edge
    controller.values[value : value + len(added.values)] = added.values
    controller.edges[edge : edge + len(added.edges)] = added.edges + first
    return stop


def evaluate(
    model: BlockModel,
    controller: Controller,
    work: Successors,
    weight: float,
    error: float,
    is_late: Callable[[], bool],
) -> None:
    """Solve for the nodes' values, aiming at this error, then lower them until they are proved.

    `weight` is the total weight of an episode's rewards.
    """

    def sweep(values: Floats, reward_share: float) -> Floats:
        values = values.copy()
        _sweep(model, controller._replace(values=values), reward_share, work, values)
        return values

    def swept(values: Floats) -> tuple[Floats, float]:
        """Return the values after a sweep, and the largest change beyond rounding."""
        after = sweep(values, 1.0)
        return after, abs(after - values).max() - _RELATIVE_ERROR * abs(values).max()

    # Gauss-Seidel sweeps precondition the system, and solve it at once if there is a horizon.
    size, enough = len(controller.values), error / weight
    system = LinearOperator((size, size), lambda values: values - sweep(values, 0.0), dtype=float)
    rewards, (values, change) = sweep(np.zeros(size), 1.0), swept(controller.values)
    for _ in range(2):
        with np.errstate(all="ignore"):
            solved, its_change = swept(_solve(system, rewards, values, enough, is_late))
        if its_change < change:
            values, change = solved, its_change
        # BiCGSTAB can break down, above all on certain moves. Sweeps cannot, and let it restart.
        for _ in range(_LEAST_STEPS):
            if change > enough:
                values, change = swept(values)
        if change <= enough or is_late():
            break
    controller.values[:] = values
    controller.values[:] -= largest_excess(model, controller, work) * weight


def _solve(
    system: LinearOperator, right: Floats, guess: Floats, error: float, is_late: Callable[[], bool]
) -> Floats:
    """Return BiCGSTAB's last estimate, which may be far off."""
    found, steps = guess.copy(), itertools.count(1)

    def note(estimate: Floats) -> None:
        found[:] = estimate
        if next(steps) >= _LEAST_STEPS and is_late():
            raise TimeoutError

    with suppress(TimeoutError):
        found[:], _ = bicgstab(
            system, right, guess, rtol=_RELATIVE_ERROR, atol=error, maxiter=100, callback=note
        )
    return found


def largest_excess(model: BlockModel, controller: Controller, work: Successors) -> float:
    """Return the most by which a value exceeds its own backup, or 0."""
    backed_up = np.empty(len(controller.values))
    _sweep(model, controller, 1.0, work, backed_up)
    return float(np.subtract(controller.values, backed_up, out=backed_up).max(initial=0.0))


@lean
def _sweep(
    model: BlockModel, controller: Controller, reward_share: float, work: Successors, out: Floats
) -> None:
    for node in range(len(controller.block) - 1, -1, -1):
        back_up_node(model, controller, node, reward_share, work, out)


@subroutine
def back_up_node(
    model: BlockModel,
    controller: Controller,
    node: int,
    reward_share: float,
    work: Successors,
    out: Floats,
) -> None:
    """Compute a node's alpha vector from those that follow it, into its place in `out`."""
    rows, block, action = model.rows, controller.block[node], controller.action[node]
    first_slot, stop_slot = model.first_slot[block], model.first_slot[block + 1]
    states, rewards = model.slot_state[first_slot:stop_slot], model.reward[action, first_slot:]
    first_branch, count = branches(model, block, action)
    for branch in range(count):
        following = controller.edges[controller.first_edge[node] + branch]
        work.branch_of[model.branch_observation[first_branch + branch]] = branch
        work.first[branch] = controller.first_value[following]
        work.stop[branch] = model.offset[controller.block[following]]

    # Each next state's value is found once, and all before any of the node's own is replaced.
    arrival, reached = work.predicted, 0
    for index in range(len(states) if count else 0):
        pair = model.pair[states[index], action]
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            state = rows.next_state[outcome]
            if arrival[state] == 0:
                arrival[state], work.reached[reached] = 1.0, state
                reached += 1
    for index in range(reached):
        state = work.reached[index]
        arrival[state] = _value_on_arrival(model, controller.values, action, state, work)

    out = out[controller.first_value[node] :]
    for index in range(len(states)):
        pair, total = model.pair[states[index], action], 0.0
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            total += rows.probability[outcome] * arrival[rows.next_state[outcome]]
        out[index] = reward_share * rewards[index] + model.discount * total
    for index in range(reached):
        arrival[work.reached[index]] = 0.0


@inlined
def _value_on_arrival(
    model: BlockModel, values: Floats, action: int, state: int, work: Successors
) -> float:
    seen, row, total = model.seen, action * len(model.pair) + state, 0.0
    for entry in range(seen.first[row], seen.first[row + 1]):
        branch = work.branch_of[seen.observation[entry]]
        position = model.position[np.uint64(work.stop[branch] + state)]
        total += seen.probability[entry] * values[np.uint64(work.first[branch] + position)]
    return total
