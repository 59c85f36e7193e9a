"""Daily closing prices: from a file, from a list, or synthetic."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats
from bellmark.core.errors import ModelError
from bellmark.core.system.dataframes import is_dataframe
from bellmark.io.reading.parsing.dates import DAY
from bellmark.io.reading.table import Source, TableFile
from bellmark.io.reading.times import read_times

_ALIASES = {
    "date": ["data", "datum", "fecha", "day", "datetime", "timestamp", "time", "observation date"],
    # Adjusted prices come first, since a split or a dividend is no loss.
    "price": ["adj close", "adjusted close", "close", "close/last", "last", "zamkniecie"],
}
# The range, seconds per unit and value on 1970-01-01 of each way to store a date as a count.
_DATE_COUNTS = [
    (10_000, 73_050, DAY, 25_569),  # a spreadsheet's serial numbers, from 1927 to 2099
    (1e8, 4e9, 1, 0),  # Unix time
    (1e11, 4e12, 0.001, 0),
]
_NAMING = "{name}_column='HEADING' (--set {name}_column=HEADING)"


class Prices(NamedTuple):
    """Oldest first."""

    dates: NDArray[Any]  # datetime64, or the numbers of days
    closes: Floats


def read_prices(
    source: Source | TableFile, date: str | None = None, price: str | None = None
) -> Prices:
    """Read a file, a DataFrame or a list of prices. `date` and `price` name the columns."""
    file = TableFile.of(source)
    if not (isinstance(file.source, str | PathLike) or is_dataframe(file.source)):
        return _from_list(file.source)
    columns = {name: heading for name, heading in [("date", date), ("price", price)] if heading}
    table = file.read(
        ["date", "price"],
        numeric=["price"],
        aliases=_ALIASES,
        columns=columns,
        naming=_NAMING,
    )
    (times, are_dates), closes = read_times(table, "date"), table.numbers("price", finite=False)
    rows = np.flatnonzero(~np.isnan(closes))  # Vendors list some holidays, with no price.
    for row in rows[~_is_valid(closes[rows])][:1]:
        raise ModelError(
            f"{table.where(row)}: the price is {table.cell('price', row)}. "
            "It must be above 0. Correct it, or remove the row."
        )
    rows = rows[np.argsort(times[rows], kind="stable")]
    for repeat in np.flatnonzero(np.diff(times[rows]) == 0)[:1]:
        first, second = rows[repeat : repeat + 2]
        raise ModelError(
            f"{table.where(second)}: the date {table.cell('date', second)} is also at "
            f"{table.where(first)}. Keep one row a date, and one stock a file."
        )
    return Prices(_dates(times[rows], are_dates), closes[rows])


def synthetic_prices(days: int, reversion: float, volatility: float, seed: int) -> Prices:
    """Return prices whose logarithm is an AR(1) process that reverts to log(100)."""
    shocks = np.random.default_rng(seed).normal(0, volatility, days)
    gaps = np.zeros(days)
    for day in range(1, days):
        gaps[day] = (1 - reversion) * gaps[day - 1] + shocks[day]
    with np.errstate(over="ignore"):
        return _from_list(100 * np.exp(gaps))


def _from_list(source: Any) -> Prices:
    try:
        closes = np.array(list(source) if isinstance(source, Iterable) else source, np.float64)
    except (TypeError, ValueError):
        closes = np.zeros(())
    if closes.ndim != 1:
        raise ModelError(
            "prices must be a file, a DataFrame, or a list of numbers with the oldest first."
        )
    for day in np.flatnonzero(~_is_valid(closes))[:1]:
        raise ModelError(f"The price at position {day} is {closes[day]}. It must be above 0.")
    return Prices(np.arange(len(closes)), closes)


def _is_valid(closes: Floats) -> NDArray[np.bool_]:
    return (closes > 0) & (closes < np.inf)


def _dates(times: Floats, are_dates: bool) -> NDArray[Any]:
    for least, most, unit, epoch in _DATE_COUNTS:
        if not are_dates and len(times) and least <= times[0] and times[-1] <= most:
            times, are_dates = np.rint((times - epoch) * unit), True
    if are_dates:
        moments = times.astype(np.int64).astype("datetime64[s]")
        days = moments.astype("datetime64[D]")
        return days if (days == moments).all() else moments.astype("datetime64[ms]")
    return times if (times % 1).any() else times.astype(np.int64)
