"""The options that every command uses to specify a problem and its objective."""

import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bellmark.core.errors import BellmarkError
from bellmark.io.input_files import watching_native_reads

if TYPE_CHECKING:
    from bellmark.core.mdp import MDP
    from bellmark.core.problem import Problem

Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
_OBJECTIVE = ("discount", "horizon", "average")


def _option(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, show_default=False)


Sheet = Annotated[str | None, _option("NAME", "Spreadsheet: the sheet to read.")]
Encoding = Annotated[str | None, _option("NAME", "Text table: the encoding, such as cp1250.")]


@dataclass(frozen=True)
class ProblemOptions:
    name: Annotated[
        str,
        Argument(
            metavar="PROBLEM",
            help="A file, a saved model, module.py:name, a built-in name or a Gymnasium id.",
        ),
    ]
    discount: Annotated[
        float | None,
        _option("D", "Discount factor (gamma), from 0 to 1. With 1, the total reward."),
    ] = None
    horizon: Annotated[
        int | None, _option("N", "Finite horizon: count only the first N steps.")
    ] = None
    average: Annotated[
        bool, Option("--average", help="Use the long-run average reward per step.")
    ] = False
    terminal: Annotated[list[str] | None, _option("STATE", "A terminal state. Repeatable.")] = None
    start: Annotated[str | None, _option("STATE", "The initial state.")] = None
    minimize: Annotated[bool, Option("--minimize", help="Treat the rewards as costs.")] = False
    parameters: Annotated[
        list[str] | None,
        _option("NAME=VALUE", "A parameter of the problem or environment. Repeatable.", "--set"),
    ] = None
    columns: Annotated[
        list[str] | None,
        _option("NAME=HEADING", "Table: a column's heading. Several: state=age,wear."),
    ] = None
    measures: Annotated[
        list[str] | None,
        _option("HEADING", "Table or log: a column to add up beside the reward. Several: a,b."),
    ] = None
    observations: Annotated[
        str | None, _option("FILE", "Hide the state: a table of what is observed after each step.")
    ] = None
    sheet: Sheet = None
    encoding: Encoding = None
    logs: Annotated[
        bool, Option("--logs", help="Estimate the model from a log of observations.")
    ] = False
    offline: Annotated[
        bool, Option("--offline", help="Read a log or a Minari id as a dataset, with no model.")
    ] = False
    categories: Annotated[
        list[str] | None,
        _option("HEADING", "Dataset: a column whose numbers are labels. Several: a,b."),
    ] = None
    unit: Annotated[
        str | None, _option("HEADING", "Log: the column that identifies each unit or episode.")
    ] = None
    time: Annotated[
        str | None, _option("HEADING", "Log: the column that orders a unit's rows.")
    ] = None
    step: Annotated[
        str | None,
        _option("INTERVAL", "Log: the time step, such as '1 month', or 'row' for events."),
    ] = None
    min_count: Annotated[
        int | None, _option("N", "Log: drop state-action pairs seen fewer than N times.")
    ] = None
    drop_unfinished: Annotated[
        bool,
        Option(
            "--drop-unfinished", help="Log: drop steps into states that have no logged next step."
        ),
    ] = False
    goal: Annotated[list[str] | None, _option("X,Y", "Map: a goal position. Repeatable.")] = None
    moves: Annotated[int | None, _option("4|8", "Map: the number of directions to move in.")] = None
    slip: Annotated[
        float | None, _option("P", "Map: the probability that a move slips sideways.")
    ] = None
    bump_cost: Annotated[float | None, _option("C", "Map: the cost of hitting a wall.")] = None
    radius: Annotated[float | None, _option("R", "Map: the robot's radius.")] = None
    unknown: Annotated[str | None, _option("blocked|free", "Map: how to treat unmapped cells.")] = (
        None
    )

    @property
    def objective(self) -> dict[str, Any]:
        """The objective, as keywords for the API."""
        return {name: getattr(self, name) for name in _OBJECTIVE}

    @property
    def files(self) -> list[Path]:
        """The possible input files, which no output may overwrite."""
        from bellmark.api.inputs.problem import input_files

        values = _assignments("--set", self.parameters or []).values()
        seen = input_files(self.observations) if self.observations else []
        return [*input_files(self.name), *seen, *map(Path, values)]

    def resolve_mdp(self) -> "MDP":
        with redirect_stdout(sys.stderr):
            return self.resolve().to_mdp()

    def resolve(self) -> "Problem":
        from bellmark.api.inputs.problem import resolve_problem
        from bellmark.core.objective import Objective

        Objective.given(**self.objective)  # Check this before reading a large file.
        given = {
            name: value
            for name, value in vars(self).items()
            if name not in ("name", *_OBJECTIVE) and value is not None and value is not False
        }
        if "columns" in given:
            given["columns"] = grouped_assignments("--columns", given["columns"])
        for option in given.keys() & {"measures", "categories"}:
            given[option] = [name for text in given[option] for name in _listed(text)]
        observations = given.pop("observations", None)
        parameters = _assignments("--set", given.pop("parameters", []))
        given |= {name.replace("-", "_"): _literal(text) for name, text in parameters.items()}
        # The redirection keeps a user's prints out of the results.
        with redirect_stdout(sys.stderr), watching_native_reads():
            problem = resolve_problem(self.name, **given)
            if observations is None:
                return problem
            from bellmark.api.inputs.kinds.pomdp import with_hidden_state

            return with_hidden_state(problem, observations, self.encoding)


def grouped_assignments(option: str, texts: list[str]) -> dict[str, str | list[str]]:
    """Split "state=from,action=do", but not "state=a,b". A repeated name has a list."""
    found: dict[str, list[str]] = {}
    for pair in (pair for text in texts for pair in re.split(r",(?=[^,]*=)", text)):
        ((name, heading),) = _assignments(option, [pair]).items()
        found.setdefault(name, []).append(heading)
    return {name: given if len(given) > 1 else given[0] for name, given in found.items()}


def _listed(text: str) -> list[str]:
    """Split at commas. As in a CSV file, double quotes keep a heading that has one whole."""
    import csv

    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def _assignments(option: str, texts: list[str]) -> dict[str, str]:
    assigned = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and name.strip()):
            raise BellmarkError(f"{option} takes NAME=VALUE, not {text!r}.")
        assigned[name.strip()] = value.strip()
    return assigned


def _literal(text: str) -> Any:
    """Parse a number, Boolean, tuple or list. Return anything else as text."""
    from ast import literal_eval

    try:
        return literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except (SyntaxError, TypeError, ValueError):
        return text
