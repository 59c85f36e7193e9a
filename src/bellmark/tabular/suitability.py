"""Whether a table suits an environment: as its default, or as a trained one to start from."""

import math
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.envs import spaces
from bellmark.envs.enumeration import list_actions, space_size
from bellmark.envs.masks import action_mask
from bellmark.envs.opening import Environment
from bellmark.tabular.policy import legal_positions
from bellmark.tabular.states.growing_table import GrowingTable, LabelIndexer
from bellmark.tabular.states.spaces import coder_for
from bellmark.tabular.states.tiles import TileCoder, Tiles, has_bounds

# Up to these a table is the default.
_FEW_STATES = 1_000_000
_FEW_ACTIONS = 100
_FEW_DIMENSIONS = 2  # of real observations, which are covered with tiles
_TRIAL_STEPS = 400  # of random play, to see how much of their bounds real observations use
_MAX_CONFUSED = 0.25  # the fraction of pairs of different values that may share a cell


def suits_a_table(env: Environment) -> bool:
    """Tell whether a table is a better default for this environment than a network."""
    observations, actions = env.observation_space, env.action_space
    if _has_keys(actions):
        return False
    if not (isinstance(actions, spaces.Discrete) or space_size(actions) <= _FEW_ACTIONS):
        return False
    if isinstance(observations, spaces.Box) and observations.dtype.kind == "f":
        bounded = has_bounds(observations.low, observations.high)
        if bounded.size > _FEW_DIMENSIONS or not bounded.all():
            return False
        bounds = zip(observations.low.flat, observations.high.flat, strict=True)
        parts = zip(_sample_observations(env).T, bounds, strict=True)
        return all(_tiles_resolve(values, low, high) for values, (low, high) in parts)
    return isinstance(observations, spaces.Discrete) or space_size(observations) <= _FEW_STATES


def _has_keys(actions: spaces.Space[Any]) -> bool:
    """A table cannot list the actions of a Dict."""
    if isinstance(actions, spaces.Tuple):
        return any(map(_has_keys, actions))
    return isinstance(actions, spaces.Dict)


def _sample_observations(env: Environment) -> Floats:
    """Return the observations of a random policy, as [steps, dimensions]."""
    space, actions = env.observation_space, list_actions(env.action_space)
    coder, rng = coder_for(space, None), np.random.default_rng(0)
    observation, info = env.reset(seed=0)
    samples, done = [], False
    for _ in range(_TRIAL_STEPS):
        coder.cell(observation)  # This refuses a malformed observation.
        samples.append(np.array(observation, np.float64).ravel())
        mask = None if done else action_mask(env, info)
        legal = range(len(actions)) if mask is None else legal_positions(mask, actions)
        if done or not legal:
            (observation, info), done = env.reset(), False
        else:
            observation, _, terminated, truncated, info = env.step(actions[rng.choice(legal)])
            done = terminated or truncated
    return np.array(samples)


def _tiles_resolve(values: Floats, low: float, high: float) -> bool:
    """Tell whether one dimension's values vary, and the default tiles mostly tell them apart."""
    coder = TileCoder.of(Tiles(), low, high)
    cells = np.array([coder.cell(value) for value in values])
    differ = values[:, None] != values
    confused = differ & (cells[:, None] == cells)
    return bool(confused.sum() < _MAX_CONFUSED * differ.sum())


def check_observations(trained: GrowingTable, space: Any) -> None:
    """Refuse a table whose tiles or states are not those of an observation space."""
    if isinstance(indexer := trained.indexer, TileCoder):
        fits = isinstance(space, spaces.Box) and math.prod(space.shape) == len(indexer.grid.spans)
    else:
        assert isinstance(indexer, LabelIndexer)
        fits = all(_may_hold(space, cell) for cell, _ in indexer.slots)
    if not fits:
        raise BellmarkError(
            f"The initial policy's observations are not those of the problem, which are {space}. "
            "Wrap the environment so that they match."
        )


def _may_hold(space: Any, cell: Any) -> bool:
    if isinstance(space, spaces.Discrete):
        return space.contains(cell)
    return isinstance(cell, tuple | str) and not (
        isinstance(space, spaces.Box) and space.dtype.kind == "f"
    )
