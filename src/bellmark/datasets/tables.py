"""Reading a dataset from a table, by the conventions of `from_logs`."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Integers
from bellmark.core.errors import ModelError, suggestion
from bellmark.core.labels import Labels
from bellmark.datasets.arrays import conform, infer_action_space
from bellmark.datasets.cells import is_missing, read_column, refuse_missing
from bellmark.datasets.headings import ALIASES, infer_columns
from bellmark.datasets.schema import Column, Columns, Schema
from bellmark.envs import spaces
from bellmark.envs.spaces import Space
from bellmark.io.reading.header import heading_key
from bellmark.io.reading.table import InputTable, Source
from bellmark.jit.small_jobs import interpreted_if
from bellmark.models.builders.label_columns import LabelColumns
from bellmark.models.builders.logs import transitions
from bellmark.models.builders.logs.steps import EVERY_ROW, Step
from bellmark.models.builders.measure_columns import MeasureColumns
from bellmark.models.builders.tables import FEW_ROWS, PAYOFFS, payoff_column

# Up to these many, the values of a column of numbers are choices or states, and not amounts.
_MAX_WHOLE_CHOICES, _MAX_REAL_CHOICES, _MAX_STATES = 100, 20, 1_000
_MAX_COMBINATIONS, _FEWEST_TIMES = 1_000, 5


class _Steps(NamedTuple):
    """The rows that are steps, in order."""

    row: Integers
    next_row: Integers  # where the next observation is; its own row if nothing was observed
    terminated: Bools
    truncated: Bools


def read_dataset(
    source: Source,
    columns: dict[str, Any],
    step: Step | None,
    categories: Collection[str],
    action_space: Space[Any] | None,
    minimize: bool,
    **reading: Any,
) -> tuple[dict[str, Any], Schema]:
    """Return the keywords of a `Dataset`, and its schema."""
    found = LabelColumns.read(
        source,
        ["state", "action"],
        [*PAYOFFS, "next_state", "done", "truncated", "unit", "time"],
        numeric=PAYOFFS,
        aliases=ALIASES,
        columns=infer_columns(source, columns, **reading),
        **reading,
    )
    table, lists_next = found.table, found.has("next_state")
    payoff, minimize = payoff_column(table, minimize, MeasureColumns(None))
    is_category = _categories(found, categories)
    names = list(zip(*map(found.columns, ["state", "next_state"][: 1 + lists_next]), strict=True))
    observed = [read_column(table, pair, pair[0] in is_category) for pair in names]
    if "unit" in table and "time" not in table and not lists_next and len(observed) > 1:
        _refuse_unnamed_time(table, observed)
    taken = [
        read_column(table, [name], name in is_category, has_flags=action_space is not None)
        for name in found.columns("action")
    ]
    steps = _find_steps(found, step, [(column, array) for column, (array,) in taken])
    is_step = np.zeros(len(table), bool)
    is_step[steps.row] = True
    for name, (_, (array,)) in zip(found.columns("action"), taken, strict=True):
        refuse_missing(table, name, array, is_step)
    rewards = transitions.step_numbers(table, payoff, is_step)[steps.row]
    now, then = zip(
        *(
            _cells(table, it, arrays, steps)
            for it, (_, arrays) in zip(names, observed, strict=True)
        ),
        strict=True,
    )
    observation, now, then = _observation(Columns(tuple(it for it, _ in observed)), now, then)
    action, actions, action_space = _action(
        table, steps, [it for it, _ in taken], [it[steps.row] for _, (it,) in taken], action_space
    )
    return {
        "observations": now,
        "next_observations": then,
        "actions": actions,
        "rewards": -rewards if minimize else rewards,
        "terminated": steps.terminated,
        "truncated": steps.truncated if steps.truncated.any() else None,
        "observation_space": observation.space(),
        "action_space": action_space,
    }, Schema(observation, action, minimize)


def _categories(found: LabelColumns, headings: Collection[str]) -> set[str]:
    """Return the names of the columns that the user has declared to be categories."""
    columns = [*found.columns("state"), *found.columns("action")]
    names = {heading_key(found.table.heading(name)): name for name in columns}
    headings = [headings] if isinstance(headings, str) else headings
    for heading in headings:
        if heading_key(heading) not in names:
            raise ModelError(
                f"categories has {heading!r}, which is not a column of the observation or the "
                f"action.{suggestion(heading, map(found.table.heading, columns))}"
            )
    return {names[heading_key(heading)] for heading in headings}


def _find_steps(found: LabelColumns, step: Step | None, action: list[tuple[Column, Any]]) -> _Steps:
    table, lists_next = found.table, found.has("next_state")
    has_action = ~np.all([is_missing(array) for _, array in action], axis=0)
    if not lists_next and not any(name in table for name in ("unit", "time", "done", "truncated")):
        raise ModelError(
            f"{found.missing_next_state()} If each row follows from the one before, name the "
            "column of the episode or the time, with unit= or time= (--unit, --time)."
        )
    done, truncated = (
        table.flags(name) if name in table else np.zeros(len(table), bool)
        for name in ("done", "truncated")
    )
    if truncated.any() and done[truncated].all() and "done" in heading_key(table.heading("done")):
        done = done & ~truncated  # In older Gym and in Stable-Baselines3, a time limit is done too.
    rows, units = np.arange(len(table)), transitions.read_units(table)
    step = EVERY_ROW if lists_next else step  # No step is taken across a gap.
    times = transitions.read_history_times(table, step)
    if times is not None and "unit" not in table and len(np.unique(times.values)) < len(table):
        units = np.append(0, np.cumsum(done | truncated)[:-1]).astype(np.uint32)  # It starts again.
    with interpreted_if(len(table) <= FEW_ROWS):
        order, is_followed, is_gap = transitions.history_order(table, step, units, times)
    same_unit = is_followed | is_gap
    is_first = np.append(True, ~same_unit | (done | truncated)[order[:-1]])
    next_row: NDArray[Any] = rows
    is_step = has_action | ~done
    if not lists_next:
        is_followed &= ~truncated[order[:-1]]
        with interpreted_if(len(table) <= FEW_ROWS):
            next_row, done, is_step = transitions.follow_histories(
                order, is_followed, rows.astype(np.int32), has_action.astype(np.int32) - 1, done
            )
        is_unobserved = next_row == transitions.NOWHERE
        next_row = np.where(is_unobserved, rows, next_row)
        # Other steps need two rows. If endings needed one, they would look too likely.
        is_step[order[_at_time_limit(is_first, done[order]) & is_unobserved[order]]] = False
        if (is_gap := is_gap & ~is_first[1:]).any():
            if step is None and times is not None:
                labelled, continues = _labelled(*action[0]), ~is_first[1:]
                transitions.refuse_events(table, labelled, order, same_unit, continues, is_gap)
                transitions.refuse_recurring_gaps(table, times, order, continues, is_gap)
            is_step[order[1:][is_gap & is_unobserved[order[1:]]]] = False
    kept = is_step[order]
    if not kept.any():
        raise ModelError(
            f"{table.name} records no step. An episode needs two rows, or a row marked done."
        )
    row, episode = order[kept].astype(np.int64), np.cumsum(is_first)[kept]
    is_cut = np.append(episode[1:] != episode[:-1], "unit" in table or not lists_next)
    return _Steps(row, next_row[row], done[row], (is_cut | truncated[row]) & ~done[row])


def _at_time_limit(is_first: Bools, done: Bools) -> Bools:
    """Mark the rows that come as late as any in a history, if most histories are cut there."""
    first = np.flatnonzero(is_first)
    time = np.arange(len(done)) - np.repeat(first, np.diff(first, append=len(done)))
    is_latest = time == time.max()
    cut, ended = np.bincount(done[is_latest], minlength=2)
    return np.asarray(is_latest & (cut > max(ended, 1)))


def _refuse_unnamed_time(table: InputTable, observed: list[tuple[Column, Any]]) -> None:
    """Refuse a column that counts each unit's rows, but not in the order that they come in."""
    unit = transitions.read_units(table)
    order, longest = np.argsort(unit, kind="stable"), np.bincount(unit).max()
    same_unit = np.diff(unit[order]) == 0
    for column, (array, *_) in observed:
        seen, time = np.unique(array.reshape(len(array), -1)[:, 0], return_inverse=True)
        changes = np.diff(time[order])[same_unit]
        if (
            _FEWEST_TIMES <= len(seen) <= min(2 * longest, len(table) / _FEWEST_TIMES)
            and changes.min() < 0 < changes.max()
            and len(np.unique(unit.astype(np.int64) * len(seen) + time)) == len(table)
        ):
            raise ModelError(
                f"{table.name}: the column {column.name!r} looks like the time, and the rows are "
                "not in its order. Say which column orders them, with time= (--time)."
            )


