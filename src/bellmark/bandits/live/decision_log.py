"""The log of decisions, each of which gets a reward at most once."""

import os
import re
import time
from collections.abc import Iterable
from sqlite3 import Connection
from typing import Any, NamedTuple

from bellmark.bandits.live import logged_requests
from bellmark.bandits.live.logged_requests import Logged
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.bandits.requests.request import Request
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label

# The token keeps an id from being guessed, or from matching a decision in another store.
_ID = re.compile(r"([0-9]{1,18})-([0-9a-f]{16})")
COLUMNS = (
    "number, token, time, arm, probability, deadline, default_reward, reward, expired, context"
)


# The arm's key, the reward and the request of some decisions. An open one gets its default reward.
IMPUTED_REWARDS = """
    SELECT arm, coalesce(reward, default_reward), context FROM decisions
    WHERE number BETWEEN ? AND ? ORDER BY number"""


class Decision(NamedTuple):
    """A choice that was logged. Pass `id` to `Bandit.reward`.

    Attributes:
        id: An identifier that cannot be guessed.
        arm: The arm to play.
        probability: The probability with which that arm was drawn: its propensity.
    """

    id: str
    arm: Label
    probability: float


def new_token() -> str:
    return os.urandom(8).hex()


def log_decision(
    connection: Connection,
    key: int,
    probability: float,
    request: Logged,
    wait: float | None,
    default_reward: float,
) -> str:
    """Log a decision and return its id."""
    token, now = new_token(), time.time()
    deadline = None if wait is None else now + wait
    number = connection.execute(
        "INSERT INTO decisions (token, time, arm, probability, context, deadline, default_reward) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        (token, now, key, probability, request, deadline, default_reward),
    ).lastrowid
    return f"{number}-{token}"


def record_reward(connection: Connection, learner: RequestLearner, id: str, reward: float) -> bool:
    """Learn from a decision's reward and return True, unless it already has one."""
    parts = _ID.fullmatch(id) if isinstance(id, str) else None
    query = "SELECT number, arm, context, reward FROM decisions WHERE number = ? AND token = ?"
    found = connection.execute(query, (int(parts[1]), parts[2])).fetchone() if parts else None
    if found is None:
        raise BellmarkError(f"There is no decision {id!r:.80}. Pass an id that decide() returned.")
    number, key, context, earlier = found
    if earlier is None:
        _apply_reward(connection, learner, number, key, context, reward, expired=False)
    return earlier is None


def expire_overdue(connection: Connection, learner: RequestLearner) -> None:
    """Give their default reward to the decisions whose wait is over."""
    overdue = connection.execute(
        "SELECT number, arm, context, default_reward FROM decisions "
        "WHERE reward IS NULL AND deadline <= ? ORDER BY deadline",
        (time.time(),),
    )
    for number, key, context, reward in overdue.fetchall():
        _apply_reward(connection, learner, number, key, context, reward, expired=True)


def count_decisions(connection: Connection) -> int:
    return int(connection.execute("SELECT max(number) FROM decisions").fetchone()[0] or 0)


def open_fraction(connection: Connection, first: int, rows: int) -> float:
    """Return the fraction of the decisions from `first` to `first + rows` that have no reward."""
    query = "SELECT avg(reward IS NULL) FROM decisions WHERE number BETWEEN ? AND ?"
    return float(connection.execute(query, (first, first + rows)).fetchone()[0])


def learn_logged(learner: RequestLearner, key: int, reward: float, request: Logged) -> None:
    context, features, position = logged_requests.load(request)
    outcome = learner.recoded(Request(context, [learner.known[key]], [features]))
    learner.learn(outcome, reward, (position or 1) - 1)


def insert_decisions(connection: Connection, rows: Iterable[tuple[Any, ...]]) -> None:
    """Add rows of `COLUMNS`."""
    connection.executemany(f"INSERT INTO decisions ({COLUMNS}) VALUES ({'?, ' * 9}?)", rows)


def _apply_reward(
    connection: Connection,
    learner: RequestLearner,
    number: int,
    key: int,
    request: Logged,
    reward: float,
    expired: bool,
) -> None:
    update = "UPDATE decisions SET reward = ?, expired = ? WHERE number = ?"
    connection.execute(update, (reward, expired, number))
    learn_logged(learner, key, reward, request)
