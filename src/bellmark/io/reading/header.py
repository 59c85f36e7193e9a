"""Matching the columns that a reader needs to a table's headings."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bellmark.core.errors import ModelError, suggestion

BY_COLUMNS = "columns={{{name!r}: 'HEADING'}} (--columns {name}=HEADING)"
_SHARED = ("unit", "time")  # These columns may also be part of the state.
_UNIT = re.compile(r"\s*[(\[][^()\[\]]*[)\]]\s*$")


class MissingColumnError(ModelError):
    column = ""  # the name that was looked for


def without_unit(heading: str) -> str:
    return _UNIT.sub("", heading)


def heading_key(heading: object) -> str:
    """Reduce a heading to its letters and digits, so that "Next State " is "next_state"."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(heading)).casefold()))


@dataclass(frozen=True)
class ColumnSpec:
    """The columns that a reader looks for."""

    required: Sequence[str]
    optional: Sequence[str]
    numeric: Sequence[str]
    aliases: Mapping[str, Sequence[str]]
    chosen: Mapping[str, str]  # the user's own heading for a name
    naming: str  # how the user gives one for `{name}`

    @classmethod
    def of(
        cls,
        required: Sequence[str],
        optional: Sequence[str],
        numeric: Sequence[str],
        aliases: Mapping[str, Sequence[str]],
        columns: Mapping[str, str],
        naming: str,
    ) -> "ColumnSpec":
        names = [*required, *optional]
        if not isinstance(columns, Mapping):
            raise ModelError(f"columns= maps names to headings, as in {{{names[0]!r}: 'my name'}}.")
        chosen = {}
        for name, heading in columns.items():
            if name not in names and heading in names:  # as in DataFrame.rename
                name, heading = heading, name
            if name not in names:
                raise ModelError(
                    f"A column is given for {name!r}, which is not one of {', '.join(names)}."
                    + suggestion(name, names)
                )
            chosen[name] = str(heading)
        return cls(required, optional, numeric, aliases, chosen, naming)

    def matches(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Return, for each name that the header has, the positions that fit it best."""
        forms = [
            (heading.strip(), heading_key(heading), heading_key(without_unit(heading)))
            for heading in header
        ]
        found: dict[str, list[int]] = {}
        for name in dict.fromkeys([*self.chosen, *self.required, *self.optional]):
            taken = {position for positions in found.values() for position in positions}
            if name in self.chosen and name in _SHARED:
                taken = set()
            usual = [name, *self.aliases.get(name, ())]
            fits = (
                [at for at, form in enumerate(forms) if form[rank] == key and at not in taken]
                for heading in ([self.chosen[name]] if name in self.chosen else usual)
                for rank, key in enumerate([heading, heading_key(heading), heading_key(heading)])
                if key
            )
            if positions := next(filter(None, fits), None):
                found[name] = positions
        return found

    def fit(self, row: Sequence[str]) -> tuple[int, int]:
        """Score a row as the header. Titles and notes above it name fewer of the columns."""
        return len(self.matches(row)), sum(bool(cell.strip()) for cell in row)

    def positions(self, header: Sequence[str], place: str) -> dict[str, int]:
        """Return where each name is, or refuse a header that lacks or repeats one."""
        found = self.matches(header)
        needed = dict.fromkeys([*self.chosen, *self.required])
        if missing := [name for name in needed if name not in found]:
            name, *others = missing
            shown = ", ".join(repr(cell[:40]) for cell in header[:20] if cell)
            also = f" Do the same for {', '.join(others)}." if others else ""
            error = MissingColumnError(
                f"{place}: there is no column {self.chosen.get(name, name)!r} among {shown}. "
                f"Rename one, or say which it is with {self.naming.format(name=name)}.{also}"
            )
            error.column = name
            raise error
        for name, positions in found.items():
            if len(positions) > 1:
                raise ModelError(
                    f"{place}: columns {positions[0] + 1} and {positions[1] + 1} are both headed "
                    f"{name!r}. Rename or remove one."
                )
        return {name: positions[0] for name, positions in found.items()}
