"""Finding the columns of a table or a log that hold measures."""

from collections.abc import Iterable, Sequence

from bellmark.core.errors import ModelError, suggestion
from bellmark.io.reading.table import InputTable

MeasureNames = str | Sequence[str] | None


class MeasureColumns:
    """Each measure is read from the column that has its name as a heading."""

    def __init__(self, given: MeasureNames) -> None:
        listed = [] if given is None else [given] if isinstance(given, str) else given
        is_list = isinstance(listed, list | tuple)
        if not (is_list and all(isinstance(name, str) and name for name in listed)):
            raise ModelError(
                f"measures is {given!r:.60}. List the headings of columns, as in "
                "measures=['downtime']."
            )
        self.names = list(dict.fromkeys(listed))

    def aliases(self, suffixes: Iterable[str] = ("",)) -> dict[str, list[str]]:
        """Return the optional columns to ask `read_table` for, each with its heading."""
        return {_key(name + end): [name + end] for end in suffixes for name in self.names}

    @staticmethod
    def find(table: InputTable, name: str) -> str | None:
        """Return the name of a measure's column, which may also be the cost or part of a state."""
        candidates = _key(name), name.casefold(), f"state's {name}", f"action's {name}"
        return next((column for column in candidates if column in table), None)

    @staticmethod
    def missing(table: InputTable, name: str) -> ModelError:
        others = table.other_headings
        listed = f" Its unused columns are {', '.join(map(repr, others))}." if others else ""
        return ModelError(
            f"{table.name} has no column for the measure {name!r}."
            f"{suggestion(name, others)}{listed}"
        )

    def columns(self, table: InputTable) -> dict[str, str]:
        found = {}
        for name in self.names:
            if (column := self.find(table, name)) is None:
                raise self.missing(table, name)
            found[name] = column
        return found


def _key(name: str) -> str:
    """Return the name by which a column is looked up, and called in messages."""
    return f"measure {name!r}"
