"""The greedy policy of a learner that takes named features and the arms on offer."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.bandits.algorithms.base import BanditAlgorithm
from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.requests.checker import RequestChecker, missing_offer
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.bandits.requests.request import Context, Offer
from bellmark.bandits.state import MEAN, PULLS
from bellmark.core.errors import BellmarkError, warn
from bellmark.core.labels import Label
from bellmark.core.learning.snapshot import Arrays
from bellmark.core.policy import PointwisePolicy
from bellmark.core.seeds import new_stream


class FeaturePolicy(PointwisePolicy):
    """Call it with a context to get the arm of highest estimated mean.

    `arms` are those on offer, as for `Bandit.decide`: by default all that it was made with. Arms
    that are only listed keep the features that they had then. With `count` it returns a list.
    """

    def __init__(
        self,
        algorithm: BanditAlgorithm,
        facts: Mapping[str, Any],
        arrays: Arrays,
        catalogue: Mapping[Label, Features],
    ) -> None:
        self.parts = algorithm, facts, arrays, catalogue
        self._learner = RequestLearner(
            None if facts.get("open") else facts["arms"], algorithm, new_stream(0)
        )
        self._learner.load(facts, arrays)
        self.config, self._catalogue, self._lock = algorithm, catalogue, threading.Lock()
        self._has_warned = False

    @property
    def context_names(self) -> list[str] | None:
        """The features that it knows in a context, or None if its contexts are lists."""
        return self._learner.context_names()

    def __call__(
        self, context: Context = None, arms: Offer | None = None, count: int | None = None
    ) -> Any:
        means = self._means(context, arms, count)
        offered = list(means)
        ranked = [offered[at] for at in np.argsort(-np.array([*means.values()]), kind="stable")]
        return ranked[0] if count is None else ranked[: int(count)]

    def q(self, state: Context = None, arms: Offer | None = None) -> dict[Label, float]:
        """Return each arm's estimated mean reward in a context: NaN if it has no estimate."""
        return self._means(state, arms, None)

    def value(self, state: Context = None) -> float:
        return float(np.nanmax(list(self.q(state).values())))

    def __reduce__(self) -> tuple[Any, ...]:
        return FeaturePolicy, self.parts

    def __repr__(self) -> str:
        return f"<policy of {self.config.name} over {len(self._catalogue):,} arms>"

    def _means(self, context: Context, arms: Offer | None, count: int | None) -> dict[Label, float]:
        learner = self._learner
        with self._lock:
            offer, given = self._offer(arms)
            request = (checker := RequestChecker(learner)).request(context, offer)
            if count is not None:
                checker.count(request, count)
            found = learner.assess(request)
        means = found.scores
        if not learner.algorithm.contextual:
            means = np.where(found.rows[:, PULLS] > 0, found.rows[:, MEAN], np.nan)
        elif isinstance(context, Mapping) and context and not self._has_warned:
            self._has_warned = learner.vocabulary.context_names().isdisjoint(context)
            if self._has_warned:
                warn(
                    f"The policy knows none of the features {list(context)!r:.200}, so it ignores "
                    f"them. It learnt from {self.context_names!r:.200}."
                )
        names = (given.get(arm, arm) for arm in found.arms)
        return dict(zip(names, means.tolist(), strict=True))

    def _offer(self, arms: Offer | None) -> tuple[Offer, dict[Label, Label]]:
        """Return the arms by its own names, and the name that each was given by."""
        if arms is None:
            if not self._catalogue:
                raise missing_offer("This policy was made with no arms")
            return self._catalogue, {}
        listed = RequestChecker(self._learner).offer(arms)
        given = {self._own_name(arm): arm for arm in listed}
        given = given if len(given) == len(listed) else {arm: arm for arm in listed}
        if isinstance(arms, Mapping):
            return dict(zip(given, arms.values(), strict=True)), given
        if not any(self._catalogue.values()):
            return list(given), given
        if unknown := [arm for arm in given if arm not in self._catalogue]:
            raise BellmarkError(
                f"The policy does not know the features of arm {unknown[0]!r}. "
                "Give arms= as a mapping from each arm to a dict of them."
            )
        return {arm: self._catalogue[arm] for arm in given}, given

    def _own_name(self, arm: Label) -> Label:
        """A text file turns the arm 14 into "14"."""
        for name in (arm, str(arm)) if type(arm) is int else ():
            if name in self._learner.keys or name in self._catalogue:
                return name
        return arm
