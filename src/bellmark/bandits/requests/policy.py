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
from bellmark.core.errors import BellmarkError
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
            checker = RequestChecker(learner)
            request = checker.request(context, self._with_features(arms))
            if count is not None:
                checker.count(request, count)
            found = learner.assess(request)
        means = found.scores
        if not learner.algorithm.contextual:
            means = np.where(found.rows[:, PULLS] > 0, found.rows[:, MEAN], np.nan)
        return dict(zip(found.arms, means.tolist(), strict=True))

    def _with_features(self, arms: Offer | None) -> Offer:
        if arms is None:
            if not self._catalogue:
                raise missing_offer("This policy was made with no arms")
            return self._catalogue
        if isinstance(arms, Mapping) or not any(self._catalogue.values()):
            return arms
        listed = RequestChecker(self._learner).offer(arms)
        if unknown := [arm for arm in listed if arm not in self._catalogue]:
            raise BellmarkError(
                f"The policy does not know the features of arm {unknown[0]!r}. "
                "Give arms= as a mapping from each arm to a dict of them."
            )
        return {arm: self._catalogue[arm] for arm in listed}
