"""Reading states and actions from a table, where each may span several columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.core.arrays import Indices
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.io.reading.header import BY_COLUMNS, MissingColumnError, heading_key, without_unit
from bellmark.io.reading.numbering import number_combinations
from bellmark.io.reading.spellings import refuse_two_spellings
from bellmark.io.reading.table import InputTable, Source, read_table

Columns = Mapping[str, str | Sequence[str]]
_SPLITTABLE = ("state", "action", "next_state")


@dataclass(frozen=True)
class LabelColumns:
    """A table of transitions, and the names of the parts of its states and actions."""

    table: InputTable
    parts: Mapping[str, Sequence[str]]  # for those of "state", "action", "next_state" that have any

    @classmethod
    def read(
        cls,
        source: Source,
        required: Sequence[str],
        optional: Sequence[str],
        columns: Columns | None,
        **keywords: Any,
    ) -> "LabelColumns":
        """Call `read_table`, with a column for each part where `columns` lists several."""
        columns = {} if columns is None else columns
        try:
            return cls(*_read(source, required, optional, columns, **keywords))
        except MissingColumnError as error:
            heading = columns.get(error.column)
            if error.column in _SPLITTABLE and isinstance(heading, str) and "," in heading:
                listed = {**columns, error.column: [it.strip() for it in heading.split(",")]}
                return cls.read(source, required, optional, listed, **keywords)
            if error.column != "state":
                raise
            raise ModelError(
                f"{error} If the state spans several columns, list them: "
                "columns={'state': ['A', 'B']} (--columns state=A,B)."
            ) from None

    @property
    def notes(self) -> dict[str, Any]:
        """The table's notes, and the user's own heading for a state or an action in one column."""
        chosen = self.table.chosen
        names = {f"{kind}_parts": [chosen[kind]] for kind in ("state", "action") if kind in chosen}
        return self.table.notes | names

    def has(self, name: str) -> bool:
        return all(column in self.table for column in self.columns(name))

    def missing_next_state(self) -> str:
        """Say which column of the next state the table lacks, and how to name it."""
        parts = self.parts.get("next_state", ())
        missing = [part for part in parts if _column("next_state", part) not in self.table]
        if not missing:
            return f"{self.table.name} has no column 'next_state'."
        headings = " or ".join(map(repr, next_headings(missing[0])))
        return (
            f"{self.table.name} has no column {headings}. "
            f"Add it, or list the next state's {len(parts)} columns in the order of the state's, "
            "with columns={'next_state': [...]} (--columns next_state=A,B)."
        )

    def labels(self, *names: str, is_log: bool = False) -> tuple[Labels, list[Indices]]:
        """Return the labels in order of first appearance, and the codes for each of `names`.

        In a log an empty label is None, and a value with two spellings is refused.
        """
        table, kind = self.table, names[0]
        by_part = list(zip(*map(self.columns, names), strict=True))
        read = [table.labels(*columns, allow_empty=is_log) for columns in by_part]
        for columns, (values, _) in zip(by_part, read, strict=True) if is_log else ():
            refuse_two_spellings(table, columns[0], values)
        if kind not in self.parts:
            return Labels(kind, read[0][0]), read[0][1]
        combinations, codes = number_combinations([np.concatenate(codes) for _, codes in read])
        labels: list[Label] = [
            tuple(values[code] for (values, _), code in zip(read, row, strict=True))
            for row in combinations.tolist()
        ]
        by_name = np.split(codes, len(names))
        for code in [code for code, label in enumerate(labels) if None in label]:
            if set(labels[code]) != {None}:
                for column, found in zip(by_part[labels[code].index(None)], by_name, strict=True):
                    table.refuse_empty(column, found == code)
            labels[code] = None
        return Labels(kind, labels).named(self.parts[kind]), by_name

    def columns(self, name: str) -> list[str]:
        """Return the names by which the table knows the columns of a state or an action."""
        return [_column(name, part) for part in self.parts.get(name, ())] or [name]


def _read(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str],
    columns: Columns,
    aliases: Mapping[str, Sequence[str]],
    **keywords: Any,
) -> tuple[InputTable, dict[str, Sequence[str]]]:
    headings = _listed_headings(columns) if isinstance(columns, Mapping) else {}
    parts: dict[str, Sequence[str]] = {name: it for name, it in headings.items() if len(it) > 1}
    chosen: Any = columns
    if headings:
        chosen = {**columns, **{name: listed[0] for name, listed in headings.items()}}
    if "state" in parts and isinstance(chosen.get("next_state"), str):
        headings["next_state"] = headings.get("next_state") or chosen["next_state"].split(",")
    if "next_state" in headings and len(headings["next_state"]) != len(parts.get("state", [""])):
        raise ModelError(
            f"The next state has the columns {headings['next_state']}, and the state has "
            f"{len(parts.get('state', ['']))}. List as many for each, in the same order."
        )
    if "state" in parts:
        parts["next_state"] = parts["state"]
    aliases, split = dict(aliases), {}
    for name, names in parts.items():
        split[name] = [_column(name, part) for part in names]
        chosen.pop(name, None)
        if name in headings:
            chosen = dict(zip(split[name], headings[name], strict=True)) | chosen
        else:
            aliases |= {_column(name, part): next_headings(part) for part in names}
    if "next_state" in parts:  # `missing_next_state` explains it better.
        optional = list(dict.fromkeys([*optional, "next_state"]))
        required = [name for name in required if name != "next_state"]
    table = read_table(
        source,
        [column for name in required for column in split.get(name, [name])],
        [column for name in optional for column in split.get(name, [name])],
        aliases=aliases,
        columns=chosen,
        naming="columns= (--columns)" if parts else BY_COLUMNS,
        **keywords,
    )
    return table, parts


def _listed_headings(columns: Columns) -> dict[str, list[str]]:
    """Return the entries that list headings, and check them."""
    found = {}
    for name, given in columns.items():
        if isinstance(given, list | tuple):
            found[name] = listed = list(map(str, given))
            if name not in _SPLITTABLE and len(listed) > 1:
                raise ModelError(
                    f"The columns {listed} are given for {name!r}. Give one: only the "
                    f"{', '.join(_SPLITTABLE)} may span several."
                )
            if not listed or len({heading_key(it) or it for it in listed}) < len(listed):
                raise ModelError(f"The {name} has the columns {listed}. List each of them once.")
    return found


def _column(name: str, part: str) -> str:
    """Return the name by which a part's column is looked up, and called in messages."""
    return f"{name}'s {part}"


def next_headings(part: str) -> list[str]:
    return [f"next_{part}", f"{without_unit(part)}_next"]
