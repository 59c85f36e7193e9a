"""The result of `improve`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers, owners
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.results.resampling import led_by_origin
from bellmark.exact.improvement.baseline import Baseline
from bellmark.exact.improvement.policy import LogPolicy

if TYPE_CHECKING:
    import polars as pl


class Changes(NamedTuple):
    """An entry for each action that is replaced, and for each run of times at which it is."""

    time: Integers
    last_time: Integers
    state: Integers  # a position in `mdp.states`
    baseline_action: Integers  # a position in `mdp.actions`
    action: Integers
    baseline_probability: Floats  # how often the baseline takes that action in that state
    baseline_count: Integers
    action_count: Integers
    advantage: Floats  # the estimated gain from one such decision, at `time`


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Improvement:
    """A baseline policy with the changes that a log supports, and what they should gain.

    An improvement is more reward or less cost, so a positive one is always better.

    Attributes:
        mdp: The model that was estimated from the log.
        objective: The objective that was improved.
        improvement: The expected gain, corrected for choosing the changes on the log that also
            measures them.
        interval: Its confidence interval, in the process that made the log.
        confidence: The level of that interval.
        baseline_value: The baseline's estimated value or cost.
        where: What the figures are taken over, as in "from the start".
    """

    mdp: MDP
    objective: Objective
    improvement: float
    interval: tuple[float, float]
    confidence: float
    baseline_value: float
    where: str
    before: Baseline
    target: Integers  # [times, pairs]: the pair that is taken where the baseline takes this one
    advantages: Floats  # [times, pairs]: what it gains over that pair

    @cached_property
    def policy(self) -> LogPolicy:
        """Call it with a state to get the action, or `{action: probability}` where it mixes."""
        rows = zip(self.target, self._weights, strict=True)
        weights = np.array([np.bincount(target, old, len(old)) for target, old in rows], float)
        return LogPolicy(self.mdp, weights, self.before)

    @cached_property
    def baseline(self) -> LogPolicy:
        """The policy that it is compared with."""
        return LogPolicy(self.mdp, self.before.weights, self.before)

    @property
    def unlogged(self) -> list[Label]:
        """The states that are left alone because the baseline takes an action the log lacks."""
        return [self.mdp.states[index] for index in np.flatnonzero(self.before.unlogged)]

    @cached_property
    def changes(self) -> "pl.DataFrame":
        """A row for each action that is replaced, with the counts behind it."""
        import polars as pl

        from bellmark.core.results.dataframes import label_column, label_columns

        found, actions = self.change_arrays, self.mdp.actions
        times = ("time", "last_time") if self.objective.horizon else ()
        return pl.DataFrame(
            [
                *(pl.Series(name, getattr(found, name)) for name in times),
                *label_columns("state", self.mdp.states, found.state),
                label_column("baseline_action", actions, found.baseline_action),
                label_column("action", actions, found.action),
                pl.Series("baseline_probability", found.baseline_probability),
                pl.Series("baseline_count", found.baseline_count),
                pl.Series("count", found.action_count),
                pl.Series("advantage", found.advantage),
            ]
        )

    @cached_property
    def change_arrays(self) -> Changes:
        """The arrays behind `changes`, in the order of the states."""
        mdp, weights = self.mdp, self._weights.T
        is_changed = (self.target != np.arange(len(weights))).T & (weights > 0)
        padded = np.pad(
            np.where(is_changed, self.target.T, -1), [(0, 0), (1, 1)], constant_values=-1
        )
        differs = padded[:, 1:] != padded[:, :-1]
        old, time = np.nonzero(is_changed & differs[:, :-1])
        new, counts = self.target[time, old], mdp.notes["counts"]
        actions = mdp.pair_action.astype(np.int64)
        return Changes(
            time=time,
            last_time=np.nonzero(is_changed & differs[:, 1:])[1],
            state=owners(mdp.first_pair)[old],
            baseline_action=actions[old],
            action=actions[new],
            baseline_probability=weights[old, time],
            baseline_count=counts[old],
            action_count=counts[new],
            advantage=self.advantages[time, old],
        )

    @property
    def changed_states(self) -> int:
        return len(np.unique(self.change_arrays.state))

    def to_frame(self) -> "pl.DataFrame":
        """Return the whole policy: a row for each action of each state, with its probability."""
        return led_by_origin(self.policy.to_frame(), str(self))

    def figures(self) -> dict[str, Any]:
        """Return the figures that JSON and folders hold."""
        names = ("improvement", "interval", "confidence", "baseline_value", "where")
        return {name: getattr(self, name) for name in names}

    @property
    def confidence_text(self) -> str:
        return f"{100 * self.confidence:.6g}%"

    @property
    def _weights(self) -> Floats:
        return np.broadcast_to(self.before.weights, self.target.shape)

    def __str__(self) -> str:
        count, (low, high) = self.changed_states, self.interval
        if not count:
            return f"{self.mdp.origin}, no change supported at {self.confidence_text} confidence"
        return (
            f"{self.mdp.origin}, changes in {count:,} state{'s' * (count > 1)} "
            f"{'save' if self.mdp.minimize else 'gain'} {self.improvement:.5g}, "
            f"{self.confidence_text} interval {low:.5g} to {high:.5g}"
        )

    def __repr__(self) -> str:
        return f"<Improvement {self}: {self.objective}>"
