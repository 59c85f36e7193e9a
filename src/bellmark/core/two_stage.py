"""A model with post-decision states as a flat one, in which each step takes two.

The post-decision states follow the model's own. An action leads to one of them for certain and
earns the step's whole expected reward. The single pair of a post-decision state earns nothing. So
totals, reachability and end components are the same as in the model, and gains are half as large.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, frozen
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.post_decision import PostDecisionMDP, SharedRows
from bellmark.core.rows import Rows


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DerivedMDP(MDP):
    """A flat model whose rewards were computed from those of another model."""

    # [pairs]: how far rounding may have moved each reward. Kernels take it as a writable array.
    pair_errors: Floats


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TwoStageMDP(DerivedMDP):
    """The model's own states and pairs keep their positions."""

    own_states: int

    @property
    def decisions(self) -> Rows:
        """The rows of the model's own states, which lead to post-decision states."""
        rows, pairs = self.rows, self.rows.first_pair[self.own_states]
        outcomes = slice(rows.first_outcome[pairs])
        edges = rows.first_pair[: self.own_states + 1], rows.first_outcome[: pairs + 1]
        return Rows(
            *edges, rows.next_state[outcomes], rows.probability[outcomes], rows.reward[:pairs]
        )


class _WithPostStates(Labels):
    """The model's own states, then one for each post-decision state. Only messages use them."""

    def __init__(self, own: Labels, count: int) -> None:
        super().__init__(own.kind, range(count))
        self._own = own

    def __getitem__(self, index: Any) -> Label:
        return self._own[index] if index < len(self._own) else "(post-decision)"


def discount_per_stage(discount: float) -> float:
    """Return the root of a discount below 1, which must not be rounded up to 1."""
    return min(math.sqrt(discount), math.nextafter(1.0, 0.0))


def two_stage_rows(shared: SharedRows) -> Rows:
    first_pair, post_state, reward, after = shared
    states, pairs = shared.state_count, len(reward)
    return Rows.of(
        np.concatenate([first_pair, pairs + after.first_pair[1:]]),
        np.concatenate([np.arange(pairs, dtype=np.uint32), pairs + after.first_outcome]),
        np.concatenate([states + post_state, after.next_state]),
        np.concatenate([np.broadcast_to(1.0, pairs), after.probability]),
        np.pad(reward, (0, len(after.reward))),
    )


def two_stage(mdp: PostDecisionMDP, pair_errors: Floats) -> TwoStageMDP:
    states, posts = len(mdp.states), len(mdp.shared.after.reward)
    return TwoStageMDP(
        states=_WithPostStates(mdp.states, states + posts),
        actions=Labels("action", ["any"]),  # Only the pairs matter, and zeros take no memory.
        rows=two_stage_rows(mdp.shared),
        pair_action=frozen(np.zeros(len(pair_errors) + posts, np.uint32)),
        reward_error=float(pair_errors.max(initial=0.0)),
        minimize=mdp.minimize,
        own_states=states,
        pair_errors=np.pad(pair_errors, (0, posts)),
    )
