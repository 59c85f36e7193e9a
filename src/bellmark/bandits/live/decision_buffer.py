"""The newest decisions of a bandit that has no store, until something reads its log.

Writing a request as JSON into SQLite takes several times as long as deciding on it.
"""

import time
from dataclasses import dataclass
from sqlite3 import Connection

from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.live import logged_requests
from bellmark.bandits.live.decision_log import insert_decisions, new_token
from bellmark.bandits.requests.request import Request
from bellmark.core.labels import Label


@dataclass(slots=True)
class Buffered:
    time: float
    key: int
    probability: float
    request: Request
    chosen: int
    position: int | None
    outcome: Request | None  # to learn from, until the reward comes
    reward: float | None = None


class DecisionBuffer:
    def __init__(self) -> None:
        self.count = 0  # of all decisions, including those in SQLite
        self.decisions: dict[str, Buffered] = {}
        self._features: dict[Label, Features] = {}

    def detach(self, request: Request) -> None:
        """Copy the arms' features, which the caller may change. Equal ones share one copy."""
        find, copies = self._features.get, []
        for arm, given in zip(request.arms or (), request.features, strict=True):
            if (copy := find(arm)) != given:
                copy = self._features[arm] = dict(given)
            copies.append(copy)
        request.features = copies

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
        self.decisions[id] = Buffered(
            time.time(), key, probability, request, chosen, position, outcome
        )
        return id

    def write(self, connection: Connection, default_reward: float) -> None:
        rows = (
            (
                *id.split("-"), it.time, it.key, it.probability, None, default_reward, it.reward,
                False, logged_requests.dump(it.request, it.chosen, it.position),
            )
            for id, it in self.decisions.items()
        )  # fmt: skip
        insert_decisions(connection, rows)