def _labelled(column: Column, array: NDArray[Any]) -> dict[str, tuple[Labels, Any]]:
    """Return the actions as labels and positions, if they are choices."""
    if column.labels is not None:
        return {"action": (column.labels, array)}
    seen, positions = np.unique(array[:, 0], return_inverse=True)
    is_choice = len(seen) <= _MAX_WHOLE_CHOICES
    return {"action": (Labels("action", seen.tolist()), positions)} if is_choice else {}


def _cells(
    table: InputTable, names: tuple[str, ...], arrays: list[NDArray[Any]], steps: _Steps
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a column's value before and after each step. After an ending it may be empty."""
    for name, array, rows in [
        (names[0], arrays[0], steps.row),
        (names[-1], arrays[-1], steps.next_row[~steps.terminated]),
    ]:
        refuse_missing(table, name, array, np.bincount(rows, minlength=len(table)) > 0)
    now, then = arrays[0][steps.row], arrays[-1][steps.next_row]
    is_empty = is_missing(then)
    then[is_empty] = now[is_empty]
    return now, then


def _observation(columns: Columns, now: Any, then: Any) -> tuple[Columns, Any, Any]:
    """Join the columns. A lone column of small whole numbers lists states, as `Discrete` does."""
    (first, *others), both = columns.columns, np.concatenate([now[0], then[0]])
    is_lone = not others and first.labels is None and first.size is None
    if is_lone and _are_whole(both) and 0 <= both.min() <= both.max() < _MAX_STATES:
        columns = Columns((Column(first.name, Labels(first.name, range(int(both.max()) + 1))),))
        now, then = ([it[0].ravel().astype(np.int64)] for it in (now, then))
    return columns, columns.join(now), columns.join(then)


def _action(
    table: InputTable, steps: _Steps, columns: list[Column], arrays: list[Any], space: Any
) -> tuple[Columns, Any, Space[Any]]:
    """Return the columns of the action, its value at each step and its space."""
    given, values = Columns(tuple(columns)), np.column_stack(arrays).astype(float)
    has_labels = any(column.labels is not None for column in columns)
    if space is not None:
        if has_labels:
            raise ModelError(f"{table.name}: the actions are labels. Leave out action_space.")
        return _in_space(table, steps, given, values, space)
    most = _MAX_WHOLE_CHOICES if _are_whole(values) else min(_MAX_REAL_CHOICES, len(values) // 5)
    most = _MAX_COMBINATIONS if has_labels else most
    seen = np.unique(values[:: len(values) // 10_000 + 1], axis=0)  # Most amounts show in a sample.
    if len(seen) <= most:
        seen, positions = np.unique(values, axis=0, return_inverse=True)
    if len(seen) <= most:
        name, labels = ", ".join(given.names), _choices(given, seen)
        return Columns((Column(name, labels),)), positions.ravel(), spaces.Discrete(len(seen))
    if has_labels:
        raise ModelError(
            f"{table.name} has over {most:,} different actions in {', '.join(given.names)}. An "
            "action is either amounts or a choice among labels. Round the amounts to a few "
            "levels, or write the labels as numbers."
        )
    if _are_whole(values):
        return given, values, spaces.Box(values.min(axis=0), values.max(axis=0), dtype=np.int64)
    return given, values, infer_action_space(values)


def _in_space(
    table: InputTable, steps: _Steps, columns: Columns, values: Any, space: Any
) -> tuple[Columns, Any, Space[Any]]:
    values = conform("action", values, space, True, lambda at: table.where(int(steps.row[at])))
    if not isinstance(space, spaces.Discrete):
        return columns, values, space
    labels = Labels("action", range(int(space.start), int(space.start + space.n)))
    choices = Columns((Column(columns.names[0], labels),))
    return choices, values - space.start, spaces.Discrete(space.n)


def _choices(columns: Columns, seen: NDArray[Any]) -> Labels:
    """Return the label of each distinct row of codes and numbers."""
    cells, ends = [], np.cumsum([column.size or 1 for column in columns.columns])
    for column, part in zip(columns.columns, np.split(seen, ends[:-1], axis=1), strict=True):
        part = part.astype(np.int64) if _are_whole(part) else part
        is_list = column.size is not None
        cells.append(list(map(tuple, part.tolist())) if is_list else column.decode(part[:, 0]))
    if len(cells) == 1:
        return Labels("action", cells[0])
    return Labels("action", list(zip(*cells, strict=True))).named(columns.names)


def _are_whole(numbers: NDArray[Any]) -> bool:
    return bool((numbers == np.rint(numbers)).all() and np.abs(numbers).max() < 2**53)
