"""`--rule`: give a small decision tree in place of the solution's table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from bellmark.io.writing.files import check_output

RuleOption = Annotated[
    int | None,
    Option(
        "--rule",
        metavar="LEAVES",
        help="Print a decision tree with at most this many leaves. --out (also .py or .sql) and "
        "--plot are then of that rule.",
    ),
]


def check_rule(leaves: int, out: Path | None, inputs: Sequence[Path]) -> None:
    """Refuse a bad request before any work is done."""
    from bellmark.api.export import RULE_SUFFIXES
    from bellmark.api.simplify import MAX_LEAVES
    from bellmark.core.learning.settings import checked_count

    checked_count("--rule", leaves, at_least=1, at_most=MAX_LEAVES)
    if out is not None:
        check_output(out, RULE_SUFFIXES, inputs)
