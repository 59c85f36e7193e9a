"""Reading a policy from a table: one that `bellmark solve --out` wrote, or one typed by hand."""

import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress, product
from typing import Any

import numpy as np

from bellmark.core.arrays import SUM_TOLERANCE
from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.label_parts import POLICY_HEADINGS, label_texts, numbered_names, part_table
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.io.reading.table import InputTable, Source, TableFile
from bellmark.models.builders.tables import ALIASES, rounding_allowance

PolicyMapping = dict[Label, Any]  # from a state to an action, or to {action: probability}
_ALIASES = ALIASES | {"action": [*ALIASES["action"], "arm"]}
_FLOAT = re.compile(r"[-+]?(\d*\.\d+(e[-+]?\d+)?|\d+e[-+]?\d+)", re.IGNORECASE)


def read_policy(
    source: Source | TableFile, mdp: MDP, allow_unknown: bool = False
) -> PolicyMapping | Callable[[Label, int], Any]:
    """Return the policy in the model's own labels, as a mapping from states.

    The columns are `state` (or one for each part of a tuple) and `action`. With `probability`, a
    state may have several rows. With `time`, the result is a function of the state and the time,
    and each row holds from its time until the state's next row. A bandit's table has `arm` and
    `chosen` instead. With `allow_unknown`, it may name states and actions that the model lacks.
    """
    parts, part_rows, needs_whole = part_table("state", mdp.states)
    numbered = zip(parts, numbered_names("state", len(parts)), strict=True)
    aliases = _ALIASES | {part: [by_number] for part, by_number in numbered}
    for part, name in zip(parts, mdp.states.names, strict=False):
        if name not in ("state", "action", "probability", "time", "value"):
            aliases[part] = [name, *aliases[part]]  # It may be `count`, for `state_count`.
    for kind in ("state", "action"):
        if len(own := mdp.notes.get(f"{kind}_parts", ())) == 1 and own[0] not in POLICY_HEADINGS:
            aliases[kind] = [*aliases[kind], *own]
    optional = [*parts, "state", "probability", "time", "chosen"]
    file = TableFile.of(source)
    naming = "the heading {name!r}"
    try:
        table = file.read(
            ["action"], optional, numeric=["probability"], aliases=aliases, naming=naming
        )
    except BellmarkError:
        _refuse_rule(file)
        raise
    if "chosen" in table and not any(name in table for name in ["state", *parts]):
        return dict.fromkeys(
            compress(mdp.states, ~mdp.is_terminal), _chosen_arm(table, mdp.actions)
        )
    if not (parts and all(part in table for part in parts)) or (needs_whole and "state" in table):
        if "state" not in table or "state" in parts:
            split = f", or the columns {', '.join(parts)}" if parts else ""
            raise BellmarkError(f"{table.name} needs a column 'state'{split}.")
        parts = []
    states, actions = list(mdp.states), list(mdp.actions)
    more_states, more_actions = (states, actions) if allow_unknown else (None, None)
    if parts:
        state = _indices_by_parts(table, parts, part_rows, mdp.states, more_states)
    else:
        state = _label_indices(table, mdp.states, more_states)
    action = _label_indices(table, mdp.actions, more_actions)
    time = table.numbers("time").tolist() if "time" in table else [0] * len(table)
    rows_of: dict[tuple[int, float], list[int]] = {}
    is_terminal = mdp.is_terminal.tolist() + [True] * (len(states) - len(mdp.states))
    for row, index in enumerate(state):
        if index is None or (action[row] is None and not is_terminal[index]):
            name = "state" if index is None else "action"
            raise BellmarkError(f"{table.where(row)}: the {name} is empty. Fill it in.")
        if action[row] is not None:
            rows_of.setdefault((index, time[row]), []).append(row)
    choose = _chooser(table, [None if at is None else actions[at] for at in action])
    choices = {key: choose(states[key[0]], rows) for key, rows in rows_of.items()}
    if "time" in table:
        return _by_time(
            choices, mdp.states.with_items(states) if more_states else mdp.states, table.name
        )
    return {states[index]: choice for (index, _), choice in choices.items()}


def _refuse_rule(file: TableFile) -> None:
    try:
        table = file.read(["if", "then"], [])
    except BellmarkError:
        return
    raise BellmarkError(
        f"{table.name} lists a rule in words, for people to read. Give the rule itself or its "
        "saved folder, or export evaluate(mdp, rule) for a table of its states."
    ) from None


def _chosen_arm(table: InputTable, arms: Labels) -> Label:
    chosen = set(compress(_label_indices(table, arms), table.flags("chosen")))
    if len(chosen) != 1 or None in chosen:
        raise BellmarkError(f"{table.name} must mark one arm as chosen.")
    return arms[chosen.pop()]


