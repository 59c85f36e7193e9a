"""Checking a request against what a learner has already been given. Nothing is changed."""

from collections.abc import Mapping
from typing import Any

from bellmark.bandits.checks import checked_arms, checked_context
from bellmark.bandits.features.vocabulary import Entry, Features, NewEntries
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.bandits.requests.request import Context, Offer, Request, by_name
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.learning.settings import checked_count
from bellmark.core.system.dataframes import is_dataframe


class RequestChecker:
    """It checks one call's input, and remembers what the earlier rows of a batch will fix."""

    def __init__(self, learner: RequestLearner) -> None:
        self._learner = learner
        self._length = learner.features  # of a context that is a list
        self._is_named, self._has_model = False, learner.model is not None
        self._names: dict[tuple[bool, str], Entry] = {}

    def request(self, context: Context, arms: Offer | None) -> Request:
        """Check a context and the arms on offer, and leave out those that are retired."""
        learner = self._learner
        if arms is None and learner.is_open and not learner.arms:
            raise missing_offer()
        if arms is None:
            request = self._checked(context, None, [])
        elif type(arms) is list and learner.is_open and not learner.retired:  # the quickest case
            request = self._checked(context, checked_arms(arms), [])
        else:
            request = self._offered(context, arms)
        if not request.features and learner.reads_arm_features():
            raise BellmarkError(
                "This bandit learns from arms' features, and does not keep them. Give those on "
                "offer as arms={'a': {'price': 3}, 'b': {}}, with {} for an arm that has none."
            )
        return request

    def outcome(self, arm: Label, context: Context, features: Features | None) -> Request:
        """Check the arm that earned a reward, with its context and features."""
        learner = self._learner
        arm = checked_arms([arm])[0] if learner.is_open else learner.checked_arm(arm)
        if features is None and learner.reads_arm_features():
            raise BellmarkError(
                f"This bandit learns from arms' features, so give those of {arm!r} as features=, "
                "or {} if it has none."
            )
        return self._checked(context, [arm], [] if features is None else [features])

    def offer(self, arms: Offer) -> list[Label]:
        if isinstance(arms, int) or is_dataframe(arms):
            raise missing_offer(f"arms is {arms if isinstance(arms, int) else 'a DataFrame'}")
        labels = checked_arms(arms)
        return labels if self._learner.is_open else list(map(self._learner.checked_arm, labels))

    def count(self, request: Request, count: object) -> int:
        count, size = checked_count("count", count, at_least=1), len(self._learner.offered(request))
        if count > size:
            raise BellmarkError(f"count is {count}, and must be at most the {size} arms on offer.")
        return count

    def _offered(self, context: Context, arms: Offer) -> Request:
        labels, retired = self.offer(arms), self._learner.retired
        has_features = type(arms) is dict or (type(arms) is not list and isinstance(arms, Mapping))
        features = list(arms.values()) if has_features else []  # type: ignore[union-attr]
        if retired and not retired.keys().isdisjoint(labels):
            kept = [at for at, arm in enumerate(labels) if arm not in retired]
            if not kept:
                raise BellmarkError("Every arm on offer is retired. Offer another, or add() one.")
            labels = [labels[at] for at in kept]
            features = features and [features[at] for at in kept]
        return self._checked(context, labels, features)

    def _checked(
        self, context: Context, arms: list[Label] | None, features: list[Features]
    ) -> Request:
        learner = self._learner
        if features and not {dict}.issuperset(map(type, features)):
            features = list(map(_checked_features, arms or (), features))
        if not self._has_model and learner.calls_for_model(context, features):
            learner.explorer.regression()  # It refuses settings that the model does not have.
            if self._length is not None and any(features):
                raise BellmarkError(
                    "This bandit has a regression for each arm, which cannot use arms' features. "
                    "Give them from its first request on, or make it with Bandit(None, ...)."
                )
            self._has_model = True
        checked = self._context(context)
        if not (self._has_model or features or isinstance(checked, dict)):
            return Request(checked, arms, features)
        new, offered = NewEntries(self._names), learner.arms if arms is None else arms
        encoded = learner.vocabulary.encode(by_name(checked), offered, features, new)
        return Request(checked, arms, features, encoded, new)

    def _context(self, context: Any) -> Floats | Features | None:
        learner = self._learner
        if type(context) is dict or isinstance(context, Mapping):
            if self._length is not None:
                raise BellmarkError(
                    "The context is a dict, but this bandit takes a flat list of "
                    f"{self._length} numbers. Keep to one form."
                )
            self._is_named = True
            return dict(context)
        if context is None and (self._has_model or not learner.algorithm.contextual):
            return None
        if self._length is None and (self._is_named or learner.vocabulary.context_names()):
            raise BellmarkError(
                f"The context is {context!r:.80}, but this bandit's contexts are dicts. "
                "Keep to one form."
            )
        numbers = checked_context(context, self._length, learner.algorithm)
        self._length = len(numbers)
        return numbers


def missing_offer(reason: str = "This bandit has no fixed arms") -> BellmarkError:
    return BellmarkError(
        f"{reason}. Give those on offer as arms=['a', 'b'], or with their features as "
        "arms={'a': {'price': 3}, 'b': {'price': 5}}."
    )


def _checked_features(arm: Label, features: object) -> Features:
    if features is not None and not isinstance(features, Mapping):
        raise BellmarkError(
            f"The features of arm {arm!r} are {features!r:.80}. Give a dict, such as "
            "{'price': 3, 'colour': 'red'}."
        )
    return dict(features or {})
