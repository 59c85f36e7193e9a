"""A learner for requests that may name the context's features, the arms on offer and theirs."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from bellmark.bandits.algorithms.base import BanditAlgorithm, FeatureAlgorithm
from bellmark.bandits.components.ranking import Ranking
from bellmark.bandits.features.arm_index import ArmIndex
from bellmark.bandits.features.regression import FeatureModel
from bellmark.bandits.features.table import WIDTH
from bellmark.bandits.features.vocabulary import Features, NewEntries, Vocabulary
from bellmark.bandits.learner import BanditLearner
from bellmark.bandits.requests.request import Context, Request, by_name
from bellmark.bandits.state import count_once, draw_once
from bellmark.core.arrays import Floats, Integers
from bellmark.core.labels import Label
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.seeds import Stream, new_stream
from bellmark.jit.records import specialised

_PLAIN = {type(None), list, np.ndarray}


class Assessment(NamedTuple):
    """The algorithm's view of the arms on offer."""

    arms: list[Label]
    rows: Floats
    scores: Floats
    margins: Floats
    probabilities: Floats


class RequestLearner(BanditLearner):
    """It learns with the algorithm's update rule, or with one `model` that all arms share.

    The model is for algorithms that read features, unless they have a regression for each arm and
    that suffices: for fixed arms without features, and contexts that are lists.
    """

    def __init__(
        self, arms: Iterable[Label] | int | None, algorithm: BanditAlgorithm, rng: Stream
    ) -> None:
        self.is_stored = False  # A store needs to know which weights change.
        self.model: FeatureModel | None = None
        super().__init__(arms, algorithm, rng)
        self.clear_features()

    @property
    def row_features(self) -> int:
        return 0 if self.model else super().row_features

    def reset(self, algorithm: BanditAlgorithm, rng: Stream) -> None:
        super().reset(algorithm, rng)
        self.explorer = cast(FeatureAlgorithm, algorithm)  # It is one if `model` is read.

    def clear_features(self) -> None:
        self.vocabulary, self._index = Vocabulary(), ArmIndex()
        self.model = None
        self.is_plain = not self.is_open  # Nothing beyond `BanditLearner` has been needed.
        if self.is_open or not self.algorithm.has_rule:
            self.use_model()

    def use_requests(self) -> None:
        self.edits += self.is_plain
        self.is_plain = False

    def use_model(self) -> None:
        self.is_plain = False
        if self.model is None and isinstance(self.algorithm, FeatureAlgorithm):
            self.model = FeatureModel(self.algorithm.regression(), self.is_stored)

    def load_kernels(self) -> None:
        draw_once(np.ones(1), self.state.rng.copy())
        if self.model is None:
            super().load_kernels()
        else:
            load_model_kernels(self.algorithm)

    def is_plain_request(self, context: Context) -> bool:
        """Tell whether `BanditLearner`'s quicker methods suffice for this context."""
        return self.is_plain and (type(context) in _PLAIN or not isinstance(context, Mapping))

    def context_names(self) -> list[str] | None:
        """Return the features that its contexts have had, or None if those are lists."""
        return None if self.features else list(self.vocabulary.context_names())

    def offered(self, request: Request) -> list[Label]:
        return self.arms if request.arms is None else request.arms

    def recoded(self, request: Request) -> Request:
        """Return a request that was checked earlier, in the codes of the vocabulary as it is."""
        context, arms, features = request.context, request.arms, request.features
        if not self._reads_model(request):
            return Request(context, arms, features)
        new = NewEntries()
        encoded = self.vocabulary.encode(by_name(context), self.offered(request), features, new)
        return Request(context, arms, features, encoded, new)

    def accept(self, request: Request, is_logged_as_text: bool = False) -> None:
        """Fix the form of contexts and the types of new features, as a request shows them."""
        context, new = request.context, request.new
        if self.is_plain and (new is not None or is_logged_as_text):
            self.use_requests()
        if new is not None:
            if new.names:
                self.vocabulary.add(new.names.values())
                self.edits += 1
            if self.model is None and self.calls_for_model(context, request.features):
                self.use_model()
                self.edits += 1
        if self.features is None and isinstance(context, np.ndarray):
            if self.model is None:
                self._set_context(context)
            self.features, self.edits = len(context), self.edits + 1

    def assess(self, request: Request) -> Assessment:
        """Return scores in units of reward."""
        arms = self.offered(request)
        if self._reads_model(request):
            scores, margins = self._predict(request)
            probabilities = self.explorer.explore(scores, margins)
            if self.explorer.regression().logistic:
                scores = np.exp(-np.logaddexp(0, -scores))
                margins = margins * scores * (1 - scores)
            return Assessment(arms, self.rows_of(arms), scores, margins, probabilities)
        state = self.state_for(request.arms, request.numbers)
        probabilities = self.probabilities(state).copy()
        rows, scores, margins = state.arms.copy(), state.scores.copy(), state.margins.copy()
        return Assessment(arms, rows, scores, margins, probabilities)

    def distribution(self, request: Request) -> Floats:
        """Return the probability of each arm on offer."""
        if self.model is not None or self._reads_model(request):
            return self.explorer.explore(*self._predict(request))
        return self.probabilities(self.state_for(request.arms, request.numbers))

    def ranking(self, request: Request, count: int) -> Ranking:
        return Ranking(self._among(request), len(self.offered(request)), count)

    def draw(self, request: Request, count: int | None) -> list[tuple[int, float]]:
        """Return for each position the index of an arm on offer, and its probability there."""
        if count is None:
            probabilities = self.distribution(request)
            chosen = self._draw_once(probabilities, self.state.rng)
            return [(chosen, min(probabilities.item(chosen), 1.0))]
        ranking = self.ranking(request, count)
        drawn = zip(ranking.draw(self.state.rng), ranking.probabilities(), strict=True)
        return [(chosen, min(float(row[chosen]), 1.0)) for chosen, row in drawn]

    def pick(self, request: Request) -> int:
        """Draw one arm's index. A rule needs no probabilities, which may take far longer."""
        if self.model is not None:
            return self._draw_once(self.distribution(request), self.state.rng)
        return self._choose_once(self._rule, self.state_for(request.arms, request.numbers))

    def learn(self, request: Request, reward: float, position: int = 0) -> None:
        """Learn from a request for one arm, at a position in a ranking that counts from 0."""
        self.accept(request)
        assert request.arms is not None
        (arm,), encoded, new = request.arms, request.encoded, request.new
        if arm not in self.keys:
            self.add(arm)
        if self.model is None:
            self.update(arm, reward, request.numbers)
            return
        if encoded is None or new is None or new.names or new.categories:
            encoded = self.vocabulary.encode_adding(by_name(request.context), arm, request.features)
        self.model.learn(encoded, self.keys[arm], position, reward)
        row = self.retired[arm] if arm in self.retired else self.state.arms[self.positions[arm]]
        self._count_once(row, self.state.overall, reward)
        self.changed.add(arm)
        self.edits += 1

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        """Return copies of its labels and arrays, for `load`."""
        facts: dict[str, Any] = {"arms": tuple(self.known), "features": self.features}
        arrays = self.arrays()
        if not self.is_plain:
            facts |= {
                "open": self.is_open,
                "vocabulary": tuple(map(tuple, self.vocabulary.entries)),
            }
        if self.model is not None:
            keys, rows = self.model.table.items()
            order = keys.argsort()
            arrays |= {"weight_keys": keys[order], "weights": rows[order]}
        return facts, arrays

    def load(self, facts: Mapping[str, Any], arrays: Arrays) -> None:
        """Load into a new learner what one with the same arms, or with none fixed, has `saved`."""
        if self.is_open:
            self.set_arms(dict.fromkeys(facts["arms"], self.algorithm.new_arm(0)))
        if "vocabulary" in facts:
            self.use_requests()
            self.vocabulary.add(facts["vocabulary"])
        if "weights" in arrays:
            self.use_model()
        if self.model is not None:
            keys, rows = arrays["weight_keys"].astype(np.int64), arrays["weights"].astype(float)
            require(keys.ndim == 1 and rows.shape == (len(keys), WIDTH), "weights")
            self.model.table.put(keys, rows)
            self.features = facts["features"]
        self.load_arrays(None if self.model else facts["features"], arrays)

    def reads_arm_features(self) -> bool:
        return self.vocabulary.has_arm_features and self.model is not None

    def calls_for_model(self, context: Context, features: list[Features]) -> bool:
        is_named = isinstance(context, Mapping) or any(features)
        return is_named and isinstance(self.algorithm, FeatureAlgorithm)

    def _reads_model(self, request: Request) -> bool:
        return self.model is not None or self.calls_for_model(request.context, request.features)

    def _predict(self, request: Request) -> tuple[Floats, Floats]:
        assert request.encoded is not None
        algorithm, overall = self.explorer, self.state.overall
        model = self.model or FeatureModel(algorithm.regression())
        names = self._index.find(self.offered(request), self.known, self.keys)
        scale = algorithm.margin_per_deviation(model, overall)
        return model.predict(request.encoded, names, scale)

    @cached_property
    def _draw_once(self) -> Callable[[Floats, Stream], int]:
        return specialised(draw_once, np.ones(1), self.state.rng)

    @cached_property
    def _count_once(self) -> Callable[[Floats, Floats, float], None]:
        return specialised(count_once, np.ones(1), np.ones(1), 0.0)

    def _among(self, request: Request) -> Callable[[Integers], Floats]:
        """Return a function that gives the probabilities among some of the arms."""
        if self._reads_model(request):
            explore, (scores, margins) = self.explorer.explore, self._predict(request)
            return lambda some: explore(scores[some], margins[some])
        state = self.state_for(request.arms, request.numbers)
        return lambda some: self.probabilities(state.among(some))


@cache
def load_model_kernels(algorithm: BanditAlgorithm) -> None:
    spare = RequestLearner(None, algorithm, new_stream(0))
    spare.learn(request := spare.recoded(Request(None, [0], [])), 0.0)
    spare.assess(request)
    if spare.model is not None:
        keys, _ = spare.model.table.items()
        spare.model.table.put(keys, spare.model.table.get(keys))
