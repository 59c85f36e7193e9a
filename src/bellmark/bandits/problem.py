"""Bandit problems whose true means are known, for simulation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bellmark.bandits.catalogue import Catalogue, checked_catalogue
from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.sampling import normal
from bellmark.bandits.state import LARGEST
from bellmark.core.arrays import Floats, frozen
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.seeds import Stream, uniform
from bellmark.jit.decorators import inlined, lean

# For each arm a number; with contexts, also a function of the context or a number for each.
ByArm = Mapping[Label, float | ArrayLike | Callable[[Floats], float]] | Iterable[Any]
ByFeatures = Callable[[Any, Features], float]  # of a context and an arm's features
Contexts = ArrayLike | Sequence[Features] | None


class RewardDistributions(NamedTuple):
    """A pull pays `payout` with `probability` and otherwise 0, plus normal noise."""

    contexts: Floats  # [contexts, features]: equally likely. Without any, one row of no features.
    probability: Floats  # [contexts, arms]
    payout: Floats  # [contexts, arms]
    noise: Floats  # [contexts, arms]: standard deviations


@dataclass(frozen=True, eq=False, repr=False)
class BanditProblem:
    """Arms with known reward distributions. `bernoulli_arms` and `gaussian_arms` make one."""

    arms: Labels
    distributions: RewardDistributions
    catalogue: Catalogue | None = None  # None if every pull is a plain choice among all arms

    @property
    def full_catalogue(self) -> Catalogue:
        return self.catalogue or Catalogue([], [], [range(len(self.arms))], 1, 1)

    def context(self, row: int) -> Floats | Features | None:
        if self.catalogue is not None and self.catalogue.contexts:
            return self.catalogue.contexts[row]
        return self.distributions.contexts[row] if self.features else None

    def offer(self, positions: Iterable[int]) -> dict[Label, Features]:
        features = self.catalogue.features if self.catalogue else None
        return {self.arms[at]: features[at] if features else {} for at in positions}

    @property
    def features(self) -> int:
        """The length of a context."""
        return int(self.distributions.contexts.shape[1])

    @property
    def means(self) -> Floats:
        """The expected reward, as [contexts, arms]."""
        return self.distributions.probability * self.distributions.payout

    @property
    def best_mean(self) -> float:
        """The mean reward per pull of the optimal policy."""
        means, (*_, offers, _, shown) = self.means, self.full_catalogue
        return float(np.mean([np.sort(means[:, it], axis=1)[:, -shown:] for it in offers]))

    def first_arm_outside(self, low: float, high: float) -> int | None:
        """Return the position of an arm that can pay outside a range which includes 0."""
        _, _, payout, noise = self.distributions
        reach = 40 * noise  # No normal draw goes further.
        outside = ((payout - reach < low) | (payout + reach > high)).any(axis=0)
        return int(outside.argmax()) if outside.any() else None

    def __repr__(self) -> str:
        return f"<BanditProblem: arms {self.arms!r}, best mean {self.best_mean:.4g}>"


def bernoulli_arms(
    chances: ByArm | ByFeatures,
    *,
    payouts: ByArm | float = 1.0,
    contexts: Contexts = None,
    features: Mapping[Label, Features] | None = None,
    offers: Iterable[Iterable[Label]] | None = None,
    period: int = 1,
    count: int = 1,
) -> BanditProblem:
    """Return arms that each pay their payout with some probability, and otherwise nothing.

    `chances` maps arms to those probabilities, or lists them for arms 0, 1, 2... `contexts` is a
    table, one row of which is drawn before each pull; an arm may then have a function of that row,
    or a number for each row. The rows may be dicts of numbers and categories.

    `features` maps each arm to a dict, and `chances` may then be one function of a context and
    such a dict. `offers` lists the arms on offer in each `period` pulls, and repeats at its end.
    Each pull shows `count` arms.
    """
    table = _Table(chances, contexts, features, offers, period, count)
    probability = table.numbers("chance", table.given, 0, 1)
    return table.problem(probability, table.numbers("payout", payouts), np.zeros_like(probability))


def gaussian_arms(
    means: ByArm | ByFeatures,
    *,
    noise: ByArm | float = 1.0,
    contexts: Contexts = None,
    features: Mapping[Label, Features] | None = None,
    offers: Iterable[Iterable[Label]] | None = None,
    period: int = 1,
    count: int = 1,
) -> BanditProblem:
    """Like `bernoulli_arms`, for normal rewards whose standard deviation is `noise`."""
    table = _Table(means, contexts, features, offers, period, count)
    mean = table.numbers("mean", table.given)
    return table.problem(np.ones_like(mean), mean, table.numbers("noise", noise, 0))


@inlined
def pull(distributions: RewardDistributions, context: int, arm: int, rng: Stream) -> float:
    won = uniform(rng) < distributions.probability[context, arm]
    noise = distributions.noise[context, arm]
    paid: float = won * distributions.payout[context, arm]
    return paid + float(noise * normal(rng) if noise else 0.0)


@lean
def pull_once(distributions: RewardDistributions, context: int, arm: int, rng: Stream) -> float:
    return pull(distributions, context, arm, rng)


class _Table:
    """Turns what was given for each arm into arrays of [contexts, arms]."""

    def __init__(
        self, given: Any, contexts: Any, features: Any, offers: Any, period: int, count: int
    ) -> None:
        function = given if callable(given) else None
        if function is not None:
            if not isinstance(features, Mapping):
                raise ModelError("One function for all arms needs `features`: a dict for each arm.")
            given = dict.fromkeys(features)
        if isinstance(given, str) or not isinstance(given, Iterable):
            given = {}
        self.given = dict(given if isinstance(given, Mapping) else enumerate(given))
        if not self.given:
            raise ModelError("There are no arms. Give a number for each, as {'a': 0.1, 'b': 0.2}.")
        is_named = isinstance(contexts, Sequence) and all(
            isinstance(it, Mapping) for it in contexts
        )
        named = contexts if is_named and contexts else []
        plain = np.zeros((len(named) or 1, 0)) if named or contexts is None else _contexts(contexts)
        self.arms, self.contexts = Labels("arm", list(self.given)), frozen(plain)
        self.rows = [] if contexts is None else named or self.contexts
        self.catalogue = None
        if named or features is not None or offers is not None or (period, count) != (1, 1):
            self.catalogue = checked_catalogue(self.arms, named, features, offers, period, count)
        if function is not None:
            rows = [None] if contexts is None else self.rows
            self.given = {arm: [function(row, features[arm]) for row in rows] for arm in features}

    def problem(self, *numbers: Floats) -> BanditProblem:
        distributions = RewardDistributions(self.contexts, *map(frozen, numbers))
        return BanditProblem(self.arms, distributions, self.catalogue)

    def numbers(
        self, name: str, given: Any, low: float = -LARGEST, high: float = LARGEST
    ) -> Floats:
        if not isinstance(given, Iterable):
            given = dict.fromkeys(self.given, given)
        elif not isinstance(given, Mapping):
            listed = list(given)
            given = (
                dict(zip(self.given, listed, strict=True)) if len(listed) == len(self.given) else {}
            )
        if given.keys() != self.given.keys():
            raise ModelError(f"Give one {name}, or one for each of the arms {list(self.given)}.")
        numbers = np.empty((len(self.contexts), len(given)))
        for column, arm in zip(numbers.T, self.given, strict=True):
            entry = given[arm]
            if callable(entry) and not len(self.rows):
                raise ModelError(f"The {name} of arm {arm!r} is a function, so give `contexts`.")
            values = [entry(context) for context in self.rows] if callable(entry) else entry
            try:
                column[:] = values
            except (TypeError, ValueError):
                raise ModelError(
                    f"The {name} of arm {arm!r} must be a number. With `contexts`, it may be "
                    "one for each row, or a function of a row."
                ) from None
            wrong = column[~((low <= column) & (column <= high))]
            if wrong.size:
                raise ModelError(
                    f"The {name} of arm {arm!r} is {wrong[0]}. It must be from {low:g} to {high:g}."
                )
        return numbers


def _contexts(given: ArrayLike) -> Floats:
    try:
        table = np.array(given, np.float64, order="C")
    except (TypeError, ValueError):
        table = np.zeros(0)
    if table.ndim != 2 or not table.size or not (np.abs(table) <= LARGEST).all():
        raise ModelError(
            "`contexts` must be a table of finite numbers, with a row for each context that can "
            "occur and a column for each feature, or a list of dicts."
        )
    return table