def _chooser(table: InputTable, actions: Sequence[Label]) -> Callable[[Label, list[int]], Any]:
    """Return the function that turns a state's rows into its action, or into probabilities."""
    probabilities = table.numbers("probability", finite=False) if "probability" in table else None
    if probabilities is not None:
        acts = np.array([action is not None for action in actions])
        table.refuse_infinite("probability", acts & ~np.isfinite(probabilities))

    def choose(state: Label, rows: list[int]) -> Any:
        if probabilities is None:
            for row in rows:
                if actions[row] != actions[rows[0]]:
                    raise BellmarkError(
                        f"{table.where(row)}: state {state!r} already has the action "
                        f"{actions[rows[0]]!r}. Keep one row, or add a probability column."
                    )
            return actions[rows[0]]
        weights = probabilities[rows]
        total = float(weights.sum())
        gap = abs(total - 1) - SUM_TOLERANCE
        ends = np.array([0, len(rows)], np.uint32)
        if not (weights.min() >= 0 and (gap <= 0 or gap <= rounding_allowance(weights, ends)[0])):
            raise BellmarkError(
                f"{table.where(rows[0])}: the probabilities for state {state!r} sum to "
                f"{total:.12g}. Each must be from 0 to 1, and they must sum to 1."
            )
        mixed = dict.fromkeys((actions[row] for row in rows), 0.0)
        for row, probability in zip(rows, weights.tolist(), strict=True):
            mixed[actions[row]] += probability / total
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


def _label_indices(
    table: InputTable, labels: Labels, more: list[Label] | None = None
) -> list[int | None]:
    """Return the index of each row's label in the model's labels, or None for an empty cell.

    An unknown label is refused, unless `more` lists the labels: then it is appended to them.
    """
    return _positions(table, _read_column(table, labels.kind, labels), labels, labels, more)


def _indices_by_parts(
    table: InputTable, headings: list[str], rows: Any, labels: Labels, more: list[Label] | None
) -> list[int | None]:
    """Like `_label_indices`, with a column for each part. `rows` holds each label's parts."""
    rows = list(labels) if isinstance(rows, np.ndarray) else rows
    columns = [
        _read_column(table, heading, list(dict.fromkeys(known)))
        for heading, known in zip(headings, zip(*filter(None, rows), strict=True), strict=True)
    ]
    return _positions(table, list(zip(*columns, strict=True)), rows, labels, more)


def _read_column(table: InputTable, name: str, known: Sequence[Label]) -> list[Label]:
    cells, codes = table.verbatim(name)
    matched = _recognised(cells, known)
    return [matched[code] for code in codes.tolist()]


def _positions(
    table: InputTable,
    found: list[Label],
    keys: Sequence[Label],
    labels: Labels,
    more: list[Label] | None,
) -> list[int | None]:
    position_of = {key: position for position, key in enumerate(keys)}
    for row, label in enumerate(found):
        if label not in position_of and label != "":
            if more is not None:
                position_of[label] = len(more)
                more.append(_typed_like(label, labels[0]))
                continue
            hint = suggestion(label, labels) or f" The {labels.kind}s are {labels!r}."
            raise BellmarkError(f"{table.where(row)}: there is no {labels.kind} {label!r}.{hint}")
    return list(map(position_of.get, found))


def _typed_like(label: Label, known: Label) -> Label:
    """Turn an unknown label's text into a number, where a known label has one."""
    if isinstance(label, tuple) and isinstance(known, tuple):
        return tuple(map(_typed_like, label, known))
    if isinstance(label, str) and type(known) in (int, float):
        with suppress(ValueError):
            return int(number) if (number := float(label)).is_integer() else number
    return label


def _recognised(cells: list[Any], known: Sequence[Label]) -> list[Label]:
    """Return the label that each cell stands for, or the cell's text if there is none."""
    as_written = dict(zip(label_texts(known), known, strict=True))

    @cache
    def by_spelling(is_loose: bool) -> dict[str, list[Label]]:
        groups = defaultdict(list)
        for label in known:
            groups[_spelling(label, is_loose)].append(label)
        return groups

    def recognise(text: str) -> Label:
        if text in as_written:
            return as_written[text]
        for form, is_loose in product([text, text.replace(",", ".")], [False, True]):
            if len(found := by_spelling(is_loose).get(_spelling(form, is_loose), [])) == 1:
                return found[0]
        return text.strip()

    return [recognise("" if cell is None or cell != cell else str(cell)) for cell in cells]


def _spelling(label: Label, is_loose: bool) -> str:
    """Normalise a label against changes by a spreadsheet or typist: 3.0 is 3, and "1,2" is (1, 2).

    The loose spelling also ignores letter case, and digits beyond the 15 that a spreadsheet keeps.
    """
    text = ",".join(map(str, label)) if isinstance(label, tuple) else str(label)
    text = unicodedata.normalize("NFKC", text)
    pieces = [piece.strip().strip(" '\"()[]") for piece in text.split(",")]
    return ",".join(_piece(piece, is_loose) for piece in pieces)


def _piece(text: str, is_loose: bool) -> str:
    if _FLOAT.fullmatch(text):
        return f"{float(text) + 0.0:.{15 if is_loose else 17}g}"
    return text.casefold() if is_loose else text
