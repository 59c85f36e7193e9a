"""Estimating a model from logged transitions."""

import re
from dataclasses import replace
from itertools import compress
from numbers import Integral
from typing import Unpack

import numpy as np

from bellmark.core.arrays import Bools, Indices, Integers, frozen
from bellmark.core.errors import ModelError, suggestion, warn
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.io.reading.table import Source
from bellmark.jit.small_jobs import interpreted_if
from bellmark.models.assemble.build import assemble_outcomes, unused_terminal_label
from bellmark.models.builders.label_columns import Columns
from bellmark.models.builders.logs.counts import Outcomes, count_outcomes
from bellmark.models.builders.logs.steps import Step
from bellmark.models.builders.logs.transitions import (
    NOWHERE,
    Positions,
    Transitions,
    read_transitions,
)
from bellmark.models.builders.measure_columns import MeasureColumns, MeasureNames
from bellmark.models.builders.tables import FEW_ROWS
from bellmark.models.options import Options, check_options, start_probabilities

_FEWEST_MEASUREMENTS = 20
_DECIMALS = re.compile(r"\d[.,]\d*[1-9]")


def from_logs(
    source: Source,
    *,
    unit: str | None = None,
    time: str | None = None,
    step: Step | None = None,
    min_count: int = 1,
    drop_unfinished: bool = False,
    columns: Columns | None = None,
    measures: MeasureNames = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **options: Unpack[Options],
) -> MDP:
    """Estimate a model from a log, with the observed frequencies as transition probabilities.

    Args:
        source: A file or DataFrame with the columns `state`, `action`, `reward` or `cost`,
            `next_state`, and optionally `done`.
        unit: For histories, which have no `next_state`: the column that identifies each history.
        time: For histories: the column of numbers or dates that orders them.
        step: For histories: the time from one row to the next, such as `"1 month"`, a `timedelta`,
            or a number if the times are numbers. No step is counted across a longer gap. With
            `"row"`, each row is one step after the last, as in a log of events. By default it is
            inferred, and times that leave it unclear are refused.
        min_count: An action seen fewer times than this in a state is left out of that state.
        drop_unfinished: Drop the steps into states that have no logged action, instead of raising
            an error. This biases the estimate in favour of actions that lead there.
        columns: Other headings, as in `{"state": "condition"}`. A state or an action may span
            several: `{"state": ["age", "wear"]}`. The next state is then in `next_age` and
            `next_wear`, or in the columns listed for `"next_state"`.
        measures, sheet, encoding: As for `from_table`.

    `notes["counts"]` holds how often each pair was seen. `resample` tells how far a solution of
    the estimate can be trusted.
    """
    check_options(options)
    if not isinstance(min_count, Integral) or min_count < 1:
        raise ModelError(f"min_count is {min_count!r}. It must be a whole number from 1 up.")
    tracked = MeasureColumns(measures)
    log = read_transitions(source, unit, time, step, columns, tracked, options, sheet, encoding)
    with interpreted_if(len(log.row) <= FEW_ROWS):
        seen = count_outcomes(log)
    advice = _advice_on_real_numbers(log)
    try:
        outcomes = _usable_outcomes(log, seen, min_count, drop_unfinished)
    except ModelError as error:
        raise ModelError(advice or str(error)) from None
    if advice:
        warn(advice)
    states, position, next_position = _final_states(log, seen, outcomes)
    _check_start(log, states, options)
    action = outcomes.action
    is_offered = np.zeros(len(log.actions), bool)
    is_offered[action] = True
    options.update({"minimize": log.minimize, "terminal": None})
    with interpreted_if(len(action) <= FEW_ROWS):
        mdp = assemble_outcomes(
            states,
            log.actions.with_items(list(compress(log.actions.items, is_offered))),
            position,
            _renumber(action, is_offered),
            next_position,
            outcomes.weight / outcomes.pair_totals(outcomes.weight),
            outcomes.reward,
            options,
            measures=dict(zip(log.measures, outcomes.measures.T, strict=True)),
            ends=np.bincount(position, minlength=len(states)) == 0,
            borrowed=False,
        )
    notes = {"counts": frozen(_pair_counts(outcomes, outcomes is seen)), "logged": len(log.row)}
    return replace(mdp, notes=notes | {"gaps": log.gaps} | log.notes)


