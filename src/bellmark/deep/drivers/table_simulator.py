"""An MDP as a simulator that JAX can compile."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP, pair_table
from bellmark.core.outcomes import Outcomes
from bellmark.core.simulator import Namespace, Random, Simulator
from bellmark.deep.backend.portable import Array, fori_loop
from bellmark.deep.networks.observations import MAX_ONE_HOT_SIZE
from bellmark.envs import spaces

_MAX_ONE_HOT_STATES = 1024  # Up to this many states, the observation includes a one-hot state.
_MAX_TABLE = 2**28


class Tables(NamedTuple):
    """An MDP as flat arrays. The initial distribution is one more row after the model's."""

    pair: Array  # [states, actions]: -1 where the action is not legal
    post_state: Array  # [pairs]: each pair's row, or None if it has its own
    first_outcome: Array  # [rows + 2]
    cdf: Array  # [outcomes]: cumulative probability within each row
    next_state: Array  # [outcomes]
    pair_reward: Array  # [pairs], or None
    outcome_reward: Array  # [outcomes], or None. A step pays both.
    features: Array  # [states, n]: the state labels as numbers, or None


class TableSimulator(Simulator):
    """An observation has the state's index, its label's numeric features, or both."""

    def __init__(self, tables: Tables, search_depth: int) -> None:
        self._tables, self._search_depth = tables, search_depth
        states, actions = tables.pair.shape
        parts: dict[str, spaces.Space[Any]] = {}
        if tables.features is None or states <= _MAX_ONE_HOT_STATES:
            parts["state"] = spaces.Discrete(states)
        if tables.features is not None:
            parts["numbers"] = spaces.Box(-np.inf, np.inf, tables.features.shape[1:])
        self.observation_space, self.action_space = spaces.Dict(parts), spaces.Discrete(actions)

    def reset(self, xp: Namespace, random: Random) -> Array:
        return self._tables.next_state[
            self._sample_outcome(xp, len(self._tables.first_outcome) - 2, random)
        ]

    def step(
        self, xp: Namespace, state: Array, action: Array, random: Random
    ) -> tuple[Array, Array, Array]:
        tables, pair = self._tables, self._tables.pair[state, action]
        row = pair if tables.post_state is None else tables.post_state[pair]
        outcome = self._sample_outcome(xp, row, random)
        next_state = tables.next_state[outcome]
        parts = (tables.pair_reward, pair), (tables.outcome_reward, outcome)
        reward = sum(rewards[index] for rewards, index in parts if rewards is not None)
        return next_state, reward, (tables.pair[next_state] < 0).all()

    def observe(self, xp: Namespace, state: Array) -> dict[str, Array]:
        features = self._tables.features
        return (
            {"state": state} if features is None else {"state": state, "numbers": features[state]}
        )

    def action_mask(self, xp: Namespace, state: Array) -> Array:
        return self._tables.pair[state] >= 0

    def _sample_outcome(self, xp: Namespace, row: Array, random: Random) -> Array:
        tables, uniform = self._tables, random.uniform()

        def bisect(_: Array, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bounds
            middle = (low + high) // 2
            is_later = (tables.cdf[middle] <= uniform) & (low < high)
            return xp.where(is_later, middle + 1, low), xp.where(is_later, high, middle)

        bounds = tables.first_outcome[row], tables.first_outcome[row + 1] - 1
        return fori_loop(xp, self._search_depth, bisect, bounds)[0]


def build_tables(
    mdp: MDP, starts: Array, start_edges: Array, features: Array
) -> tuple[Tables, int]:
    """Return a model's tables, and the number of bisection steps that its longest row needs."""
    rows, post_state, pair_reward, outcome_reward = Outcomes.of(mdp)
    shape = len(mdp.states), len(mdp.actions)
    if max(shape[0] * shape[1], len(rows.next_state)) > _MAX_TABLE:
        raise BellmarkError(
            f"The model has more than {_MAX_TABLE:,} transitions, or states times actions. "
            "Solve it, use a tabular learner, or write it as a Simulator."
        )
    if features is None and shape[0] > MAX_ONE_HOT_SIZE:
        raise BellmarkError(
            f"One-hot encoding allows at most {MAX_ONE_HOT_SIZE:,} states, but the model has "
            f"{shape[0]:,}. Label them with numbers or tuples of numbers, or use a tabular learner."
        )
    first = np.append(rows.first_outcome, len(rows.next_state) + len(starts)).astype(np.int32)
    widths, probabilities = (
        np.diff(first),
        np.append(rows.probability, np.diff(start_edges, prepend=0)),
    )
    sums = np.cumsum(probabilities)
    cdf = sums - np.repeat((sums - probabilities)[first[:-1]], widths)
    next_state = np.append(rows.next_state, starts).astype(np.int32)
    tables = Tables(
        pair=pair_table(mdp, np.int32),
        post_state=post_state.astype(np.int32) if len(post_state) else None,
        first_outcome=first,
        cdf=cdf.astype(np.float32),
        next_state=next_state,
        pair_reward=pair_reward.astype(np.float32) if len(pair_reward) else None,
        outcome_reward=outcome_reward.astype(np.float32) if len(outcome_reward) else None,
        features=features,
    )
    return tables, int(widths.max() - 1).bit_length()


def label_features(mdp: MDP, shifted: bool) -> Array:
    """Return the state labels as [states, n] floats, or None if float32 cannot represent them.

    If `shifted`, the minimum is subtracted from each float feature that is far from 0 relative to
    its range.
    """
    try:
        features = np.array(mdp.states.items)
    except ValueError:  # Tuples of different lengths.
        return None
    if features.dtype.kind not in "biuf":
        return None
    features = features.reshape(len(features), -1)
    with np.errstate(over="ignore", invalid="ignore"):
        if shifted and features.dtype.kind == "f":
            low = features.min(axis=0)
            features = features - np.where(np.abs(low) > np.ptp(features, axis=0), low, 0)
        narrow = features.astype(np.float32)
    is_exact = np.isfinite(narrow).all() and (
        features.dtype.kind == "f" or np.abs(narrow).max() < 2**24
    )
    return narrow if is_exact else None
