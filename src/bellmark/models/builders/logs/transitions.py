"""Extracting transitions from a log, which lists them or holds histories."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.system.threads import in_parallel
from bellmark.io.reading.numbering import unique_inverse
from bellmark.io.reading.spellings import refuse_two_spellings
from bellmark.io.reading.table import InputTable, Source
from bellmark.io.reading.times import Times, read_times
from bellmark.jit.decorators import lean
from bellmark.jit.small_jobs import interpreted_if
from bellmark.models.assemble.normalise import sort_keys
from bellmark.models.builders.label_columns import Columns, LabelColumns
from bellmark.models.builders.logs.gaps import recurring_gap, uneven_group
from bellmark.models.builders.logs.steps import (
    EVERY_ROW,
    Histories,
    Step,
    example_step,
    step_seconds,
    steps_between,
)
from bellmark.models.builders.measure_columns import MeasureColumns
from bellmark.models.builders.tables import ALIASES, FEW_ROWS, PAYOFFS, payoff_column
from bellmark.models.options import Options, terminal_mask

Positions = NDArray[np.int32]  # Among labels, or NOWHERE.
NOWHERE = -1  # The next state of a transition that is done and names none.
_SAMPLE_ROWS = 50_000


@dataclass(frozen=True, kw_only=True)
class Transitions:
    """One entry per observed step. States and actions are positions among the labels."""

    table: InputTable
    notes: dict[str, Any]
    states: Labels
    actions: Labels
    terminal: Bools  # [states]: as declared
    minimize: bool
    gaps: int  # The steps that are left out because a history skips rows there.
    row: Integers  # Where in the table each step is.
    state: Positions
    action: Positions
    reward: Floats
    measures: Mapping[str, Floats]
    next_state: Positions
    done: Bools
    weight: Floats | None  # The weight of each step, if not 1.


def read_transitions(
    source: Source,
    unit: str | None,
    time: str | None,
    step: Step | None,
    columns: Columns | None,
    measures: MeasureColumns,
    options: Options,
    sheet: str | None,
    encoding: str | None,
) -> Transitions:
    if time is None and step not in (None, EVERY_ROW):
        raise ModelError(
            "step is an interval between times. Name their column with time= (--time)."
        )
    history = {name: given for name, given in [("unit", unit), ("time", time)] if given is not None}
    measured = measures.aliases()
    found = LabelColumns.read(
        source,
        ["state", "action"],
        [*PAYOFFS, "next_state", "done", "truncated", *history, *measured],
        numeric=[*PAYOFFS, *measured],
        aliases=ALIASES | {"done": ["terminated"]} | measured,
        columns={**(columns or {}), **history},
        sheet=sheet,
        encoding=encoding,
    )
    table, lists_next = found.table, found.has("next_state")
    if not lists_next and not history:
        raise ModelError(
            f"{found.missing_next_state()} If it holds histories, name the columns "
            "that identify the history and the time, with unit= and time= (--unit, --time)."
        )
    payoff, minimize = payoff_column(table, options.get("minimize"), measures)
    jobs: list[Callable[[], Any]] = [
        partial(_read_labels, found, ["state", "next_state"] if lists_next else ["state"]),
        partial(_read_labels, found, ["action"]),
    ]
    if not lists_next:
        jobs += [partial(read_units, table), partial(read_history_times, table, step)]
    is_small = len(table) <= FEW_ROWS
    read = list(map(call, jobs)) if is_small else in_parallel(call, jobs)
    (states, (state, *listed)), (actions, (action,)), *units_and_times = read
    table.refuse_empty("state", state < 0)
    terminal = terminal_mask(states, options.get("terminal"))
    done = table.flags("done") if "done" in table else np.zeros(len(table), bool)
    weight = None
    if listed:
        next_state, is_step, gaps = listed[0], ~terminal.take(state), 0
        table.refuse_empty("next_state", is_step & ~done & (next_state < 0))
    else:
        with interpreted_if(is_small):
            order, is_followed, is_gap = history_order(table, step, *units_and_times)
            same_unit, stops = is_followed | is_gap, done
            if "truncated" in table:  # The row after a time limit begins another episode.
                is_followed &= ~(truncated := table.flags("truncated")).take(order[:-1])
                stops = done | truncated
            next_state, done, is_step = follow_histories(order, is_followed, state, action, done)
        if is_gap.any() and done.any():
            is_nonterminal = (action >= 0) & ~(done & (next_state == NOWHERE))
            weight = _weights(
                state.astype(np.int64) * len(actions) + action, is_nonterminal, is_step
            )
        is_live = ~terminal.take(state)
        is_step &= is_live
        gaps = 0
        if is_gap.any():
            continues = (is_live & ~stops).take(order[:-1]) & same_unit
            gaps = int(np.count_nonzero(is_gap & continues))
            if step is None:
                labelled = {"state": (states, state), "action": (actions, action)}
                refuse_events(table, labelled, order, same_unit, continues, is_gap)
                refuse_recurring_gaps(table, units_and_times[1], order, continues, is_gap)
    table.refuse_empty("action", is_step & (action < 0))
    reward = step_numbers(table, payoff, is_step)
    amounts = {
        name: step_numbers(table, column, is_step)
        for name, column in measures.columns(table).items()
    }
    row = np.flatnonzero(is_step)
    if not len(row):
        raise ModelError(
            f"{table.name} records no transition. A history needs two rows or a row marked done, "
            "and rows in terminal states do not count."
        )
    kept = slice(None) if len(row) == len(table) else row
    return Transitions(
        table=table,
        notes=found.notes,
        states=states,
        actions=actions,
        terminal=terminal,
        minimize=minimize,
        gaps=gaps,
        row=row,
        state=state[kept],
        action=action[kept],
        reward=reward[kept],
        measures={name: amount[kept] for name, amount in amounts.items()},
        next_state=next_state[kept],
        done=done[kept],
        weight=None if weight is None else weight[kept],
    )


def step_numbers(table: InputTable, column: str, is_step: Bools) -> Floats:
    numbers = table.numbers(column, finite=False)
    table.refuse_infinite(column, is_step & ~np.isfinite(numbers))
    return numbers


def _read_labels(columns: LabelColumns, names: list[str]) -> tuple[Labels, list[Positions]]:
    """Return the labels in these columns and their positions, with NOWHERE for an empty cell."""
    found, codes = columns.labels(*names, is_log=True)
    is_label = np.array([label is not None for label in found.items])
    if is_label.all():
        return found, [column.view(np.int32) for column in codes]
    position = np.where(is_label, np.cumsum(is_label) - 1, NOWHERE).astype(np.int32)
    labels = found.with_items([label for label in found.items if label is not None])
    return labels, [position.take(column) for column in codes]


def read_units(table: InputTable) -> Indices:
    if "unit" not in table:
        return np.zeros(len(table), np.uint32)
    units, (unit,) = table.labels("unit")
    refuse_two_spellings(table, "unit", units)
    return unit


def read_history_times(table: InputTable, step: Step | None) -> Times | None:
    if "time" not in table:
        return None
    return read_times(table, "time", step_seconds(step), step == EVERY_ROW)


def follow_histories(
    order: Indices, is_followed: Bools, state: Positions, action: Positions, done: Bools
) -> tuple[Positions, Bools, Bools]:
    """Return each row's next state, whether that ends the episode, and whether it is a step."""
    # A row marked done that has no action only shows where the step before it ended.
    is_ending = done & (action < 0)
    next_state, done = np.full(len(state), NOWHERE, np.int32), done.copy()
    _follow(order, is_followed, state, is_ending, next_state, done)
    return next_state, done, ~is_ending & (done | (next_state != NOWHERE))


