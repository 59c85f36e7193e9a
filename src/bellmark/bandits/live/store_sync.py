"""Synchronising one process's learner with the one in the SQLite store.

Each stored arm carries the revision that last changed it, so a call reads and writes only the
arms that changed. Numbers are little-endian floats and labels are JSON: nothing is ever run.
"""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from sqlite3 import Connection

from bellmark.bandits.algorithms.base import AUTO
from bellmark.bandits.live.feature_sync import FeatureSync
from bellmark.bandits.live.logged_requests import from_bytes, label_from, label_json, to_bytes
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.stored_names import loaded_fields, stored_fields
from bellmark.core.seeds import new_stream


class StoreSync:
    """Every method takes a connection that is inside a transaction."""

    def __init__(self, learner: RequestLearner, path: Path, seed: int) -> None:
        self._learner, self._path, self._seed = learner, path, seed
        self._revision = 0  # the store's revision at the last read or write
        self._edits = 0  # the learner's count of edits at that time
        self._stored: dict[Label, bytes] = {}  # if a reward may change any arm
        learner.is_stored = True
        learner.clear_features()
        self._features = FeatureSync(learner)
        self._process: int | None = None  # the ID of the process that seeded the learner's RNG
        for arm in learner.arms:
            label_json(arm)

    def attach(self, connection: Connection) -> None:
        """Start a new store from the learner, or check that an old one holds the same bandit."""
        learner, listed = self._learner, self._learner.arms
        kind = type(learner.algorithm)
        algorithm = {"name": kind.name, **stored_fields(kind, asdict(learner.algorithm))}
        found = connection.execute("SELECT algorithm, first_arms FROM bandit").fetchone()
        if found is None:
            first = (json.dumps(algorithm), len(listed))
            connection.execute("INSERT INTO bandit VALUES (?, ?, 0, 0, NULL, x'')", first)
            learner.changed.update(listed)
            self.push(connection)
            return
        stored = json.loads(found[0])
        stored_values = {
            name: stored.get(name) for name, value in algorithm.items() if value == AUTO
        }
        if stored != algorithm | stored_values:
            raise BellmarkError(
                f"{self._path} holds a bandit that uses {stored}, not {algorithm}. "
                "Open it with that algorithm and those settings, or choose another path."
            )
        if learner.is_open != (found[1] == 0):
            raise BellmarkError(
                f"{self._path} holds a bandit with {'fixed' if found[1] else 'no fixed'} arms. "
                f"Open it with {'those arms' if found[1] else 'None for its arms'}, or choose "
                "another path."
            )
        learner.reset(
            replace(learner.algorithm, **loaded_fields(kind, stored_values)), learner.state.rng
        )
        self._read_changes(connection)
        self._check_arms(listed, first_arms=learner.known[: found[1]])

    def pull(self, connection: Connection) -> None:
        """Read the other processes' changes, and give a new process its own random stream."""
        self._read_changes(connection)
        if self._process != os.getpid():
            (streams,) = connection.execute("SELECT streams FROM bandit").fetchone()
            connection.execute("UPDATE bandit SET streams = streams + 1")
            self._learner.state.rng[:] = new_stream(self._seed, streams)
            self._process = os.getpid()

    def push(self, connection: Connection) -> None:
        """Store whatever the learner has changed."""
        learner = self._learner
        if learner.edits == self._edits:
            return
        self._revision += 1
        keys, rows = learner.keys, []
        for arm in learner.changed.union(learner.arms if learner.updates_all_arms else ()):
            retired = arm in learner.retired
            row = learner.retired[arm] if retired else learner.state.arms[learner.positions[arm]]
            numbers = to_bytes(row)
            if arm in learner.changed or numbers != self._stored.get(arm):
                rows.append((keys[arm], label_json(arm), retired, self._revision, numbers))
                self._remember(arm, numbers)
        connection.executemany("REPLACE INTO arms VALUES (?, ?, ?, ?, ?)", rows)
        self._features.push(connection)
        connection.execute(
            "UPDATE bandit SET revision = ?, features = ?, overall = ?",
            (self._revision, learner.features, to_bytes(learner.state.overall)),
        )
        learner.changed.clear()
        self._edits = learner.edits

    def invalidate(self) -> None:
        """Read the whole store next time, because a transaction was rolled back."""
        self._revision, self._process = 0, None

    def _read_changes(self, connection: Connection) -> None:
        learner = self._learner
        found = connection.execute("SELECT revision, features, overall FROM bandit").fetchone()
        if found is None or found[0] < self._revision:
            raise BellmarkError(f"{self._path} was removed or replaced. Open the bandit again.")
        revision, features, overall = found
        if revision == self._revision:
            return
        if not self._revision:
            learner.clear_arms()
            learner.clear_features()
            self._features = FeatureSync(learner)
        self._features.pull(connection)
        keeps_shape = bool(self._revision) and features == learner.features
        learner.features = features
        learner.state.overall[:] = from_bytes(overall)
        size, moved = learner.algorithm.new_arm(learner.row_features).nbytes, []
        changes = "SELECT key, label, retired, numbers FROM arms WHERE revision > ?"
        for key, text, retired, numbers in sorted(connection.execute(changes, (self._revision,))):
            if len(numbers) != size:  # Compiled code does not check bounds.
                raise BellmarkError(f"{self._path} is damaged. Restore it from a backup.")
            is_new = key >= len(learner.known)
            arm, row = (
                label_from(json.loads(text)) if is_new else learner.known[key],
                from_bytes(numbers),
            )
            self._remember(arm, numbers)
            if keeps_shape and not retired and is_new:
                learner.append(arm, row)
            elif keeps_shape and not retired and arm in learner.positions:
                learner.state.arms[learner.positions[arm]] = row
            else:
                learner.register(arm)
                moved.append((arm, retired, row))
        if moved or not keeps_shape:
            self._rebuild_arms(moved)
        self._revision, self._edits = revision, learner.edits

    def _rebuild_arms(self, moved: list[tuple[Label, bool, Floats]]) -> None:
        learner, rows = self._learner, self._learner.rows()
        for arm, retired, row in moved:
            target, source = (learner.retired, rows) if retired else (rows, learner.retired)
            source.pop(arm, None)
            target[arm] = row
        learner.set_arms(rows)

    def _remember(self, arm: Label, numbers: bytes) -> None:
        if self._learner.updates_all_arms:
            self._stored[arm] = numbers

    def _check_arms(self, listed: list[Label], first_arms: list[Label]) -> None:
        learner, given = self._learner, set(listed)
        holds = f"{self._path} holds a bandit with the arms {Labels('arm', learner.arms)!r}"
        for arm in listed:
            if arm not in learner.keys:
                raise BellmarkError(f"{holds}, and no {arm!r}. List those, then call add({arm!r}).")
        for arm in first_arms:
            if arm not in given and arm not in learner.retired:
                raise BellmarkError(f"{holds}. List {arm!r} too, then call retire({arm!r}).")
