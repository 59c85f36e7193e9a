"""The log of decisions as DataFrames: one for users to read, and one that is saved."""

from collections import defaultdict
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.bandits.live import logged_requests
from bellmark.bandits.live.decision_log import COLUMNS, insert_decisions
from bellmark.bandits.live.logged_requests import from_bytes, to_bytes
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.core.labels import Label, Labels
from bellmark.core.system.forks import fork_safe

if TYPE_CHECKING:
    import polars as pl

ALL_ROWS = """
    SELECT number || '-' || token, time, arm, probability, reward, expired,
        reward IS NULL AND deadline IS NOT NULL, context
    FROM decisions ORDER BY number"""
NAMED_CONTEXT = "context."  # The heading of a named feature is this and its name.
STORED_ROWS = f"SELECT {COLUMNS} FROM decisions ORDER BY number"


@fork_safe
def log_dataframe(rows: list[Any], arms: list[Label], features: int) -> "pl.DataFrame":
    """Return the rows that `ALL_ROWS` selects, with arms by name and a column for each feature."""
    import polars as pl

    from bellmark.core.results.dataframes import label_column

    schema = {
        "id": pl.String,
        "time": pl.Float64,
        "arm": pl.Int64,
        "probability": pl.Float64,
        "reward": pl.Float64,
        "expired": pl.Boolean,
        "waiting": pl.Boolean,
        "context": pl.Binary,
    }
    rows, requests = _split_requests(rows)
    log = pl.DataFrame(rows, schema, orient="row")
    absent = to_bytes(np.full(features, np.nan))
    contexts = from_bytes(b"".join(log["context"].fill_null(absent))).reshape(len(log), features)
    return log.drop("context").with_columns(
        label_column("arm", Labels("arm", arms), log["arm"].to_numpy()),
        *(
            pl.Series(f"context_{n}", column, nan_to_null=True)
            for n, column in enumerate(contexts.T)
        ),
        *(pl.Series(name, cells, strict=False) for name, cells in requests.items()),
        time=(pl.col("time") * 1e6).cast(pl.Datetime("us", "UTC")),
        # Successes arrive before failures expire, so from the first open row on the rewards
        # are a biased sample.
        waiting=pl.col("waiting").cum_max(),
    )


def _split_requests(rows: list[Any]) -> tuple[list[Any], dict[str, list[Any]]]:
    """Return rows that hold only contexts that are lists, and columns for the rest."""
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    plain, offer = rows.copy(), None
    for at, (*row, request) in enumerate(rows):
        if isinstance(request, str):
            context, _, position = logged_requests.load(request)
            plain[at] = *row, to_bytes(context) if isinstance(context, np.ndarray) else None
            if position in (None, 1):
                offer = request.partition("\n")[2] or None
            named = context.items() if isinstance(context, dict) else ()
            cells = {NAMED_CONTEXT + name: value for name, value in named}
            for name, cell in (cells | {"position": position, "offer": offer}).items():
                if cell is not None:
                    columns[name][at] = cell
    return plain, columns


def stored_dataframe(rows: list[Any]) -> "pl.DataFrame":
    """Return the rows that `STORED_ROWS` selects, with each context as a list of numbers.

    Requests that are kept as text have a column of their own.
    """
    import polars as pl

    listed = [(*row, from_bytes(it).tolist() if type(it) is bytes else None) for *row, it in rows]
    stored = pl.DataFrame(listed, _stored_schema(), orient="row")
    texts = [it if isinstance(it, str) else None for *_, it in rows]
    return stored.hstack([pl.Series("request", texts, pl.String)]) if any(texts) else stored


def restore_decisions(
    connection: Connection, learner: RequestLearner, stored: "pl.DataFrame"
) -> None:
    """Fill an empty log from a `stored_dataframe`."""
    import polars as pl

    schema = _stored_schema()
    texts = stored.get_column("request", default=pl.Series([None] * len(stored))).cast(pl.String)
    stored = pl.DataFrame([stored[name].cast(kind) for name, kind in schema.items()])
    lengths = stored["context"].list.len()
    if not (
        stored["arm"].is_between(0, len(learner.known) - 1).all()
        and set(lengths.drop_nulls()) <= {learner.features}
        and not (
            learner.algorithm.contextual
            and not learner.model
            and (lengths.is_null() & texts.is_null()).any()
        )
    ):
        raise ValueError("its decisions are not this bandit's")
    rows = (
        (*row, text or (context and to_bytes(np.array(context, float))))
        for (*row, context), text in zip(stored.rows(), texts, strict=True)
    )
    insert_decisions(connection, rows)


def _stored_schema() -> Any:
    import polars as pl

    kinds = dict(number=pl.Int64, token=pl.String, arm=pl.Int64, expired=pl.Boolean)
    floats = dict.fromkeys(COLUMNS.split(", "), pl.Float64)
    return {**floats, **kinds, "context": pl.List(pl.Float64)}