@lean
def _follow(
    order: Indices,
    is_followed: Bools,
    state: Positions,
    is_ending: Bools,
    next_state: Positions,
    done: Bools,
) -> None:
    for at in range(len(is_followed)):
        row, following = order[at], order[at + 1]
        if is_followed[at] and not done[row]:
            next_state[row], done[row] = state[following], is_ending[following]


def _weights(pair: Integers, is_nonterminal: Bools, is_step: Bools) -> Floats:
    """Reweight the non-terminal steps of each pair to make up for those lost at gaps.

    A terminal step counts even before a gap, so termination would otherwise look too likely.
    """
    _, pairs = np.unique(pair[is_nonterminal], return_inverse=True)
    followed = np.maximum(np.bincount(pairs, is_step[is_nonterminal]), 1)
    weight = np.ones(len(pair))
    weight[is_nonterminal] = (np.bincount(pairs) / followed)[pairs]
    return weight


def history_order(
    table: InputTable, step: Step | None, unit: Indices, times: Times | None
) -> tuple[Indices, Bools, Bools]:
    """Return the rows by unit and time, and whether a step or a gap lies between each two."""
    order, same_unit = _by_unit(unit)
    if times is None:
        return order, same_unit, np.zeros_like(same_unit)
    time, are_dates = times
    histories = Histories(Times(time.take(order), are_dates), same_unit)
    intervals = np.diff(histories.times.values)
    if ((intervals < 0) & same_unit).any():  # Most logs already have each unit's rows in order.
        by_time = _stable_order(unique_inverse(time)[1])[1]
        order = by_time.take(_by_unit(unit.take(by_time))[0])
        histories = Histories(Times(time.take(order), are_dates), same_unit)
        intervals = np.diff(histories.times.values)
    for at in np.flatnonzero((intervals == 0) & same_unit)[:1]:
        raise _repeated_time_error(table, int(order[at]), int(order[at + 1]))
    steps = steps_between(histories, step)
    if steps is None:
        raise _unclear_step_error(table, example_step(histories))
    for at in np.flatnonzero(steps < 1)[:1]:
        first, second = order[np.flatnonzero(same_unit)[at] :][:2].tolist()
        raise ModelError(
            f"{table.where(second)}: the time {table.cell('time', second)} is less than a step of "
            f"{step} after {table.cell('time', first)}, at {table.where(first)}. Remove one row, "
            f"give a shorter step, or count every row as a step with step={EVERY_ROW!r}."
        )
    is_gap = np.zeros_like(same_unit)
    is_gap[same_unit] = steps > 1
    return order, same_unit & ~is_gap, is_gap


