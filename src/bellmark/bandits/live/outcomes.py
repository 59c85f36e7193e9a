"""Checking the rewards that a live bandit is told of directly, singly or in a batch."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bellmark.bandits.live.logged_requests import label_json
from bellmark.bandits.requests.checker import RequestChecker
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.bandits.requests.request import Request
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count
from bellmark.core.system.dataframes import is_dataframe
from bellmark.core.system.forks import fork_safe


class RowError(BellmarkError):
    """A row of a batch is refused."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(f"Position {row} of the batch: {reason}")
        self.row, self.reason = row, reason

    def __reduce__(self) -> tuple[Any, ...]:
        return RowError, (self.row, self.reason)


def checked_outcome(
    learner: RequestLearner, checker: RequestChecker, row: tuple[Any, ...]
) -> tuple[Request, float, int]:
    """Return the arguments of `learner.learn` for a row like those of `as_rows`."""
    arm, reward, context, features, position = row
    outcome = checker.outcome(arm, context, features)
    if learner.is_stored and learner.is_open:
        label_json(learner.offered(outcome)[0])
    place = 1 if position is None else checked_count("position", position, at_least=1, at_most=1e9)
    return outcome, learner.checked_reward(reward), place - 1


def checked_batch(
    learner: RequestLearner, rows: list[tuple[Any, ...]]
) -> list[tuple[Request, float, int]]:
    checker, batch = RequestChecker(learner), []
    for at, row in enumerate(rows):
        try:
            batch.append(checked_outcome(learner, checker, row))
        except BellmarkError as error:
            raise RowError(at, str(error)) from None
    return batch


def as_rows(arms: Iterable[Any], *columns: Any) -> list[tuple[Any, ...]]:
    try:
        arms = list(arms)
        filled = ([None] * len(arms) if it is None else _by_row(it) for it in columns)
        return list(zip(arms, *filled, strict=True))
    except (TypeError, ValueError):
        raise BellmarkError(
            "The arms, the rewards and any contexts, features and positions of a batch must be "
            "lists of one length."
        ) from None


def _by_row(column: Any) -> Any:
    """A DataFrame iterates over its columns."""
    return fork_safe(np.asarray)(column) if is_dataframe(column) else column
