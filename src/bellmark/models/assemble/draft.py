"""A builder's unvalidated arrays, and the error messages that explain their faults."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import SUM_TOLERANCE, Bools, Floats, Indices
from bellmark.core.errors import ModelError, suggestion
from bellmark.core.labels import Label, Labels

Positions = NDArray[np.integer]


@dataclass(kw_only=True, slots=True)
class Draft:
    """Unvalidated sparse rows, one per pair, in any order. Give `reward` or `outcome_reward`."""

    states: Labels
    actions: Labels
    state: Positions  # [pairs], unless there are `pair_counts`
    pair_counts: Positions | None = None  # Each entry of `state` stands for this many pairs.
    action: Positions  # [pairs]
    first_outcome: Positions  # [pairs + 1]
    next_state: Positions  # [outcomes]
    probability: NDArray[Any]  # [outcomes]
    reward: NDArray[Any] | None = None  # [pairs], in the user's rewards or costs
    outcome_reward: NDArray[Any] | None = None  # [outcomes], likewise
    measures: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # each [pairs]
    # Each [outcomes]. If a name is in both, the amounts add.
    outcome_measures: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    offered: Bools | None = None  # [pairs]: the rest are dropped unread
    ends: Bools | None = None  # [states]: terminal, besides those in `terminal=`
    allowance: float = SUM_TOLERANCE  # How far from 1 a row may sum and still be rescaled.
    # How much further for each row, given the probabilities and where each row begins.
    rounding: Callable[[Floats, Indices], Floats] | None = None
    # The arrays are the user's, to be copied. Otherwise the model takes them over and edits them.
    borrowed: bool = False
    locate: Callable[[int], str] | None = None  # From an outcome to its source: "a.csv:12".
    advice: str = "Add the missing outcome or correct the numbers."  # for a sum below 1

    @property
    def pair_state(self) -> Positions:
        return self.state if self.pair_counts is None else self.state.repeat(self.pair_counts)

    def row_error(self, pair: int) -> ModelError:
        """Explain why a pair's row failed its checks."""
        first, stop = int(self.first_outcome[pair]), int(self.first_outcome[pair + 1])
        name = self._row_name(pair)
        probabilities = self.probability[first:stop].tolist()
        total = sum(probabilities)
        for outcome, probability in enumerate(probabilities, first):
            if not 0 <= self.next_state[outcome] < len(self.states):
                return self._error(outcome, f"{name} leads to a state that does not exist.")
            if not 0 <= probability < math.inf:
                found = "empty or NaN" if math.isnan(probability) else f"{probability:.12g}"
                known = sum(
                    probability for probability in probabilities if not math.isnan(probability)
                )
                return self._error(
                    outcome,
                    f"the probability that {name} leads to {self._next(outcome)} is {found}. "
                    f"The numbers given sum to {known:.12g}. Each must be from 0 to 1, "
                    "and they must sum to 1.",
                )
        for outcome, probability in enumerate(probabilities, first):
            rewards = self.reward if self.outcome_reward is None else self.outcome_reward
            assert rewards is not None
            reward = rewards[pair if self.outcome_reward is None else outcome]
            if probability > 0 and not math.isfinite(reward):
                return self._reward_error(outcome, name, reward)
        if not probabilities:
            return ModelError(
                f"There are no outcomes for {name}. Give probabilities that sum to 1, "
                "leave the action out, or list the state in terminal=."
            )
        advice = self.advice if total < 1 else "Remove the extra outcome or correct the numbers."
        if abs(total - 100) <= 2:
            advice = "If they are percentages, write 25 as 0.25, or in a table as 25%."
        return self._error(
            first, f"the probabilities for {name} sum to {total:.12g}, not 1. {advice}"
        )

    def rate_error(self, pair: int, outcome: int, caller: str) -> ModelError:
        """Explain a bad rate, in a draft whose `probability` holds rates."""
        rate = self.probability[outcome]
        found = "empty or NaN" if math.isnan(rate) else f"{rate:.12g}"
        state, action = self.states[self.state[pair]], self.actions[self.action[pair]]
        return self._error(
            outcome,
            f"in {caller}({state!r}, {action!r}), "
            * bool(caller)
            + f"the rate at which {self._name(pair)} leads to {self._next(outcome)} is {found}. "
            "Give a number of events per unit of time, from 0 to 1e100. For an event that "
            "happens at once, lead straight to the state that follows it.",
        )

    def repeat_error(self, pair: int) -> ModelError:
        state = self.pair_state
        same = (state == state[pair]) & (self.action == self.action[pair])
        one, other = np.flatnonzero(same)[:2]
        rows = f", in rows {one} and {other}" if self.borrowed else ""
        message = f"the pair of {self._name(pair)} is listed twice{rows}. List each pair once."
        return self._error(None if self.locate is None else int(self.first_outcome[other]), message)

    def measure_error(self, pair: int, name: str, amount: float) -> ModelError:
        return self._error(
            None if self.locate is None else int(self.first_outcome[pair]),
            f"the measure {name!r} for {self._name(pair)} is {amount}. Give a finite number.",
        )

    def dead_end_error(self, dead: Bools) -> ModelError:
        """Explain that these states have no actions and are not declared terminal."""
        index, *others = np.flatnonzero(dead).tolist()
        label = self.states[index]
        hint = ""
        if isinstance(label, str):
            hint = suggestion(label, (self.states[other] for other in np.flatnonzero(~dead)))
        message = (
            f"state {label!r} has no actions of its own.{hint} If the process ends there, declare "
            f"it with terminal=[{label!r}] (on the command line, --terminal)."
        )
        if others:
            shown = ", ".join(repr(self.states[other]) for other in others[:5])
            rest = f" and {len(others) - 5:,} more" if len(others) > 5 else ""
            message += f" The same goes for {shown}{rest}."
        arrivals = np.flatnonzero(self.next_state == index)
        return self._error(int(arrivals[0]) if len(arrivals) else None, message)

    def _name(self, pair: int) -> str:
        state, action = self.states[self.pair_state[pair]], self.actions[self.action[pair]]
        return f"state {state!r}, action {action!r}"

    def _row_name(self, row: int) -> str:
        return self._name(row)

    def _reward_error(self, outcome: int | None, name: str, reward: float) -> ModelError:
        return self._error(
            outcome,
            f"the reward or cost for {name} is {reward}. Give a finite number; "
            "to forbid an action, leave it out.",
        )

    def _next(self, outcome: int) -> str:
        return repr(self.states[self.next_state[outcome]])

    def _error(self, outcome: int | None, message: str) -> ModelError:
        if self.locate is None or outcome is None:
            return ModelError(message[0].upper() + message[1:])
        return ModelError(f"{self.locate(outcome)}: {message}")


@dataclass(kw_only=True, slots=True)
class PostDecisionDraft(Draft):
    """A draft whose rows belong to post-decision states, and not to pairs.

    So `first_outcome` and `reward` are indexed by post-decision state. A row that no legal pair
    leads to is dropped unread.
    """

    post_states: Labels | Sequence[Label]  # Only messages use the labels.
    post_state: Positions  # [pairs]: a position in `post_states`
    decision_reward: NDArray[Any]  # [pairs], in the user's rewards or costs

    def decision_error(self, pair: int, reward: float) -> ModelError:
        return self._reward_error(None, self._name(pair), reward)

    def _row_name(self, row: int) -> str:
        pair = int(np.argmax(self.post_state == row))
        return f"post-decision state {self.post_states[row]!r} (after {self._name(pair)})"
