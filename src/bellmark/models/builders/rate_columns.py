"""The rewards of a table of rates: lump sums by event, and reward rates by state and action."""

import re
from dataclasses import replace

import numpy as np

from bellmark.core.arrays import Floats, Indices, frozen
from bellmark.core.errors import ModelError
from bellmark.core.mdp import MDP
from bellmark.io.reading.table import InputTable

_LUMP_SUMS, PER_TIME = ("reward", "cost"), ("reward_rate", "cost_rate")
_PER_UNIT = re.compile(r"[(\[].*(/|\bper\b)(?!\s*event)", re.IGNORECASE)


class RateColumns:
    """Results are costs if every column is, or with `minimize`. Otherwise costs are subtracted."""

    def __init__(self, table: InputTable, minimize: bool | None) -> None:
        self._table = table
        self._lump, self._per_time = (_one_of(table, names) for names in (_LUMP_SUMS, PER_TIME))
        names = [name for name in (self._lump, self._per_time) if name]
        if not names:
            raise ModelError(
                f"{table.name} has no column 'reward' or 'cost' for lump sums, and no "
                "'reward_rate' or 'cost_rate'. Add one, or say which it is with "
                "columns={'reward': 'HEADING'} (--columns reward=HEADING)."
            )
        lump = self._lump
        if lump and lump not in table.chosen and _PER_UNIT.search(heading := table.heading(lump)):
            raise ModelError(
                f"{table.name}: the column {heading!r} may be paid once for each event, or per "
                f"unit of time. Head it {lump!r} or '{lump}_rate', to say which."
            )
        self.minimize = bool(minimize) or all(name.startswith("cost") for name in names)

    def lump_sums(self) -> Floats:
        if self._lump is None:
            return np.zeros(len(self._table))
        return self._signed(self._lump, self._table.numbers(self._lump))

    def with_reward_rates(self, mdp: MDP, state: Indices, action: Indices) -> MDP:
        """Add to the model the reward rates, given each row's state and action."""
        table, name = self._table, self._per_time
        assert mdp.rates is not None
        if name is None:
            return mdp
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
        owner = np.repeat(np.arange(len(mdp.states)), np.diff(mdp.first_pair))
        wanted = owner * len(mdp.actions) + mdp.pair_action
        found = np.where(np.isin(wanted, keys), np.searchsorted(keys, wanted), -1)
        reward_rate = mdp.sign * self._signed(name, np.append(by_key, 0.0))[found] + 0.0
        return replace(mdp, rates=mdp.rates._replace(reward_rate=frozen(reward_rate)))

    def _signed(self, name: str, numbers: Floats) -> Floats:
        return 0.0 - numbers if name.startswith("cost") and not self.minimize else numbers


def _one_of(table: InputTable, names: tuple[str, str]) -> str | None:
    found = [name for name in names if name in table.chosen]
    found = found or [name for name in names if name in table]
    if len(found) > 1:
        raise ModelError(
            f"{table.name} has both a {names[0]} and a {names[1]} column. Say which to use with "
            f"columns={{{names[0]!r}: 'HEADING'}} (--columns {names[0]}=HEADING)."
        )
    return found[0] if found else None
