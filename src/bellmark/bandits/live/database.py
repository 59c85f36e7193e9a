"""An SQLite file shared safely by threads and processes, including forked ones."""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from bellmark.core.errors import BellmarkError

_TIMEOUT_SECONDS = 30.0
_APPLICATION = int.from_bytes(b"bmkB")
_FORMAT, _FEATURES_FORMAT = 1, 2  # A store keeps the first until it needs the second.
_TABLES = (
    """CREATE TABLE bandit (
        algorithm TEXT NOT NULL, first_arms INTEGER NOT NULL, streams INTEGER NOT NULL,
        revision INTEGER NOT NULL, features INTEGER, overall BLOB NOT NULL)""",
    """CREATE TABLE arms (
        key INTEGER PRIMARY KEY, label TEXT NOT NULL, retired INTEGER NOT NULL,
        revision INTEGER NOT NULL, numbers BLOB NOT NULL)""",
    "CREATE INDEX changes ON arms (revision)",
    """CREATE TABLE decisions (
        number INTEGER PRIMARY KEY, token TEXT NOT NULL, time REAL NOT NULL, arm INTEGER NOT NULL,
        probability REAL NOT NULL, context BLOB, deadline REAL, default_reward REAL NOT NULL,
        reward REAL, expired INTEGER NOT NULL DEFAULT 0)""",
    "CREATE INDEX waiting ON decisions (deadline) WHERE reward IS NULL AND deadline IS NOT NULL",
)
_FEATURE_TABLES = (
    "CREATE TABLE vocabulary (number INTEGER PRIMARY KEY, entry TEXT NOT NULL)",
    "CREATE TABLE weights (stop INTEGER PRIMARY KEY, records BLOB NOT NULL)",
)


class Database:
    """A bandit's file or, with no path, the same tables in memory."""

    def __init__(self, path: Path | None, lock: threading.Lock) -> None:
        self.path = path
        self.lock = lock
        self._connection: sqlite3.Connection | None = None
        self._durable: bool | None = None
        with _registry_lock:
            _databases.add(self)

    @contextmanager
    def transaction(self, durable: bool) -> Iterator[sqlite3.Connection]:
        """Run an atomic transaction. The caller holds `lock`.

        Once it commits, it survives a crash of the process, and if `durable` a power cut too.
        """
        with self._explaining_errors():
            connection = self._connection = self._connection or self._connect()
            if durable != self._durable:
                _execute_when_free(
                    connection, f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}"
                )
                self._durable = durable
            with connection:
                _execute_when_free(connection, "BEGIN IMMEDIATE")
                yield connection

    def read(self, query: str, parameters: Sequence[object] = ()) -> list[tuple[object, ...]]:
        """Run a long query without blocking other processes."""
        with self.lock, self._explaining_errors():
            self._connection = self._connection or self._connect()
            return _execute_when_free(self._connection, query, parameters)

    def close(self) -> None:
        """Close the file until it is next needed. The caller holds `lock`."""
        if self.path is not None and self._connection is not None:
            self._connection.close()
            self._connection = self._durable = None

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            # On macOS a plain fsync leaves the data in the drive's cache.
            _execute_when_free(connection, "PRAGMA fullfsync = ON")
            with connection:
                _execute_when_free(connection, "BEGIN IMMEDIATE")
                self._check_or_create(connection)
                _execute_when_free(connection, "COMMIT")
            _execute_when_free(connection, "PRAGMA journal_mode = WAL")
        except BaseException:
            connection.close()
            raise
        return connection

    def _check_or_create(self, connection: sqlite3.Connection) -> None:
        application, version, changes = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        if not (application or version or changes):
            for table in _TABLES:
                connection.execute(table)
            connection.execute(f"PRAGMA application_id = {_APPLICATION}")
            connection.execute(f"PRAGMA user_version = {_FORMAT}")
        elif application != _APPLICATION:
            raise BellmarkError(f"{self.path} is not a bandit's store. Choose another path.")
        elif version not in (_FORMAT, _FEATURES_FORMAT):
            raise BellmarkError(
                f"{self.path} is a store of format {version}, and this bellmark reads up to format "
                f"{_FEATURES_FORMAT}. Open it with the version of bellmark that wrote it."
            )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            remedies = {
                sqlite3.SQLITE_BUSY: f"Another program has held it for {_TIMEOUT_SECONDS:.0f} s.",
                sqlite3.SQLITE_CANTOPEN: "It must be a file in a folder that can be written to.",
                sqlite3.SQLITE_NOTADB: "It is not a bandit's store. Choose another path.",
            }
            remedy = remedies.get(
                getattr(error, "sqlite_errorcode", 0) & 0xFF, "Nothing was changed."
            )
            raise BellmarkError(f"Cannot use {self.path}: {error}. {remedy}") from error


def has_features(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA user_version").fetchone()[0] == _FEATURES_FORMAT)


def upgrade(connection: sqlite3.Connection) -> None:
    """Add the tables for features, unless they are there. No row changes."""
    if not has_features(connection):
        for table in _FEATURE_TABLES:
            connection.execute(table)
        connection.execute(f"PRAGMA user_version = {_FEATURES_FORMAT}")


def _execute_when_free(
    connection: sqlite3.Connection, statement: str, parameters: Sequence[object] = ()
) -> list[tuple[object, ...]]:
    """Run a statement as soon as the file is free.

    SQLite's busy timeout backs off to a tenth of a second, which starves a busy server's workers,
    and does not cover a change of journal mode.
    """
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        try:
            return connection.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.0005)


# A child that inherits an open connection believes it holds its parent's file locks, and can
# corrupt the file. So a fork waits for every transaction to end, and closes every file.
_databases: WeakSet[Database] = WeakSet()
_registry_lock = threading.Lock()
_held: list[Database] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for database in list(_databases):
        database.lock.acquire()
        _held.append(database)
        database.close()


def _after_fork() -> None:
    while _held:
        _held.pop().lock.release()
    _registry_lock.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