def _stable_order(keys: Indices) -> tuple[Indices, Indices]:
    """Return where each key begins once sorted, and the order that sorts them."""
    first, order = sort_keys(keys, int(keys.max()) + 1)
    return first, np.arange(len(keys), dtype=np.uint32) if order is None else order


def _by_unit(unit: Indices) -> tuple[Indices, Bools]:
    """Return the rows by unit, and whether the next has the same unit as each."""
    first, order = _stable_order(unit)
    is_first = np.zeros(len(unit) + 1, bool)
    is_first[first] = True
    return order, ~is_first[1:-1]


def refuse_events(
    table: InputTable,
    labelled: Mapping[str, tuple[Labels, Positions]],
    order: Indices,
    same_unit: Bools,
    continues: Bools,
    is_gap: Bools,
) -> None:
    """Refuse gaps that depend on the state or action: dropping them would bias the model."""
    # A missing row at either end of a history leaves no gap, so the step beside it proves nothing.
    before = continues & (is_gap | np.append(same_unit[1:], False))
    after = continues & (is_gap | np.append(False, same_unit[:-1]))
    tests = [("after", kind, order[:-1], before) for kind in labelled]
    # A missing ending would put a gap before each start.
    if "state" in labelled and np.array_equal(continues, same_unit):
        tests.append(("before", "state", order[1:], after))
    for side, kind, rows, counted in tests:
        labels, positions = labelled[kind]
        group = positions.take(rows)
        known = counted & (group >= 0)
        if found := uneven_group(group[known], is_gap[known]):
            index, gaps, count = found
            raise ModelError(
                f"{table.name}: {gaps:,} of {count:,} intervals {side} the {kind} "
                f"{labels[index]!r} are longer than one step, against "
                f"{is_gap[known].mean():.0%} of all intervals, so "
                "this does not look like rows missing at random. If the rows are events, each one "
                f"step after the last, give step={EVERY_ROW!r} (--step {EVERY_ROW}). If they were "
                "due at a fixed interval, give that as step= to leave out the long intervals."
            )


def refuse_recurring_gaps(
    table: InputTable, times: Times, order: Indices, continues: Bools, is_gap: Bools
) -> None:
    """Refuse gaps that follow a schedule: each would drop the same step of the cycle."""
    at = np.flatnonzero(continues[:_SAMPLE_ROWS])
    start, end = times.values.take(order[at]), times.values.take(order[at + 1])
    if (found := recurring_gap(start, end - start, is_gap[at], times.are_dates)) is not None:
        first, second = order[at[found] :][:2].tolist()
        raise ModelError(
            f"{table.where(second)}: the time jumps from {table.cell('time', first)} to "
            f"{table.cell('time', second)}, and such jumps recur at a fixed period, so this does "
            "not look like rows missing at random. If no rows were due then, give "
            f"step={EVERY_ROW!r} (--step {EVERY_ROW}), or write the times as full dates. To leave "
            "out the steps across the jumps, give the usual interval as step=."
        )


def _repeated_time_error(table: InputTable, first: int, second: int) -> ModelError:
    whose = f" for {table.cell('unit', second)!r}" if "unit" in table else ""
    remedy = "Remove one, or make the times finer"
    if "unit" not in table:
        remedy = "If they belong to different histories, give unit= (--unit)"
    return ModelError(
        f"{table.where(second)}: the time {table.cell('time', second)} occurs twice{whose}, "
        f"here and at {table.where(first)}, so their order is unknown. {remedy}."
    )


def _unclear_step_error(table: InputTable, step: str) -> ModelError:
    example = f"step={step} (--step {step})"
    return ModelError(
        f"{table.name}: the times are not evenly spaced, so it is unclear where rows are missing. "
        f"If rows were due at a fixed interval, give it, as in {example}. If they are events, "
        f"each one step after the last, give step={EVERY_ROW!r} (--step {EVERY_ROW})."
    )
