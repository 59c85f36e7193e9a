"""The keyword arguments that every builder takes."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from enum import EnumType
from numbers import Real
from typing import Any, Protocol, SupportsFloat, TypedDict, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import SUM_TOLERANCE, Bools, Floats, frozen
from bellmark.core.errors import BellmarkError, ModelError
from bellmark.core.keywords import keyword_hint
from bellmark.core.labels import Label, Labels, list_labels
from bellmark.core.mdp import MDP, always_terminal
from bellmark.core.objective import Objective

FinalReward = Callable[[Label], float] | Mapping[Label, float] | ArrayLike


@runtime_checkable
class _Keyed(Protocol):
    """A mapping or a pandas Series."""

    def items(self) -> Iterable[tuple[Label, Any]]: ...


class Options(TypedDict, total=False):
    """A builder declares `**options: Unpack[Options]`."""

    start: Label | Mapping[Label, float] | None
    terminal: Label | Iterable[Label] | Callable[[Label], bool] | None
    minimize: bool
    discount: float | None
    horizon: int | None
    average: bool
    final_reward: FinalReward | None


MOST_LABELS = 100_000_000
NO_MEASURES = (
    "measures= (--measures) is only for tables, logs and arrays. A model from functions gives its "
    "measures as a fourth item of each outcome, such as {'fuel': 2.0}. To add measures to a map "
    "or an environment, write its outcomes in that way for from_function."
)


def check_options(options: Options) -> Objective | None:
    """Refuse an unknown keyword or an impossible objective, and return the objective, if any."""
    if "measures" in options:
        raise BellmarkError(NO_MEASURES)
    for name in options:
        if name not in Options.__optional_keys__:
            known = Options.__annotations__
            hint = keyword_hint(name, known)
            hint = hint or f" Every builder takes {', '.join(known)}."
            raise BellmarkError(f"There is no keyword {name!r}.{hint}")
    if isinstance(options.get("terminal"), Mapping):
        raise ModelError(
            "terminal= takes states, not a mapping. A terminal state is worth 0, so list the "
            "states, and pay any amount on the step into each."
        )
    return Objective.given(
        options.get("discount"), options.get("horizon"), options.get("average", False)
    )


def is_function(given: object) -> bool:
    """Tell a function from labels. An Enum class can be called, but stands for its members."""
    return callable(given) and not isinstance(given, EnumType)


def distinct_labels(kind: str, given: Iterable[Label]) -> Labels:
    if isinstance(given, range) and len(given) <= MOST_LABELS:
        return Labels(kind, given)
    if isinstance(given, np.ndarray):
        given = map(tuple, given.tolist()) if given.ndim == 2 else given.tolist()
    try:
        counts = Counter(list_labels(given, f"{kind}s", MOST_LABELS))
    except TypeError as error:
        raise ModelError(
            f"{kind}s= must be a sequence of hashable labels, such as numbers, strings and "
            f"tuples: {error}"
        ) from error
    for label, count in counts.items():
        if count > 1:
            raise ModelError(f"The {kind} {label!r} is listed twice in {kind}s=. List it once.")
    return Labels(kind, list(counts))


def start_probabilities(start: Any) -> Mapping[Label, float]:
    """Return `start=` as probabilities by label, checked but not yet rescaled."""
    if not isinstance(start, Mapping):
        if not isinstance(start, Hashable):
            raise ModelError(
                f"The start is {start!r}. Give one state, with a tuple in place of a list, "
                "or a mapping from states to probabilities."
            )
        return {start: 1.0}
    for label, probability in start.items():
        if not (isinstance(probability, Real) and float(probability) >= 0):
            raise ModelError(
                f"The probability of starting in {label!r} is {probability!r}. "
                "Give a number from 0 to 1."
            )
    total = math.fsum(start.values())
    if abs(total - 1) > SUM_TOLERANCE:
        raise ModelError(f"The probabilities in start= sum to {total:.12g}, not 1. Correct them.")
    return start


def start_distribution(states: Labels, start: Any) -> Floats | None:
    """Return the probability of starting in each state."""
    if start is None:
        return None
    distribution = np.zeros(len(states))
    probabilities = start_probabilities(start)
    with _in_keyword("start"):
        for label, probability in probabilities.items():
            for index, weight in states.shares(label):
                distribution[index] += probability * weight
    distribution /= distribution.sum()
    return frozen(distribution)


def terminal_mask(states: Labels, terminal: Any) -> Bools:
    """Mark the states that `terminal=` declares: one label, several, or those that pass a test."""
    mask = np.zeros(len(states), bool)
    if terminal is None:
        return mask
    if is_function(terminal):
        return np.fromiter(map(terminal, states), bool, len(states))
    is_one = isinstance(terminal, str | bytes) or not isinstance(terminal, Iterable)
    if is_one or (isinstance(terminal, tuple | frozenset) and terminal in states):
        terminal = [terminal]
    for label in terminal:
        if isinstance(label, bool | np.bool_) and not isinstance(states[0], bool):
            raise ModelError("terminal= takes states, not a mask. Use numpy.flatnonzero(mask).")
        mask[_position(states, label, "terminal")] = True
    return mask


def with_final_reward(
    mdp: MDP, final_reward: FinalReward | None, objective: Objective | None
) -> MDP:
    """Return the model in which each state pays this when the horizon ends in it."""
    if final_reward is None:
        return mdp
    if objective is not None and objective.horizon is None:
        raise BellmarkError("A final reward is paid when a horizon ends. Give horizon= as well.")
    terminal = always_terminal(mdp)
    rewards = _per_state(mdp.states, final_reward, terminal)
    faulty = np.flatnonzero(~np.isfinite(rewards) | (terminal & (rewards != 0)))
    if len(faulty):
        index = faulty[0]
        remedy = (
            "A terminal state is worth 0: give it 0, and pay the amount on the step into it."
            if terminal[index]
            else "Give a finite number: a large penalty can stand for a state to avoid."
        )
        raise ModelError(
            f"The final reward of state {mdp.states[index]!r} is {rewards[index]:.12g}. {remedy}"
        )
    return replace(mdp, final_reward=frozen(mdp.sign * rewards + 0.0))


def _per_state(states: Labels, final_reward: Any, terminal: Bools) -> Floats:
    if isinstance(final_reward, Real):
        return np.where(terminal, 0.0, float(final_reward))
    rewards = np.zeros(len(states))
    if isinstance(final_reward, _Keyed):
        reward_of = {
            _position(states, label, "final_reward"): reward
            for label, reward in final_reward.items()
        }
    elif callable(final_reward):
        reward_of = {}
        for index, state in enumerate(states):
            try:
                reward_of[index] = final_reward(state)
            except Exception as error:
                raise ModelError(f"final_reward({state!r}) raised {error!r}.") from error
    elif np.ndim(final_reward) == 1 and len(final_reward) == len(states):
        reward_of = dict(enumerate(np.asarray(final_reward).tolist()))
    else:
        raise ModelError(
            "final_reward= must be a function of the state, a mapping from states to numbers, "
            f"or {len(states):,} numbers in the order of the states."
        )
    for index, reward in reward_of.items():
        if not isinstance(reward, (float, int, SupportsFloat)):
            raise ModelError(
                f"The final reward of state {states[index]!r} is {reward!r}. Give a number."
            )
        rewards[index] = float(reward)
    return rewards


def _position(states: Labels, label: Label, keyword: str) -> int:
    found = states.find(label)  # Far quicker than entering the context for each of many.
    if found is not None:
        return found
    with _in_keyword(keyword):
        return states.index(label)


@contextmanager
def _in_keyword(keyword: str) -> Iterator[None]:
    try:
        yield
    except BellmarkError as error:
        raise ModelError(f"In {keyword}: {error}") from None
