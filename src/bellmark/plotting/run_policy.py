"""Choosing and drawing the figure of a run's policy."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bellmark.core.arrays import Floats
from bellmark.core.policy import Policy
from bellmark.core.results.run import Run
from bellmark.envs.spaces import Box
from bellmark.plotting.charts.policy_slice import draw_policy_slice
from bellmark.plotting.mdp.slices import At
from bellmark.plotting.plot import plot_states
from bellmark.tabular.policy import GreedyPolicy
from bellmark.tabular.states.tiles import TileCoder, has_bounds

_DEVIATIONS = 2.5
_MAX_DIMENSIONS = 400


def plot_run_policy(run: Run, at: At | None = None) -> Figure | None:
    """Draw the policy over a model's states or a slice of the observations, if either applies."""
    if run.problem is not None or at:
        return plot_states(run, at)
    policy = run.policy
    if isinstance(policy, GreedyPolicy) and isinstance(policy.growing_table.indexer, TileCoder):
        return draw_policy_slice(policy.batch, *_tile_ranges(policy.growing_table.indexer))
    if not (isinstance(policy, Policy) and policy.is_network):
        return None  # Checked first, so that other runs import nothing of deep learning.
    from bellmark.deep.policy import NetworkPolicy

    # The plot needs an action that is one array, and that depends on the observation alone.
    if not isinstance(policy, NetworkPolicy) or policy.actions.space.shape is None:
        return None
    space = policy.encoder.space
    if policy.has_memory or policy.needs_mask:
        return None
    if not isinstance(space, Box) or np.prod(space.shape) > _MAX_DIMENSIONS:
        return None

    def act(points: Floats) -> Any:
        return policy.batch(points.reshape(-1, *space.shape))

    return draw_policy_slice(act, *_observed_ranges(space, policy.parts()[1].normaliser))


def _tile_ranges(indexer: TileCoder) -> tuple[Floats, Floats]:
    (low, scale), cells = indexer.grid.spans.T, indexer.grid.counts[:, 0]
    is_bounded = scale > 0
    high = low + cells / np.where(is_bounded, scale, 1)
    return np.where(is_bounded, low, -_DEVIATIONS), np.where(is_bounded, high, _DEVIATIONS)


def _observed_ranges(space: Box, moments: Any) -> tuple[Floats, Floats]:
    """Return the typical range of the observations, from the network's input statistics."""
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    if moments is None:
        is_bounded = has_bounds(low, high)
        middle = np.clip(0, low, high)
        radius = np.where(is_bounded, np.inf, _DEVIATIONS)
    else:
        middle, radius = moments.mean, _DEVIATIONS * moments.std
    return np.maximum(middle - radius, low), np.minimum(middle + radius, high)
