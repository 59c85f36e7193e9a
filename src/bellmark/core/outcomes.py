"""The outcomes of a model's pairs, for code that samples or reads them in either of its forms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices, frozen
from bellmark.core.mdp import MDP
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.rows import Rows, draw_outcome, outcomes_of
from bellmark.jit.decorators import inlined

_NO_INDICES, _NO_REWARDS = frozen(np.empty(0, np.uint32)), frozen(np.empty(0))


class Outcomes(NamedTuple):
    """The stored rows of a model, and how its pairs and rewards relate to them.

    A step pays its pair's reward plus its outcome's. Either array is empty if it adds nothing.
    """

    stored: Rows  # of the pairs, or of the post-decision states
    post_state: Indices  # [pairs]: each pair's row of `stored`. Empty if it has its own.
    pair_reward: Floats  # [pairs]
    outcome_reward: Floats  # [outcomes]

    @classmethod
    def of(cls, mdp: MDP) -> "Outcomes":
        if isinstance(mdp, PostDecisionMDP):
            stored = mdp.shared.after, mdp.shared.post_state
            if mdp.after_reward is None:
                return cls(*stored, mdp.pair_reward, _NO_REWARDS)
            return cls(*stored, frozen(mdp.decision_reward), frozen(mdp.after_reward))
        if mdp.outcome_reward is None:
            return cls(mdp.rows, _NO_INDICES, mdp.rows.reward, _NO_REWARDS)
        return cls(mdp.rows, _NO_INDICES, _NO_REWARDS, frozen(mdp.outcome_reward))

    def rows_of(self, pairs: Any) -> Any:
        """Return the row of `stored` that belongs to a pair, or to each of several."""
        return self.post_state[pairs] if len(self.post_state) else pairs

    def rewards_of(self, pairs: Any, outcomes: Any) -> Any:
        """Return the reward of a step with this pair and outcome, or of each of several."""
        if not len(self.outcome_reward):
            return self.pair_reward[pairs]
        drawn = self.outcome_reward[outcomes]
        return self.pair_reward[pairs] + drawn if len(self.pair_reward) else drawn


def concatenated(models: Sequence[MDP]) -> tuple[Indices, Rows, Indices]:
    """Join the states of several models of one form, without renumbering the next states.

    Return each state's first pair, and `stored` and `post_state` of `Outcomes`.
    """
    tables = [Outcomes.of(model) for model in models]
    if len(models) == 1:
        return models[0].first_pair, tables[0].stored, tables[0].post_state
    first_row, first_outcome, *columns = zip(*(table.stored for table in tables), strict=True)
    stored = Rows.of(_joined(first_row), _joined(first_outcome), *map(np.concatenate, columns))
    before = np.cumsum([0, *(len(table.stored.reward) for table in tables[:-1])], dtype=np.uint32)
    post_state = np.concatenate([it.post_state + n for it, n in zip(tables, before, strict=True)])
    first_pair = _joined([model.first_pair for model in models])
    assert len(post_state) in (0, first_pair[-1])
    return first_pair, stored, frozen(post_state)


def _joined(offsets: Sequence[Indices]) -> Indices:
    return frozen(np.concatenate([[0], *map(np.diff, offsets)]).cumsum().astype(np.uint32))


def expectations(mdp: MDP, values: Floats, pairs: slice = slice(None)) -> Floats:
    """Return the mean of `values` over the next states of each pair in a range, by default all."""
    first, stop, _ = pairs.indices(len(mdp.pair_action))
    if isinstance(mdp, PostDecisionMDP):
        after, post_state = mdp.shared.after, mdp.shared.post_state[pairs]
        used = np.flatnonzero(np.bincount(post_state))
        means = np.empty(len(after.reward))
        means[used] = _row_means(after, values, *outcomes_of(after, used))
        return means[post_state]
    edges = mdp.rows.first_outcome[first : stop + 1]
    return _row_means(mdp.rows, values, edges - edges[0], slice(edges[0], edges[-1]))


def _row_means(rows: Rows, values: Floats, edges: Any, outcomes: Any) -> Floats:
    weighted = rows.probability[outcomes] * values[rows.next_state[outcomes]]
    with np.errstate(invalid="ignore"):  # A row that can reach both infinities has no mean.
        means: Floats = np.add.reduceat(weighted, edges[:-1])
    return means


@inlined
def draw_from_pair(outcomes: Outcomes, pair: int, uniform: float) -> int:
    """Return the outcome of `outcomes.stored` that a uniform draw from [0, 1) selects."""
    row = int(np.int64(outcomes.post_state[pair])) if len(outcomes.post_state) else pair
    return draw_outcome(outcomes.stored, row, uniform)


@inlined
def draw_step(outcomes: Outcomes, pair: int, uniform: float) -> tuple[int, float]:
    """Return the next state and the reward that a uniform draw from [0, 1) selects."""
    outcome = np.uint32(draw_from_pair(outcomes, pair, uniform))
    reward = outcomes.pair_reward[pair] if len(outcomes.pair_reward) else 0.0
    if len(outcomes.outcome_reward):
        reward += outcomes.outcome_reward[outcome]
    return int(np.int64(outcomes.stored.next_state[outcome])), reward
