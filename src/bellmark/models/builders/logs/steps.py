"""Counting the time steps between the rows of a history, to find where rows are missing."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from numbers import Real
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.errors import ModelError
from bellmark.io.reading.parsing.dates import DAY, MONTH
from bellmark.io.reading.times import Times
from bellmark.models.builders.logs.gaps import log_likelihood_ratio

Step = str | float | timedelta
EVERY_ROW = "row"

_SECONDS_IN = {
    name: seconds
    for seconds, names in [
        (0.001, "ms millisecond"),
        (1, "s sec second"),
        (60, "min minute"),
        (3600, "h hr hour hourly"),
        (DAY, "d day daily"),
        (7 * DAY, "w week weekly"),
        (MONTH, "mo month monthly"),
        (3 * MONTH, "q quarter quarterly"),
        (12 * MONTH, "y year yearly"),
    ]
    for name in names.split()
}
_DURATION = re.compile(r"(\d+\.?\d*)? *([a-z]+?)")
_BUSINESS_DAY = re.compile(r"(1 *)?(business[ _-]?|working |week)days?")
_WEEKDAYS = np.arange(7) < 5
_TOLERANCE = 0.25  # How far from a whole number of steps a regular interval may be.
_REGULAR_SHARE = 0.9
_LEAST_SINGLE_SHARE = 0.4  # With fewer single steps, the rows may as well be irregular events.


class Histories(NamedTuple):
    """Times in order, one unit after another."""

    times: Times
    same_unit: Bools  # [rows - 1]: whether the next row is in the same history

    def intervals(self, values: Floats | Integers) -> Floats:
        """Return the differences of a per-row value between consecutive rows of a unit."""
        return np.diff(values)[self.same_unit].astype(float, copy=False)


def steps_between(histories: Histories, step: Step | None) -> Floats | None:
    """Return the number of steps in each interval, or None if the step cannot be inferred."""
    if step is None:
        return _inferred_steps(histories)
    text = step.strip().lower() if isinstance(step, str) else ""
    if text == EVERY_ROW:
        return np.ones(np.count_nonzero(histories.same_unit))
    if histories.times.are_dates and _BUSINESS_DAY.fullmatch(text):
        days = _days(histories)
        week = _working_week(days)
        return _working_days(histories, days, _WEEKDAYS if week.all() else week)
    length = _length(step, histories.times.are_dates)
    intervals = histories.intervals(histories.times.values) / length
    steps = np.rint(intervals)
    if (np.abs(intervals - steps) > _TOLERANCE).any():  # Rows may come at any time in their period.
        for periods in _period_numbers(histories.times, length):
            if (counted := histories.intervals(periods)).all():
                return counted
    return steps


def step_seconds(step: Step | None) -> float:
    """Return the seconds in a step such as "2 weeks", or NaN if it is not a duration."""
    if isinstance(step, timedelta):
        return step.total_seconds()
    if _BUSINESS_DAY.fullmatch(text := str(step).strip().lower()):
        return DAY
    if not (match := _DURATION.fullmatch(text)):
        return math.nan
    unit = _SECONDS_IN.get(match[2]) or _SECONDS_IN.get(match[2].removesuffix("s"), math.nan)
    return float(match[1] or 1) * unit


def example_step(histories: Histories) -> str:
    """Return a value of `step` that is near the shorter intervals, for an error message."""
    interval = np.quantile(histories.intervals(histories.times.values), 0.25, method="lower")
    if not histories.times.are_dates:
        return f"{interval:g}"
    examples = ["1 second", "1 min", "15 min", "1 hour", "1 day", "1 week", "1 month", "1 year"]
    step = min(examples, key=lambda text: abs(math.log(step_seconds(text) / interval)))
    has_days_off = step == "1 day" and not _working_week(_days(histories)).all()
    return repr("business day" if has_days_off else step)


def _length(step: Step, are_dates: bool) -> float:
    """Return a step in the units of the times."""
    length = step_seconds(step) if are_dates else math.nan
    if not are_dates and isinstance(step, str | Real) and not isinstance(step, np.timedelta64):
        with suppress(ValueError):
            length = float(step)
    if not 0 < length < math.inf:
        remedy = (
            "dates, so give a duration such as '1 month', '2 weeks', '15 min' or 'business day'"
            if are_dates
            else "numbers, so give a number above 0"
        )
        raise ModelError(
            f"step is {step!r}. The times are {remedy}, or {EVERY_ROW!r} for a step at every row."
        )
    return length


def _period_numbers(times: Times, length: float) -> Iterator[Floats]:
    """Number the period that each time falls in, and then the one whose start is nearest."""
    values = times.values
    if times.are_dates and (months := round(length / MONTH)) and length == months * MONTH:
        yield np.floor(values.astype("datetime64[s]").astype("datetime64[M]").astype(int) / months)
        return
    if times.are_dates:
        values = values - 4 * DAY  # Weeks begin on Monday, and 1970 began on a Thursday.
    yield np.floor(values / length)
    yield np.rint(values / length)


def _inferred_steps(histories: Histories) -> Floats | None:
    """Take the shortest intervals as one step, if the others are multiples of it."""
    intervals = histories.intervals(histories.times.values)
    if not len(intervals) or intervals.min() == intervals.max():
        return np.ones(len(intervals))
    length = intervals.min()
    for limit in (1.75, 1.5):  # The second pass corrects for a shortest interval that came early.
        length = np.quantile(intervals[intervals < limit * length], 0.5, method="lower")
    intervals = intervals / length
    steps = np.rint(intervals)
    errors = np.abs(intervals - steps)[steps <= 4]  # A longer one is a gap, whatever its length.
    is_regular = (errors < _TOLERANCE).mean() >= _REGULAR_SHARE
    if steps.min() < 1 or not (is_regular or (steps.max() == 1 and _has_no_gaps(intervals))):
        return None
    if histories.times.are_dates and abs(length / DAY - 1) < _TOLERANCE:
        steps = _without_days_off(histories, steps)
    return steps if (steps == 1).mean() >= _LEAST_SINGLE_SHARE else None


def _has_no_gaps(intervals: Floats) -> bool:
    """Say whether every interval is too short to hide a missing row."""
    return bool(intervals.max() < 1.5 * intervals.min())


def _without_days_off(histories: Histories, steps: Floats) -> Floats:
    """Skip the days of the week that have too few rows for those to be missing at random."""
    days = _days(histories)
    if (week := _working_week(days)).all():
        return steps
    working = _working_days(histories, days, week)
    missing_share = ((working - 1).sum() + 1) / (working.sum() + 2)
    skipped = (steps - working).sum()
    days_off = skipped + _rows_by_weekday(days)[~week].sum()
    is_clear = skipped > missing_share * days_off and (
        log_likelihood_ratio(skipped, days_off, missing_share) > math.log(1000)
    )
    return working if is_clear and working.all() else steps


def _days(histories: Histories) -> Integers:
    """Return days since 1970, counted so that rows a day apart stay so when the clocks change."""
    days = histories.times.values / DAY
    return np.array(np.rint(days - days[0] % 1), np.int64)


def _rows_by_weekday(days: Integers) -> Integers:
    """Count the rows on each day of the week, from Monday."""
    return np.bincount((days + 3) % 7, minlength=7)


def _working_week(days: Integers) -> Bools:
    """Mark the days of the week on which rows are due. An occasional extra day is not one."""
    rows = _rows_by_weekday(days)
    usual = rows[2 * rows > rows.max()].mean()
    is_significant = (usual - rows > 3 * np.sqrt(usual + rows)) & (np.ptp(days) >= 28)
    is_unused = (rows == 0) & (np.count_nonzero(rows) >= 5)
    week: Bools = (2 * rows > usual) | (_WEEKDAYS & ~is_significant & ~is_unused)
    return week


def _working_days(histories: Histories, days: Integers, week: Bools) -> Floats:
    """Count the working days in each interval. A row on a day off adds a step of its own."""
    weeks, weekday = np.divmod(days + 3, 7)
    steps = histories.intervals(weeks * week.sum() + np.cumsum(week)[weekday])
    if (is_extra := ~week[weekday[1:]]).any():
        steps += (is_extra & (np.diff(days) > 0))[histories.same_unit]
    return steps
