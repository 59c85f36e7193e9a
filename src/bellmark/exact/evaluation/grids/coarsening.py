"""The model on every second node, derived from the model on every node.

Interpolating onto the fine nodes and then onto the coarse ones is the same as interpolating onto
the coarse ones directly. So the user's function is not called again. The other nodes keep their
pairs, so that any policy still applies, but no outcome leads to them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import sparse

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.grid.nodes import GridStates
from bellmark.core.mdp import MDP, always_terminal
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.rows import Rows

# Halving the nodes adds three times the error where values are smooth, and about once at a
# kink. This lies between.
_CHANGE_PER_ERROR = 2.2


def interpolation_error(mdp: MDP, values: Floats, values_in: Callable[[MDP], Floats]) -> float:
    """Estimate the largest error in `values`, by Richardson's method, or return infinity.

    `values_in(model)` computes the same values in the coarser model.
    """
    assert mdp.grid is not None
    if min(len(axis.nodes) for axis in mdp.grid.axes) < 3:
        return math.inf

    def change(first: int) -> float:
        weights = interpolation_matrix(mdp, first)
        coarse = weights @ values_in(coarsened(mdp, weights))
        both = np.isfinite(values) & np.isfinite(coarse)
        return float(np.abs(values[both] - coarse[both]).max(initial=0.0))

    # A kink near a node is lost in one half of the nodes and kept in the other, so both are tried.
    try:
        return math.sqrt(change(0) * change(1)) / _CHANGE_PER_ERROR
    except BellmarkError:  # The coarser model has no defined total.
        return math.inf


def interpolation_matrix(mdp: MDP, first: int) -> sparse.csr_array:
    """Return each state's weights on the ends and every second node. A terminal state stays."""
    states = mdp.states
    assert isinstance(states, GridStates)
    along_axes = [_along(axis.nodes, first) for axis in states.grid.axes]
    within = reduce(sparse.kron, along_axes, sparse.eye_array(len(states.blocks))).tocoo()
    source, target = (states.numbers.ravel()[at] for at in within.coords)
    ends = always_terminal(mdp)
    weights = sparse.csr_array((within.data * ~ends[source], (source, target)), (len(ends),) * 2)
    weights += sparse.diags_array(ends.astype(float))
    weights.eliminate_zeros()
    return weights


def coarsened(mdp: MDP, weights: sparse.csr_array) -> MDP:
    """Return the model in which each next state is shared among others, with these weights."""
    if mdp.stages is not None:
        models = tuple(coarsened(model, weights) for model in mdp.stages.models)
        stages = replace(mdp.stages, models=models)
        return replace(models[0], stages=stages, final_reward=mdp.final_reward)
    if isinstance(mdp, PostDecisionMDP):
        shared = mdp.shared._replace(after=_redirected(mdp.shared.after, weights))
        return replace(mdp, shared=shared, after_reward=None)
    return replace(mdp, rows=_redirected(mdp.rows, weights), outcome_reward=None, reward_error=0.0)


def transition_matrix(rows: Rows, columns: int) -> sparse.csr_array:
    """Return a matrix with a row for each pair. It shares the outcomes' memory."""
    index = np.int32 if len(rows.next_state) < 2**31 else np.int64
    entries = rows.probability, rows.next_state.view(np.int32), rows.first_outcome.astype(index)
    return sparse.csr_array(entries, (len(rows.reward), columns))


def _redirected(rows: Rows, weights: sparse.csr_array) -> Rows:
    moved = transition_matrix(rows, weights.shape[0]) @ weights
    return Rows.of(rows.first_pair, moved.indptr, moved.indices, moved.data, rows.reward)


def _along(nodes: Floats, first: int) -> sparse.csr_array:
    everywhere = np.arange(len(nodes))
    first = first if len(nodes) > 3 else 0  # Otherwise no node would be dropped.
    kept = np.union1d(everywhere[first::2], [0, len(nodes) - 1])
    cell = np.minimum(kept.searchsorted(everywhere, "right"), len(kept) - 1)
    low, high = kept[cell - 1], kept[cell]
    fraction = (nodes - nodes[low]) / (nodes[high] - nodes[low])
    places = np.tile(everywhere, 2), np.append(low, high)
    return sparse.csr_array((np.append(1 - fraction, fraction), places))
