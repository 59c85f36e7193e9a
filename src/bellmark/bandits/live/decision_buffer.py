"""The newest decisions of a bandit that has no store, until something reads its log.

Writing a request as JSON into SQLite takes several times as long as deciding on it.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from sqlite3 import Connection
from typing import Any

from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.live import logged_requests
from bellmark.bandits.live.decision_log import insert_decisions, new_token
from bellmark.bandits.requests.request import Request
from bellmark.core.arrays import Floats
from bellmark.core.labels import Label


class Flat:
    """A copy of the arms' features, in a fraction of the time and memory that dicts would take."""

    def __init__(self, features: list[Features]) -> None:
        self._sizes, self._names = tuple(map(len, features)), tuple(chain.from_iterable(features))
        dicts: Any = features
        self._values: tuple[Any, ...] = tuple(chain.from_iterable(map(dict.values, dicts)))

    def __iter__(self) -> Iterator[Features]:
        items = zip(self._names, self._values, strict=True)
        return (dict(islice(items, size)) for size in self._sizes)


@dataclass(slots=True)
class Buffered:
    time: float
    key: int
    probability: float
    context: Floats | Features | None
    arms: list[Label] | None
    features: Flat | None
    chosen: int
    position: int | None
    outcome: Request | None  # to learn from, until the reward comes
    reward: float | None = None

    def logged(self) -> logged_requests.Logged:
        request = Request(self.context, self.arms, list(self.features or ()))
        return logged_requests.dump(request, self.chosen, self.position)


class DecisionBuffer:
    def __init__(self) -> None:
        self.count = 0  # of all decisions, including those in SQLite
        self.decisions: dict[str, Buffered] = {}

    def add(
        self,
        arm: Label,
        key: int,
        probability: float,
        request: Request,
        chosen: int,
        position: int | None,
    ) -> str:
        self.count += 1
        id, outcome = f"{self.count}-{new_token()}", request.narrowed(arm, chosen)
        context, arms, features = request.context, request.arms, request.features
        if features:  # The caller may change these.
            outcome.features = [dict(features[chosen])]
            if position not in (None, 1):  # Only the top of a ranking logs the whole offer.
                arms, features, chosen = [arm], outcome.features, 0
        flat = Flat(features) if features else None
        self.decisions[id] = Buffered(
            time.time(), key, probability, context, arms, flat, chosen, position, outcome
        )
        return id

    def write(self, connection: Connection, default_reward: float) -> None:
        rows = (
            (
                *id.split("-"), it.time, it.key, it.probability, None, default_reward, it.reward,
                False, it.logged(),
            )
            for id, it in self.decisions.items()
        )  # fmt: skip
        insert_decisions(connection, rows)