def _advice_on_real_numbers(log: Transitions) -> str:
    """Say what to do if the states are measurements, which hardly ever repeat."""
    if not _FEWEST_MEASUREMENTS <= len(log.row) < 2 * len(log.states):
        return ""
    sample = log.states[:: len(log.states) // _FEWEST_MEASUREMENTS + 1]
    if 2 * sum(bool(_DECIMALS.search(str(label))) for label in sample) < len(sample):
        return ""
    return (
        f"{log.table.name} has {len(log.states):,} different states in {len(log.row):,} steps, as "
        "they hold real numbers, and from_logs counts each as a state of its own. To learn from "
        "such a log, use Dataset.from_table (--offline in place of --logs). Or round the numbers "
        "to a few levels."
    )


def _renumber(positions: Positions, is_used: Bools) -> Indices:
    """Renumber the codes after the unused labels are removed."""
    if is_used[: positions.max() + 1].all():
        return positions.view(np.uint32)
    return (np.cumsum(is_used, dtype=np.uint32) - 1).take(positions)


def _pair_counts(outcomes: Outcomes, is_whole: bool) -> Integers:
    """Return how often each pair was seen, in the model's order: by first appearance."""
    counts = np.bincount(outcomes.pair, outcomes.times_seen).astype(np.int64)
    if is_whole:
        return counts
    first = np.full(len(counts), len(outcomes.pair))
    np.minimum.at(first, outcomes.pair, np.arange(len(outcomes.pair)))
    return counts[np.argsort(first, kind="stable")[: np.count_nonzero(counts)]]


def _usable_outcomes(
    log: Transitions, outcomes: Outcomes, min_count: int, drop_unfinished: bool
) -> Outcomes:
    """Keep the outcomes of the pairs that are offered."""
    while True:
        if min_count > 1:
            outcomes = outcomes.only(outcomes.pair_totals(outcomes.times_seen) >= min_count)
        if not len(outcomes.step):
            left = " that leads on to a known state" if drop_unfinished else ""
            raise ModelError(
                f"{log.table.name} has no pair{left} seen at least {min_count:,} times. "
                "Lower min_count (--min-count), declare terminal states or collect more rows."
            )
        is_known = log.terminal.copy()
        is_known[outcomes.state] = True
        stops = ~is_known.take(outcomes.next_state) & ~outcomes.done
        if not stops.any():
            return outcomes
        if not drop_unfinished:
            raise _dead_end_error(log, np.sort(outcomes.step[stops]), is_known, min_count)
        outcomes = outcomes.only(~stops)


def _dead_end_error(
    log: Transitions, steps: Indices, is_known: Bools, min_count: int
) -> ModelError:
    index, *others = dict.fromkeys(log.next_state[steps].tolist())
    label = log.states[index]
    if index in log.state:
        cause = f"where no action was seen min_count={min_count} times."
        remedy = "lower min_count (--min-count)"
    else:
        known = (log.states[other] for other in np.flatnonzero(is_known))
        hint = suggestion(label, known) if isinstance(label, str) else ""
        cause = f"where the log stops without showing what happens next.{hint}"
        remedy = "add rows that start there"
    place, also = log.table.where(int(log.row[steps[0]])), ""
    if others:
        shown = ", ".join(repr(log.states[other]) for other in others[:5])
        also = f" The same goes for {shown}{f' and {len(others) - 5:,} more' * (len(others) > 5)}."
    return ModelError(
        f"{place}: this row leads to state {label!r}, {cause} If the "
        f"process ends there, declare it with terminal=[{label!r}] (--terminal) or mark the row "
        f"done. If not, {remedy}, merge it with a similar state, or leave such rows out with "
        f"drop_unfinished=True (--drop-unfinished).{also}"
    )


def _final_states(
    log: Transitions, seen: Outcomes, used: Outcomes
) -> tuple[Labels, Indices, Indices]:
    """Return the states in use, and the positions among them of each state and next state.

    A step that is done keeps its next state if nothing else happens there, and otherwise leads to
    one added state.
    """
    added, state, next_state = len(log.states), used.state, used.next_state
    goes_on = np.zeros(added, bool)
    goes_on[seen.state] = goes_on[seen.next_state[~seen.done]] = True
    is_added = used.done & ((next_state == NOWHERE) | (goes_on & ~log.terminal).take(next_state))
    next_state = np.where(is_added, added, next_state)
    in_use = np.append(log.terminal, False)
    in_use[state] = in_use[next_state] = True
    ending = unused_terminal_label(log.states) if in_use[added] else None
    labels = list(compress([*log.states.items, ending], in_use.tolist()))
    return log.states.with_items(labels), _renumber(state, in_use), _renumber(next_state, in_use)


def _check_start(log: Transitions, states: Labels, options: Options) -> None:
    for label in start_probabilities(options["start"]) if options.get("start") is not None else ():
        if label in log.states and label not in states:
            raise ModelError(
                f"The log shows too little of what happens in the start state {label!r}. "
                "Lower min_count (--min-count), or start elsewhere."
            )
