"""The post-decision form of a model, in which many pairs share one row of outcomes.

A step has two parts. The action leads for certain to a post-decision state, and an outcome of that
state is then drawn. The step's reward is the decision's plus the outcome's.
"""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bellmark.core.arrays import Floats, Indices, frozen
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.rows import MAX_OUTCOMES, Rows, outcomes_of
from bellmark.core.system.memory import available_memory

_FLATTENING_BYTES = 40  # for each outcome, with the temporary arrays


class SharedRows(NamedTuple):
    """Pairs that share their rows. It cannot be taken for `Rows`, as it has other fields."""

    first_pair: Indices  # [states + 1], as in `Rows`
    post_state: Indices  # [pairs]: each pair's post-decision state, which is a row of `after`
    reward: Floats  # [pairs]: the expected reward of the whole step, as in `Rows`
    # One "pair" for each post-decision state. Its `reward`, the mean of its outcomes' rewards, is
    # already counted above. Its next states are the model's states.
    after: Rows

    @classmethod
    def of(
        cls, first_pair: ArrayLike, post_state: ArrayLike, reward: ArrayLike, after: Rows
    ) -> "SharedRows":
        """Convert to read-only arrays of the types that kernels expect, copying only if needed."""
        return cls(
            frozen(np.ascontiguousarray(first_pair, np.uint32)),
            frozen(np.ascontiguousarray(post_state, np.uint32)),
            frozen(np.ascontiguousarray(reward, np.float64)),
            after,
        )

    @property
    def state_count(self) -> int:
        return len(self.first_pair) - 1


def _flattened(name: str) -> Any:
    return field(init=False, default=property(lambda mdp: getattr(mdp.flat, name)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PostDecisionMDP(MDP):
    """A model whose outcomes are stored once for each post-decision state.

    Reading `rows` or `outcome_reward` builds the flat form. So code that does not know this class
    is correct, though it may be slow or be refused for memory.
    """

    shared: SharedRows
    decision_reward: Floats  # [pairs], signed like `shared.reward`
    # [outcomes of `shared.after`], signed likewise. None where `shared.after.reward` says it all.
    after_reward: Floats | None = None
    rows: Rows = _flattened("rows")  # noqa: RUF009
    outcome_reward: Floats | None = _flattened("outcome_reward")  # noqa: RUF009

    @property
    def first_pair(self) -> Indices:
        return self.shared.first_pair

    @property
    def pair_reward(self) -> Floats:
        return self.shared.reward

    @property
    def transition_count(self) -> int:
        return len(self.shared.after.next_state)

    @property
    def arrays(self) -> dict[str, NDArray[Any] | None]:
        after = self.shared.after
        return {
            "first_pair": self.first_pair,
            "pair_action": self.pair_action,
            "post_state": self.shared.post_state,
            "decision_reward": self.decision_reward,
            "first_outcome": after.first_outcome,
            "next_state": after.next_state,
            "probability": after.probability,
            "reward": after.reward,
            "outcome_reward": self.after_reward,
        }

    @cached_property
    def flat_transition_count(self) -> int:
        lengths = np.diff(self.shared.after.first_outcome)
        return int(lengths[self.shared.post_state].sum(dtype=np.int64))

    @cached_property
    def flat(self) -> MDP:
        first_pair, post_state, reward, after = self.shared
        count = self.flat_transition_count
        if count > min(MAX_OUTCOMES, available_memory() // _FLATTENING_BYTES):
            raise BellmarkError(
                f"This needs a copy of the outcomes for each state-action pair: {count:,} "
                f"transitions, or about {count * _FLATTENING_BYTES / 1e9:,.1f} GB. There is not "
                "that much memory. Try it on a smaller version of the model."
            )
        first_outcome, outcomes = outcomes_of(after, post_state)
        rows = Rows.of(
            first_pair,
            first_outcome,
            after.next_state[outcomes],
            after.probability[outcomes],
            reward,
        )
        outcome_reward = None
        if self.after_reward is not None:
            decided = np.repeat(self.decision_reward, np.diff(first_outcome))
            outcome_reward = frozen(decided + self.after_reward[outcomes])
        return MDP(rows=rows, outcome_reward=outcome_reward, **common_fields(self))


def common_fields(mdp: MDP) -> dict[str, Any]:
    """Return the fields of a model that are the same in its flat and post-decision forms."""
    names = [it.name for it in fields(MDP) if it.name not in ("rows", "outcome_reward")]
    return {name: getattr(mdp, name) for name in names}


def after_rows(
    first_outcome: ArrayLike, next_state: ArrayLike, probability: ArrayLike, reward: Floats
) -> Rows:
    """Return the outcomes of post-decision states, as `SharedRows.after` holds them."""
    return Rows.of(np.arange(len(reward) + 1), first_outcome, next_state, probability, reward)


def step_rewards(decision_reward: Floats, post_state: Indices, after: Rows) -> Floats:
    """Return each pair's expected reward: its decision's, plus the mean of its outcomes'."""
    if not after.reward.any():
        return decision_reward
    with np.errstate(over="ignore"):
        total: Floats = decision_reward + after.reward[post_state]
    return total
