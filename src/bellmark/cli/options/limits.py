"""The options that put limits on a model's measures."""

from typing import Annotated

from typer import Option

from bellmark.cli.options.problem import grouped_assignments
from bellmark.core.errors import BellmarkError

AtMost = Annotated[
    list[str] | None,
    Option(metavar="MEASURE=LIMIT", help="An upper limit, such as lost=0.25. Repeatable."),
]
AtLeast = Annotated[
    list[str] | None, Option(metavar="MEASURE=LIMIT", help="A lower limit. Repeatable.")
]
Deterministic = Annotated[
    bool, Option("--deterministic", help="Under limits, take one action in every state.")
]


def read_limits(option: str, texts: list[str] | None) -> dict[str, float]:
    from bellmark.io.reading.parsing.numbers import parse_number

    limits = {}
    for name, text in grouped_assignments(option, texts or []).items():
        if not isinstance(text, str):
            raise BellmarkError(f"{option} gives {name!r} more than one limit. Keep one.")
        try:
            limits[name] = parse_number(text, ".") if text.endswith("%") else float(text)
        except ValueError:
            raise BellmarkError(
                f"{option} gives {name!r} the limit {text!r}. Give a number, such as {name}=0.25."
            ) from None
    return limits
