"""Learning when only successes, such as clicks, are reported.

Rewards that are all equal say nothing about which arm is best. While that lasts, choices come from
a second learner that replays the decision log and imputes the default reward for each old open
decision. The main learner never sees imputed rewards, so delayed rewards still count in full.
"""

from sqlite3 import Connection

from bellmark.bandits.live.decision_log import (
    count_decisions,
    imputed_rewards,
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


class MissingRewards:
    """Imputes the rewards that a live bandit is not sent, or warns where it cannot."""

    def __init__(self, learner: RequestLearner, default_reward: float) -> None:
        self._learner, self._default_reward = learner, default_reward
        self._imputing: RequestLearner | None = None
        self._rows_read = 0
        self._rebuild_at = 0  # the length of the log at which `_imputing` starts again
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

    def acting_learner(self, connection: Connection, most_rows: int = _MAX_ROWS) -> RequestLearner:
        """Return the learner to choose with."""
        if not (
            self.only_successes() and self._lacks_rewards(count := count_decisions(connection))
        ):
            self._imputing = None
            return self._learner
        imputing = self._replay_log(connection, count, most_rows)
        is_informed = imputing.state.overall[LOWEST] < imputing.state.overall[HIGHEST]
        return imputing if is_informed else self._learner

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

    def _replay_log(self, connection: Connection, count: int, most_rows: int) -> RequestLearner:
        learner, imputing = self._learner, self._imputing
        # A reward may arrive after its default was imputed. Left in, those false failures would
        # lock in whichever arm is played next, so the replay starts again when the log doubles.
        if imputing is None or count >= self._rebuild_at:
            imputing = RequestLearner(
                None if learner.is_open else learner.known, learner.algorithm, learner.state.rng
            )
            if learner.model is not None:
                imputing.use_model()
            self._imputing, self._rows_read, self._rebuild_at = imputing, 0, 1 << count.bit_length()
        for arm in learner.known[len(imputing.known) :]:
            imputing.add(arm)
        for arm in imputing.retired.keys() - learner.retired.keys():
            imputing.add(arm)
        for arm in learner.retired.keys() - imputing.retired.keys():
            imputing.retire(arm)
        last = min(int(_IMPUTED_FRACTION * count), self._rows_read + most_rows)
        for key, reward, request in imputed_rewards(connection, self._rows_read + 1, last):
            learn_logged(imputing, key, reward, request)
        self._rows_read = last
        return imputing

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(message)
