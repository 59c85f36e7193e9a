"""A bandit for use inside a running system."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from os import PathLike
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any, Self, overload

from bellmark.bandits.algorithms.base import BanditAlgorithm
from bellmark.bandits.checks import checked_arms
from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.live import decision_log, log_frames, logged_requests
from bellmark.bandits.live.database import Database
from bellmark.bandits.live.decision_buffer import DecisionBuffer
from bellmark.bandits.live.decision_log import Decision
from bellmark.bandits.live.logged_requests import label_json
from bellmark.bandits.live.missing_rewards import MissingRewards, Replay
from bellmark.bandits.live.outcomes import as_rows, checked_batch, checked_outcome
from bellmark.bandits.live.store_sync import StoreSync
from bellmark.bandits.requests.checker import RequestChecker, missing_offer
from bellmark.bandits.requests.learner import RequestLearner, load_model_kernels
from bellmark.bandits.requests.policy import FeaturePolicy
from bellmark.bandits.requests.request import Context, Offer, Request
from bellmark.bandits.state import MEAN, PULLS
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.registry import algorithm_config
from bellmark.core.learning.settings import checked_number
from bellmark.core.learning.snapshot import Snapshot
from bellmark.core.seeds import checked_seed, new_stream
from bellmark.core.system.paths import expand_path, is_valid_path

if TYPE_CHECKING:
    import polars as pl


class Bandit:
    """Chooses among named arms and learns from their rewards. Any thread may call any method.

    With None for `arms`, each request gives the arms on offer: a list, or a mapping from each to a
    dict of its features. A context is a list of numbers, or a dict of numbers and categories.

    With `store`, the path of an SQLite file, all processes that open that path share one
    persistent bandit. A decision that has no reward after `wait` seconds gets `default_reward`.
    With no `wait` it stays open, and counts as `default_reward` only while all the rewards are
    equal, as when only clicks are reported. A call that raises an error changes nothing.
    """

    @explains_keywords
    def __init__(
        self,
        arms: Iterable[Label] | int | None,
        algorithm: BanditAlgorithm | str,
        seed: int | None = None,
        *,
        store: str | PathLike[str] | None = None,
        wait: float | timedelta | None = None,
        default_reward: float = 0.0,
    ) -> None:
        self.algorithm = algorithm_config(algorithm, "bandit")
        self.seed = checked_seed(seed)
        self._learner = RequestLearner(arms, self.algorithm, new_stream(self.seed, 0))
        self.is_open = arms is None  # Requests give the arms.
        wait = wait.total_seconds() if isinstance(wait, timedelta) else wait
        self.wait = None if wait is None else checked_number("wait (in seconds)", wait, above=0)
        self.default_reward = self._learner.checked_reward(default_reward, "default_reward")
        path = _checked_path(store)
        self._lock = threading.Lock()
        self._database = Database(path, self._lock)
        self._sync = None if path is None else StoreSync(self._learner, path, self.seed)
        self._missing_rewards, self._choices = MissingRewards(self._learner, self.default_reward), 0
        self._lock_suffices = path is None and wait is None
        self._buffer = DecisionBuffer() if self._lock_suffices else None
        if self._sync is not None:
            self._learner.load_kernels()  # Inside a transaction, this would block every process.
            try:
                with self._lock, self._database.transaction(durable=True) as connection:
                    self._sync.attach(connection)
                self.algorithm = self._learner.algorithm
            finally:
                self.close()  # A server may fork next, and some skip Python's fork hooks.

    @property
    def arms(self) -> list[Label]:
        """The active arms, oldest first. With no fixed arms, those that have been played."""
        with self._exclusive(durable=False):
            return list(self._learner.arms)

    @property
    def context_names(self) -> list[str] | None:
        """The features that its contexts have had, or None if those are lists."""
        with self._exclusive(durable=False):
            return self._learner.context_names()

    def choose(self, context: Context = None, arms: Offer | None = None) -> Label:
        """Return the arm to play. Nothing is logged: report its reward with `update`."""
        self._choices += 1
        if not self._choices % 32:
            self._missing_rewards.check_choices(self._choices)
        learner = self._learner
        if self._lock_suffices and arms is None:
            with self._lock:
                if learner.is_plain_request(context):
                    return learner.choose(learner.checked_context(context))  # type: ignore[arg-type]
        self._prepare(context, arms)
        with self._exclusive(durable=False) as connection:
            request = RequestChecker(learner).request(context, arms)
            learner.accept(request)
            learner, request = self._acting(connection, request)
            return learner.offered(request)[learner.pick(request)]

    def update(
        self, arm: Label, reward: float, context: Context = None, features: Features | None = None
    ) -> None:
        """Learn from one reward, however late, given the context and the arm's features then."""
        learner = self._learner
        if self._sync is not None:
            self._load_kernels_for([context, features])
        with self._lock if self._lock_suffices else self._transaction(durable=True):
            if features is None and learner.is_plain_request(context):
                arm, reward = learner.checked_arm(arm), learner.checked_reward(reward)
                learner.update(arm, reward, learner.checked_context(context))  # type: ignore[arg-type]
            else:
                row = arm, reward, context, features, None
                learner.learn(*checked_outcome(learner, RequestChecker(learner), row))

    def update_many(
        self,
        arms: Iterable[Label],
        rewards: Iterable[float],
        contexts: Iterable[Context] | None = None,
        features: Iterable[Features] | None = None,
        positions: Iterable[int] | None = None,
    ) -> None:
        """Learn from a batch, in order. If any row is refused, none is learnt.

        `positions` are the arms' places in rankings, from 1.
        """
        rows = as_rows(arms, rewards, contexts, features, positions)
        if self._sync is not None:
            self._load_kernels_for(it for row in rows for it in row[2:4])
        with self._exclusive(durable=True):
            for outcome in checked_batch(self._learner, rows):
                self._learner.learn(*outcome)

    @overload
    def decide(
        self, context: Context = None, arms: Offer | None = None, count: None = None
    ) -> Decision: ...

    @overload
    def decide(
        self, context: Context = None, arms: Offer | None = None, *, count: int
    ) -> list[Decision]: ...

    def decide(
        self, context: Context = None, arms: Offer | None = None, count: int | None = None
    ) -> Decision | list[Decision]:
        """Choose an arm and log it with its probability. Report its reward with `reward`.

        With `count`, return a list of that many decisions for different arms, the top one first.
        Each has its own id, and the probability of its arm being at its position.
        """
        self._prepare(context, arms)
        learner, buffer = self._learner, self._buffer
        decisions: list[Decision] = []
        is_buffered = buffer is not None and not self._missing_rewards.needs_log(buffer.count)
        with self._lock if is_buffered else self._transaction(durable=False) as connection:
            request = (checker := RequestChecker(learner)).request(context, arms)
            size = None if count is None else checker.count(request, count)
            logged_requests.check_labels(request.arms)
            learner.accept(request, not (arms is None and size is None))
            acting, own, offered = learner, request, learner.offered(request)
            if isinstance(connection, Connection):
                acting, own = self._acting(connection, request)
                if self.wait is None:
                    self._missing_rewards.check_decisions(connection)
            for chosen, probability in acting.draw(own, size):
                if (arm := offered[chosen]) not in learner.keys:
                    learner.add(arm)
                key, position = learner.keys[arm], size and len(decisions) + 1
                if buffer is not None:
                    id = buffer.add(arm, key, probability, request, chosen, position)
                else:
                    assert isinstance(connection, Connection)
                    logged = logged_requests.dump(request, chosen, position)
                    id = decision_log.log_decision(
                        connection, key, probability, logged, self.wait, self.default_reward
                    )
                decisions.append(Decision(id, arm, probability))
        return decisions if size else decisions[0]

    def reward(self, id: str, value: float) -> bool:
        """Report a decision's reward. Return False if it is already rewarded or has expired."""
        checked = self._learner.checked_reward(value)
        if self._buffer is not None and isinstance(id, str):
            with self._lock:
                if (decision := self._buffer.decisions.get(id)) is not None:
                    if decision.outcome is None:
                        return False
                    self._learner.learn(decision.outcome, checked, (decision.position or 1) - 1)
                    decision.outcome, decision.reward = None, checked
                    self._lock_suffices = not self._missing_rewards.only_successes()
                    return True
        with self._transaction(durable=True) as connection:
            return decision_log.record_reward(connection, self._learner, id, checked)

    def add(self, arm: Label) -> None:
        """Add an arm, unless it is active. A retired one returns with its statistics."""
        (arm,) = checked_arms([arm])
        if self._sync is not None:
            label_json(arm)
        with self._exclusive(durable=True):
            self._learner.add(arm)

    def retire(self, arm: Label) -> None:
        """Stop choosing an arm. Rewards for its earlier pulls are still accepted."""
        with self._exclusive(durable=True):
            self._learner.retire(self._learner.checked_arm(arm))

    def probabilities(
        self, context: Context = None, arms: Offer | None = None, count: int | None = None
    ) -> Any:
        """Return `{arm: its probability of being chosen now}`, or with `count` a list of those."""
        with self._exclusive(durable=False) as connection:
            request = RequestChecker(self._learner).request(context, arms)
            learner, request = self._acting(connection, request)
            offered = learner.offered(request)
            if count is None:
                return dict(zip(offered, learner.distribution(request).tolist(), strict=True))
            ranking = learner.ranking(request, RequestChecker(learner).count(request, count))
            return [dict(zip(offered, it, strict=True)) for it in ranking.probabilities().tolist()]

    def to_frame(self, context: Context = None, arms: Offer | None = None) -> "pl.DataFrame":
        """Return a row for each arm on offer: its pulls, mean, score, margin and probability.

        If it learns from arms' features and is given no `arms`, only the first two are known.
        """
        import polars as pl

        from bellmark.core.results.dataframes import label_column

        with self._exclusive(durable=False) as connection:
            learner = self._learner
            if arms is None and learner.reads_arm_features():
                offered, rows, view = learner.arms, learner.state.arms, {}
            else:
                request = RequestChecker(learner).request(context, arms)
                learner, request = self._acting(connection, request)
                offered, rows, *parts = learner.assess(request)
                view = dict(zip(("score", "margin", "probability"), parts, strict=True))
            labels, columns = Labels("arm", list(offered)), rows.T.copy()
        view |= {name: columns[n] for name, n in self.algorithm.columns.items()}
        counts = {"pulls": columns[PULLS].astype(int), "mean": columns[MEAN]}
        return pl.DataFrame({"arm": label_column("arm", labels), **counts, **view})

    def policy(self, arms: Offer | None = None) -> FeaturePolicy:
        """Return a copy that neither explores nor learns. `arms` are on offer to it by default."""
        learner = self._learner
        with self._exclusive(durable=False) as connection:
            known = [] if learner.reads_arm_features() else list(learner.arms)
            offered = known if arms is None else RequestChecker(learner).offer(arms)
            saved, count = learner.saved(), 0
            if isinstance(connection, Connection):
                count = self._missing_rewards.decisions_to_replay(connection)
            replay = Replay(learner) if count else None
        if replay is not None:  # A long log takes seconds, so no lock is held meanwhile.
            replay.learn(self._database.read, count, most_rows=count)
            saved = replay.learner.saved() if replay.is_informed else saved
        given: Any = arms.values() if isinstance(arms, Mapping) else [{}] * len(offered)
        catalogue = dict(zip(offered, (dict(it or {}) for it in given), strict=True))
        return FeaturePolicy(self.algorithm, *saved, catalogue)

    def log(self) -> "pl.DataFrame":
        """Return a row for each decision, oldest first, as `evaluate_logs` reads them."""
        with self._transaction(durable=False):  # so that overdue decisions show their default
            pass
        rows = self._database.read(log_frames.ALL_ROWS)
        with self._exclusive(durable=False):  # Only now is every arm in those rows known here.
            arms, features = list(self._learner.known), self._learner.features or 0
        return log_frames.log_dataframe(rows, arms, features)

    def snapshot(self) -> tuple[Snapshot, "pl.DataFrame"]:
        """Return a copy of all its state and of its decisions, which is what `save` writes."""
        with self._transaction(durable=False) as connection:
            rows = connection.execute(log_frames.STORED_ROWS).fetchall()
            metadata, arrays = self._learner.saved()
        metadata |= {"wait": self.wait, "default_reward": self.default_reward}
        state = Snapshot(
            family="live bandit", settings=self.algorithm, train_state=arrays, metadata=metadata
        )
        return state, log_frames.stored_dataframe(rows)

    @classmethod
    def restored(cls, state: Snapshot, seed: int, decisions: "pl.DataFrame") -> Self:
        """Return the bandit of a `snapshot`. It is a copy, with no store."""
        metadata, algorithm = state.metadata, algorithm_config(state.settings, "bandit")
        waiting = {name: metadata[name] for name in ("wait", "default_reward")}
        arms = None if metadata.get("open") else metadata["arms"]
        bandit = cls(arms, algorithm, seed, **waiting)
        bandit._learner.load(metadata, state.arrays())
        with bandit._transaction(durable=False) as connection:
            log_frames.restore_decisions(connection, bandit._learner, decisions)
            if bandit._buffer is not None:
                bandit._buffer.count = decision_log.count_decisions(connection)
        return bandit

    def close(self) -> None:
        """Close the store's file. It is opened again if the bandit is used again."""
        with self._lock:
            self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        stored = "" if self._database.path is None else f", stored in {self._database.path}"
        learner = self._learner
        arms = "no fixed arms" if learner.is_open else f"arms {Labels('arm', learner.arms)!r}"
        return f"<Bandit: {self.algorithm}, {arms}{stored}>"

    def _exclusive(self, durable: bool) -> AbstractContextManager[Any]:
        """Lock the bandit. `choose` and `update` inline this, as the call would cost them 10%."""
        return self._lock if self._lock_suffices else self._transaction(durable)

    def _prepare(self, context: Context, arms: Offer | None) -> None:
        if arms is None and self.is_open:
            raise missing_offer()
        if self._sync is not None:
            self._load_kernels_for([context, arms])

    def _load_kernels_for(self, given: Iterable[object]) -> None:
        """Compile for a model that this input may start, before other processes have to wait."""
        may_start = self.algorithm.contextual and not self._learner.model
        if may_start and any(isinstance(it, Mapping) for it in given):
            load_model_kernels(self.algorithm)

    def _acting(self, connection: object, request: Request) -> tuple[RequestLearner, Request]:
        """Return the learner to choose with, and the request in its own codes."""
        if isinstance(connection, Connection):
            acting = self._missing_rewards.acting_learner(connection)
            if acting is not self._learner:
                return acting, acting.recoded(request)
        return self._learner, request

    @contextmanager
    def _transaction(self, durable: bool) -> Iterator[Connection]:
        """Lock the bandit, bring it up to date, and write its changes to the store on exit."""
        input_error = None
        with self._lock:
            if self._buffer is not None and self._buffer.decisions:
                with self._database.transaction(durable) as connection:
                    self._buffer.write(connection, self.default_reward)
                self._buffer.decisions.clear()
            try:
                with self._database.transaction(durable) as connection:
                    if self._sync is not None:
                        self._sync.pull(connection)
                    decision_log.expire_overdue(connection, self._learner)
                    try:
                        yield connection
                    except BellmarkError as error:  # It changed nothing, but the expiries stand.
                        input_error = error
                    if self._sync is not None:
                        self._sync.push(connection)
                    elif self.wait is None:  # With only successes, choosing needs the log.
                        self._lock_suffices = not self._missing_rewards.only_successes()
            except BaseException:
                if self._sync is not None:
                    self._sync.invalidate()
                raise
        if input_error is not None:
            raise input_error


def _checked_path(store: object) -> Path | None:
    if store is None:
        return None
    if not is_valid_path(store):
        raise BellmarkError(f"store is {store!r}. It must be the path of a file.")
    # The working folder may change before it is reopened.
    return expand_path(store).absolute()
