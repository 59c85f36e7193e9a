"""Learning when only successes, such as clicks, are reported.

Rewards that are all equal say nothing about which arm is best. While that lasts, choices come from
a second learner that replays the decision log and imputes the default reward for each old open
decision. The main learner never sees imputed rewards, so delayed rewards still count in full.
"""

from collections.abc import Callable, Iterable
from sqlite3 import Connection
from typing import Any

from bellmark.bandits.live.decision_log import (
    IMPUTED_REWARDS,
    count_decisions,
    learn_logged,
    open_fraction,
)
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.bandits.state import HIGHEST, LOWEST, PULLS
from bellmark.core.errors import warn

_MIN_COUNT = 10  # Fewer rewards than this, or fewer missing ones, are no evidence.
_IMPUTED_FRACTION = 0.9  # of the log. The newest decisions may still get their rewards.
_MAX_ROWS = 5_000  # read in one call, so a long log is replayed over several calls
_MIN_DECISIONS_TO_WARN = 128


class Replay:
    """A second learner, which reads the log with the default reward for each open decision."""

    def __init__(self, main: RequestLearner) -> None:
        arms = None if main.is_open else main.known
        self.learner, self._rows_read = RequestLearner(arms, main.algorithm, main.state.rng), 0
        if main.model is not None:
            self.learner.use_model()
        self.match_arms(main)

    @property
    def is_informed(self) -> bool:
        overall = self.learner.state.overall
        return bool(overall[LOWEST] < overall[HIGHEST])

    def match_arms(self, main: RequestLearner) -> None:
        own = self.learner
        for arm in main.known[len(own.known) :]:
            own.add(arm)
        for arm in own.retired.keys() - main.retired.keys():
            own.add(arm)
        for arm in main.retired.keys() - own.retired.keys():
            own.retire(arm)

    def learn(self, read: Callable[..., Iterable[Any]], count: int, most_rows: int) -> None:
        """Go on through a log of `count` decisions. `read` runs a query with its parameters."""
        last = min(int(_IMPUTED_FRACTION * count), self._rows_read + most_rows)
        for key, reward, request in read(IMPUTED_REWARDS, (self._rows_read + 1, last)):
            learn_logged(self.learner, key, reward, request)
        self._rows_read = last


class MissingRewards:
    """Imputes the rewards that a live bandit is not sent, or warns where it cannot."""

    def __init__(self, learner: RequestLearner, default_reward: float) -> None:
        self._learner, self._default_reward = learner, default_reward
        self._replay: Replay | None = None
        self._restart_at = 0  # the length of the log at which the replay starts again
        self._has_warned = False

    def only_successes(self) -> bool:
        """Tell whether all the rewards so far are equal, and differ from the default reward."""
        overall = self._learner.state.overall.item
        is_constant = overall(LOWEST) == overall(HIGHEST) != self._default_reward
        return is_constant and overall(PULLS) >= _MIN_COUNT

    def needs_log(self, decisions: int) -> bool:
        """Tell whether deciding may have to read the log, to impute rewards or to warn."""
        overall = self._learner.state.overall.item
        if overall(LOWEST) <= self._default_reward <= overall(HIGHEST):
            return False
        return overall(PULLS) >= _MIN_COUNT and self._lacks_rewards(decisions)

    def acting_learner(self, connection: Connection) -> RequestLearner:
        """Return the learner to choose with."""
        if not (count := self.decisions_to_replay(connection)):
            self._replay = None
            return self._learner
        # A reward may arrive after its default was imputed. Left in, those false failures would
        # lock in whichever arm is played next, so the replay starts again when the log doubles.
        if self._replay is None or count >= self._restart_at:
            self._replay, self._restart_at = Replay(self._learner), 1 << count.bit_length()
        replay = self._replay
        replay.match_arms(self._learner)
        replay.learn(connection.execute, count, _MAX_ROWS)
        return replay.learner if replay.is_informed else self._learner

    def decisions_to_replay(self, connection: Connection) -> int:
        """Return the length of the log if rewards must be imputed for it, and otherwise 0."""
        count = count_decisions(connection) if self.only_successes() else 0
        return count if self._lacks_rewards(count) else 0

    def check_choices(self, choices: int) -> None:
        """Warn if only successes are reported for choices that are not logged."""
        if self.only_successes() and self._lacks_rewards(choices):
            self._warn(
                f"Every reward so far is {self._learner.state.overall[LOWEST]:g} and other "
                "choices have had none, so this bandit cannot tell its arms apart. Call update() "
                "for every choice, or use decide() and reward(), which count the unanswered ones."
            )

    def check_decisions(self, connection: Connection) -> None:
        """Warn if only successes of varying size, such as sales, are reported.

        Their rewards alone look like those of a complete log, so nothing is imputed for them.
        """
        overall = self._learner.state.overall
        low, high = overall[LOWEST], overall[HIGHEST]
        if overall[PULLS] < _MIN_COUNT or low == high or low <= self._default_reward <= high:
            return
        count = count_decisions(connection)
        if count < _MIN_DECISIONS_TO_WARN or count.bit_count() > 1:  # Look when the log doubles.
            return
        rows = min(count // 4, _MAX_ROWS)
        oldest = open_fraction(connection, 1, rows)
        # If no newer decision has a reward either, the rewards may only be delayed.
        if oldest > 0.1 and open_fraction(connection, count // 2, rows) < 1:
            self._warn(
                f"{oldest:.0%} of this bandit's oldest decisions have no reward, though later ones "
                "have. It does not learn from open decisions, so it is comparing the size of the "
                "rewards and not how often they come. Give it wait=, or call reward() for every "
                "decision."
            )

    def _lacks_rewards(self, choices: int) -> bool:
        return bool(choices >= self._learner.state.overall[PULLS] + _MIN_COUNT)

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(message)
