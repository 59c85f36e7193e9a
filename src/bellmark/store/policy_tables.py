"""A policy as a DataFrame, in the form that `evaluate` reads back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from bellmark.bandits.policy import BanditPolicy
from bellmark.core.arrays import Integers
from bellmark.core.controller import ObservationPolicy
from bellmark.core.labels import Labels, as_label
from bellmark.core.policy import policy_of
from bellmark.core.results.dataframes import label_column, label_columns
from bellmark.core.results.estimates import TableEstimates
from bellmark.core.results.resampling import led_by_origin
from bellmark.core.results.run import Estimates, Run
from bellmark.core.table_policy import NO_ACTION, TablePolicy, TimeIndexedPolicy
from bellmark.store.dispatch import HasDataFrame
from bellmark.tabular.policy import GreedyPolicy
from bellmark.tabular.states.growing_table import LabelIndexer


def policy_table(result: Any) -> pl.DataFrame | None:
    """Return the table of a result or of a bare policy, or None if its states cannot be listed."""
    if isinstance(result, HasDataFrame):
        frame: pl.DataFrame = result.to_frame()
        return frame
    if isinstance(policy := policy_of(result), ObservationPolicy):
        return policy.table()
    if not isinstance(result, Run):
        return _tabulate(policy, policy if isinstance(policy, GreedyPolicy) else None)
    table = _tabulate(result.policy, result.estimates)
    if table is None:
        return None
    resampling, has_horizon = result.resampling, result.objective and result.objective.horizon
    if resampling and "value" in table.columns and not has_horizon:
        return resampling.added_to(table)
    return led_by_origin(table, str(resampling or result.origin))


def _tabulate(policy: Any, estimates: Estimates | None) -> pl.DataFrame | None:
    value = None if estimates is None else estimates.value
    if isinstance(policy, TablePolicy):
        return _TableBuilder(policy.states, policy.actions, value).stationary(policy.choices)
    if isinstance(policy, TimeIndexedPolicy):
        return _TableBuilder(policy.states, policy.actions, value).by_time(policy)
    if isinstance(estimates, TableEstimates):  # It learnt the values of a policy that was given.
        states = estimates.mdp.states
        values = pl.Series("value", estimates.tables[0][: len(states)], pl.Float64)
        return pl.DataFrame([*label_columns("state", states), values])
    if isinstance(policy, GreedyPolicy) and isinstance(policy.growing_table.indexer, LabelIndexer):
        legal = policy.growing_table.indexer.actions_by_state()
        choices = np.array([policy.choose(*pair) for pair in legal.items()], np.int64)
        actions = Labels("action", list(map(as_label, policy.actions)))
        return _TableBuilder(Labels("state", list(legal)), actions, value).stationary(choices)
    if isinstance(policy, BanditPolicy) and not policy.needs_context:
        means, best = policy.q(), policy()
        return pl.DataFrame(
            [
                label_column("arm", Labels("arm", list(means))),
                pl.Series("mean", np.array(list(means.values())), nan_to_null=True),
                pl.Series("chosen", [arm == best for arm in means]),
            ]
        )
    return None


class _TableBuilder(NamedTuple):
    states: Labels
    actions: Labels
    value: Callable[..., float] | None

    def stationary(self, choices: Integers) -> pl.DataFrame:
        columns = self._columns(None, choices)
        if self.value is not None:
            columns.append(pl.Series("value", list(map(self.value, self.states)), pl.Float64))
        return pl.DataFrame(columns)

    def by_time(self, policy: TimeIndexedPolicy) -> pl.DataFrame:
        """Return a row for each state's first decision and for each change in it."""
        current, found = np.full(len(self.states), NO_ACTION), []
        for time in policy.change_times():
            choices = policy.at(time).choices
            rows = np.flatnonzero((choices != current) & (choices != NO_ACTION))
            current[rows] = choices[rows]
            found.append((np.full(len(rows), time), rows, choices[rows]))
        times, rows, choices = map(np.concatenate, zip(*found, strict=True))
        columns = [pl.Series("time", times), *self._columns(rows, choices)]
        if self.value is not None:
            entries = zip(rows.tolist(), times.tolist(), strict=True)
            values = [self.value(self.states[row], time=time) for row, time in entries]
            columns.append(pl.Series("value", values, pl.Float64))
        return pl.DataFrame(columns)

    def _columns(self, rows: Integers | None, choices: Integers) -> list[pl.Series]:
        return [
            *label_columns("state", self.states, rows),
            label_column("action", self.actions, choices),
        ]
