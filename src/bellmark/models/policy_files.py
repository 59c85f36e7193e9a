"""Reading a policy from a table: one that `bellmark solve --out` wrote, or one typed by hand."""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.formulas import unguarded
from bellmark.core.label_parts import part_names
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.models.options import SUM_TOLERANCE
from bellmark.models.reading.table import Source, Table, read_table
from bellmark.models.tables import ALIASES, rounding_allowance

Rule = dict[Label, Any]  # from a state to an action, or to {action: probability}


def read_policy(source: Source, mdp: MDP) -> Rule | Callable[[Label, int], Any]:
    """Return the policy in the model's own labels, as a mapping from states.

    The columns are `state` (or one for each part of a tuple) and `action`. With `probability`, a
    state may have several rows. With `time`, the result is a function of the state and the time,
    and each row holds from its time until the state's next row.
    """
    parts = part_names("state", mdp.states)
    optional = ["state", *parts, "probability", "time"]
    table = read_table(source, ["action"], optional, numeric=["probability"], aliases=ALIASES)
    if not (parts and all(part in table for part in parts)):
        if "state" not in table:
            split = f", or the columns {', '.join(parts)}" if parts else ""
            raise BellmarkError(f"{table.name} needs a column 'state'{split}.")
        parts = []
    state = _positions(table, parts or ["state"], mdp.states)
    action = _positions(table, ["action"], mdp.actions)
    time = table.numbers("time").tolist() if "time" in table else [0] * len(table)
    rows_of: dict[tuple[int, float], list[int]] = {}
    is_terminal = mdp.is_terminal.tolist()
    for row, index in enumerate(state):
        if index is None or (action[row] is None and not is_terminal[index]):
            name = "state" if index is None else "action"
            raise BellmarkError(f"{table.where(row)}: the {name} is empty. Fill it in.")
        if action[row] is not None:
            rows_of.setdefault((index, time[row]), []).append(row)
    states, actions = list(mdp.states), list(mdp.actions)
    choose = _chooser(table, [None if at is None else actions[at] for at in action])
    choices = {key: choose(states[key[0]], rows) for key, rows in rows_of.items()}
    if "time" in table:
        return _by_time(choices, mdp.states, table.name)
    return {states[index]: choice for (index, _), choice in choices.items()}


def _chooser(table: Table, actions: Sequence[Label]) -> Callable[[Label, list[int]], Any]:
    """Return the function that turns a state's rows into its action, or its actions' chances."""
    chances = table.numbers("probability", finite=False) if "probability" in table else None
    if chances is not None:
        acts = np.array([action is not None for action in actions])
        table.refuse_infinite("probability", acts & ~np.isfinite(chances))

    def choose(state: Label, rows: list[int]) -> Any:
        if chances is None:
            for row in rows:
                if actions[row] != actions[rows[0]]:
                    raise BellmarkError(
                        f"{table.where(row)}: state {state!r} already has the action "
                        f"{actions[rows[0]]!r}. Keep one row, or add a probability column."
                    )
            return actions[rows[0]]
        own = chances[rows]
        total = float(own.sum())
        gap = abs(total - 1) - SUM_TOLERANCE
        ends = np.array([0, len(rows)], np.uint32)
        if not (own.min() >= 0 and (gap <= 0 or gap <= rounding_allowance(own, ends)[0])):
            raise BellmarkError(
                f"{table.where(rows[0])}: the probabilities for state {state!r} sum to "
                f"{total:.12g}. Each must be from 0 to 1, and they must sum to 1."
            )
        mixed = dict.fromkeys((actions[row] for row in rows), 0.0)
        for row, chance in zip(rows, own.tolist(), strict=True):
            mixed[actions[row]] += chance / total
        return mixed

    return choose


def _by_time(
    choices: Mapping[tuple[int, float], Any], states: Labels, name: str
) -> Callable[[Label, int], Any]:
    times: dict[int, list[float]] = {}
    for index, time in sorted(choices):
        times.setdefault(index, []).append(time)

    def policy(state: Label, time: int) -> Any:
        index = states.index(state)
        earlier = bisect_right(times.get(index, []), time)
        if not earlier:
            raise BellmarkError(f"{name} has no row for state {state!r} at time {time} or before.")
        return choices[index, times[index][earlier - 1]]

    return policy


def _positions(table: Table, names: Sequence[str], labels: Labels) -> list[int | None]:
    """Return where each row's label is among the model's, or None for an empty cell."""
    columns = []
    for name in names:
        cells, (codes,) = table.labels(name, allow_empty=True)
        if table.is_delimited:
            cells = [cell and unguarded(cell) for cell in cells]
        columns.append([cells[code] for code in codes.tolist()])
    typed = columns[0] if names[0] == labels.kind else list(zip(*columns, strict=True))
    found: dict[Label, int | None] = {None: None}
    by_spelling: dict[str, int | None] = {}
    for row, label in enumerate(typed):
        if label in found:
            continue
        position = labels.find(label)
        if position is None:
            by_spelling = by_spelling or _by_spelling(labels)
            position = by_spelling.get(_spelling(label))
        if position is None:
            hint = suggestion(label, labels) or f" The {labels.kind}s are {labels!r}."
            raise BellmarkError(f"{table.where(row)}: there is no {labels.kind} {label!r}.{hint}")
        found[label] = position
    return [found[label] for label in typed]


def _by_spelling(labels: Labels) -> dict[str, int | None]:
    """Return each label's position by its loose spelling, or None where two are spelt alike."""
    positions: dict[str, int | None] = {}
    for position, label in enumerate(labels):
        spelling = _spelling(label)
        positions[spelling] = None if spelling in positions else position
    return positions


def _spelling(label: Label) -> str:
    """Spell a label so as to survive a spreadsheet or a typist: 3.0 is 3, and "1,2" is (1, 2)."""
    text = ",".join(map(str, label)) if isinstance(label, tuple) else str(label)
    text = unicodedata.normalize("NFKC", text).casefold()
    parts = (part.strip(" '\"()[]") for part in text.split(","))
    return ",".join(part.removesuffix(".0") for part in parts)
