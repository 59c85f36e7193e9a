"""The rewards and measures of a table of rates: by event, and per unit of time."""

import re
from dataclasses import replace

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices, frozen, owners
from bellmark.core.errors import ModelError
from bellmark.core.mdp import MDP
from bellmark.core.measure import Measure
from bellmark.io.reading.header import without_unit
from bellmark.io.reading.table import InputTable
from bellmark.models.builders.measure_columns import MeasureColumns

_LUMP_SUMS, PER_TIME = ("reward", "cost"), ("reward_rate", "cost_rate")
_PER_UNIT = re.compile(r"[(\[].*(/|\bper\b)(?!\s*event)", re.IGNORECASE)
_PAYOFF = re.compile(r"(?<![a-z])(cost|reward)|[$€£¥]\s*(/|per\b)", re.IGNORECASE)
_TIME_UNIT = re.compile(
    r"(?:/|\bper\s)\s*(?:(s|secs?|seconds?)|(min|minutes?)|(h|hrs?|hours?)|(d|days?)"
    r"|(wk|weeks?)|(mo|months?)|(yr?|years?))\b",
    re.IGNORECASE,
)


class RateColumns:
    """Results are costs if every column is, or with `minimize`. Otherwise costs are subtracted."""

    def __init__(self, table: InputTable, minimize: bool | None, measures: MeasureColumns) -> None:
        self._table = table
        self._lump, self._per_time = (_one_of(table, names) for names in (_LUMP_SUMS, PER_TIME))
        names = [name for name in (self._lump, self._per_time) if name]
        if not names:
            raise ModelError(
                f"{table.name} has no column 'reward' or 'cost' for lump sums, and no "
                "'reward_rate' or 'cost_rate'. Add one, or say which it is with "
                "columns={'reward': 'HEADING'} (--columns reward=HEADING)."
            )
        if self._lump and self._lump not in table.chosen:
            _refuse_unclear_unit(table, self._lump, self._lump)
        if len(names) == 1 and names[0] not in table.chosen:
            _refuse_unread_payoff(table, names[0])
        if self._per_time:
            _refuse_two_time_units(table, self._per_time)
        self.minimize = bool(minimize) or all(name.startswith("cost") for name in names)
        self.measures_by_event: dict[str, str] = {}  # each one's column
        self._measures_per_time: dict[str, str] = {}
        for name in measures.names:
            own, per_time = measures.find(table, name), measures.find(table, f"{name}_rate")
            if not (own or per_time):
                raise measures.missing(table, name)
            if own and re.search(r"[ _]rate$", name, re.IGNORECASE):
                own, per_time = None, own
            if own:
                _refuse_unclear_unit(table, own, without_unit(name))
                self.measures_by_event[name] = own
            if per_time:
                self._measures_per_time[name] = per_time

    def lump_sums(self) -> Floats:
        if self._lump is None:
            return np.zeros(len(self._table))
        return self._signed(self._lump, self._table.numbers(self._lump))

    def with_reward_rates(self, mdp: MDP, state: Indices, action: Indices) -> MDP:
        """Add to the model what accrues per unit of time, given each row's state and action."""
        rates, measures = mdp.rates, dict(mdp.measures)
        assert rates is not None
        if (column := self._per_time) is not None:
            given = self._signed(column, self._by_pair(column, mdp, state, action))
            rates = rates._replace(reward_rate=frozen(mdp.sign * given + 0.0))
        for name, column in self._measures_per_time.items():
            amount, error = self._by_pair(column, mdp, state, action), 0.0
            if name in measures:
                amount += measures[name].amount
                error = measures[name].error + EPSILON * float(abs(amount).max(initial=0.0))
            measures[name] = Measure(frozen(amount), error)
        return replace(mdp, rates=rates, measures=measures)

    def _by_pair(self, name: str, mdp: MDP, state: Indices, action: Indices) -> Floats:
        table = self._table
        given = table.numbers(name, finite=False)
        table.refuse_infinite(name, np.isinf(given))
        rows = np.flatnonzero(~np.isnan(given))
        keys, firsts, pair = np.unique(
            state[rows].astype(np.int64) * len(mdp.actions) + action[rows], True, True
        )
        by_key = given[rows[firsts]]
        for at in np.flatnonzero(given[rows] != by_key[pair])[:1]:
            row = int(rows[at])
            raise ModelError(
                f"{table.where(row)}: the {name} of state {mdp.states[state[row]]!r}, action "
                f"{mdp.actions[action[row]]!r} is {given[row]:.12g}, but {by_key[pair[at]]:.12g} "
                "on another row. It is counted once, so write the same number on each of their "
                "rows, or leave all but one empty."
            )
        wanted = owners(mdp.first_pair) * len(mdp.actions) + mdp.pair_action
        found = np.where(np.isin(wanted, keys), np.searchsorted(keys, wanted), -1)
        return np.append(by_key, 0.0)[found]

    def _signed(self, name: str, numbers: Floats) -> Floats:
        return 0.0 - numbers if name.startswith("cost") and not self.minimize else numbers


def _refuse_unclear_unit(table: InputTable, column: str, name: str) -> None:
    if _PER_UNIT.search(heading := table.heading(column)):
        raise ModelError(
            f"{table.name}: the column {heading!r} may be paid once for each event, or per "
            f"unit of time. Head it {name!r} or '{name}_rate', to say which."
        )


def _refuse_unread_payoff(table: InputTable, found: str) -> None:
    """Either kind of reward is optional, so one under another heading would count as 0."""
    for heading in filter(_PAYOFF.search, table.other_headings):
        kind = "reward" if "reward" in heading.casefold() else "cost"
        name = kind if found in PER_TIME else f"{kind}_rate"
        raise ModelError(
            f"{table.name}: the column {heading!r} would be left out. If it is paid "
            f"{'once for each event' if found in PER_TIME else 'per unit of time'}, head it "
            f"{name!r}. To use only {table.heading(found)!r}, say so with "
            f"columns={{{found!r}: 'HEADING'}} (--columns {found}=HEADING)."
        )


def _refuse_two_time_units(table: InputTable, per_time: str) -> None:
    headings = table.heading("rate"), table.heading(per_time)
    if len({unit.lastindex for unit in map(_TIME_UNIT.search, headings) if unit}) > 1:
        raise ModelError(
            f"{table.name}: the columns {headings[0]!r} and {headings[1]!r} have different units "
            "of time. Convert one, so that both have the same."
        )


def _one_of(table: InputTable, names: tuple[str, str]) -> str | None:
    found = [name for name in names if name in table.chosen]
    found = found or [name for name in names if name in table]
    if len(found) > 1:
        raise ModelError(
            f"{table.name} has both a {names[0]} and a {names[1]} column. Say which to use with "
            f"columns={{{names[0]!r}: 'HEADING'}} (--columns {names[0]}=HEADING)."
        )
    return found[0] if found else None
