"""Synchronising the vocabulary and the shared model's weights with the SQLite store.

Both are journals, so a process reads only what follows the last row it saw. A row of `weights`
holds all that one call changed. Once more than half of the journal is out of date, each write also
moves what is still current in the oldest rows to the end, so that no call has to rewrite it all.
"""

import json
from sqlite3 import Connection

import numpy as np

from bellmark.bandits.features.table import WIDTH, SparseTable
from bellmark.bandits.live.database import has_features, upgrade
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.core.arrays import Integers

_RECORD = np.dtype([("key", "<i8"), ("row", "<f8", WIDTH)])
_MOST_RECORDS = 4096  # in one row of the journal
_SLACK = 10_000  # records


class FeatureSync:
    """Every method takes a connection that is inside a transaction."""

    def __init__(self, learner: RequestLearner) -> None:
        self._learner = learner
        self._entries = self._records = 0  # read or written so far
        self._is_upgraded = self._has_model = False

    def pull(self, connection: Connection) -> None:
        learner = self._learner
        self._is_upgraded = self._is_upgraded or has_features(connection)
        if not self._is_upgraded:
            return
        learner.is_plain = False
        query = "SELECT entry FROM vocabulary WHERE number >= ? ORDER BY number"
        found = connection.execute(query, (self._entries,))
        learner.vocabulary.add(json.loads(entry) for (entry,) in found)
        self._entries = len(learner.vocabulary.entries)
        query = "SELECT stop, records FROM weights WHERE stop >= ? ORDER BY stop"
        for stop, data in connection.execute(query, (self._records + self._has_model,)):
            learner.use_model()
            if learner.model is not None:
                records = np.frombuffer(data, _RECORD)
                learner.model.table.put(records["key"].astype(np.int64), records["row"].copy())
            self._records, self._has_model = stop, True

    def push(self, connection: Connection) -> None:
        learner = self._learner
        if learner.is_plain:
            return
        if not self._is_upgraded:
            upgrade(connection)
            self._is_upgraded = True
        new = enumerate(map(json.dumps, learner.vocabulary.entries[self._entries :]), self._entries)
        connection.executemany("INSERT INTO vocabulary VALUES (?, ?)", new)
        self._entries = len(learner.vocabulary.entries)
        if (model := learner.model) is None:
            return
        if not self._has_model:  # An empty row tells the other processes that there is a model.
            connection.execute("INSERT INTO weights VALUES (0, x'')")
            self._has_model = True
        if model.changed:
            keys = np.unique(np.concatenate(model.changed))
            model.changed.clear()
            self._append(connection, model.table, keys)
            self._compact(connection, model.table, 2 * len(keys))

    def _append(self, connection: Connection, table: SparseTable, keys: Integers) -> None:
        for first in range(0, len(keys), _MOST_RECORDS):
            some = keys[first : first + _MOST_RECORDS]
            records = np.empty(len(some), _RECORD)
            records["key"], records["row"] = some, table.get(some)
            self._records += len(some)
            row = self._records, records.tobytes()
            connection.execute("INSERT INTO weights VALUES (?, ?)", row)

    def _compact(self, connection: Connection, table: SparseTable, effort: int) -> None:
        while effort > 0:
            query = "SELECT stop, records FROM weights ORDER BY stop LIMIT 1"
            stop, data = connection.execute(query).fetchone()
            if self._records - stop <= 2 * table.size + _SLACK:
                return
            records = np.frombuffer(data, _RECORD)
            keys = records["key"].astype(np.int64)
            self._append(connection, table, keys[(table.get(keys) == records["row"]).all(axis=1)])
            connection.execute("DELETE FROM weights WHERE stop = ?", (stop,))
            effort -= len(keys)
