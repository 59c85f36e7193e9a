"""`bellmark report`: write a saved result as an HTML page."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bellmark.cli.options.folders import (
    CustomAlgorithm,
    CustomParameters,
    CustomProblem,
    SavedFolder,
    custom_problem,
    default_output,
)
from bellmark.cli.options.plots import AtOption, read_at
from bellmark.cli.output.printing import print_line


def command(
    folder: SavedFolder,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The HTML file. Default: DIR-report.html.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    episodes: Annotated[
        int, Option(metavar="N", min=0, help="Episodes or games to evaluate a run on.")
    ] = 100,
    at: AtOption = None,
    rule: Annotated[
        int | None,
        Option(metavar="N", help="The most leaves of the rule, or 0 for none. Default: up to 6."),
    ] = None,
    problem: CustomProblem = None,
    parameters: CustomParameters = None,
    algorithm: CustomAlgorithm = None,
) -> None:
    """Write a saved result as one self-contained HTML page."""
    from bellmark.api.report import report
    from bellmark.cli.contexts import plain_warnings

    out = out or default_output(folder, "report.html")
    with plain_warnings():
        given = custom_problem(problem, parameters)
        report(
            folder, out, title=title, problem=given, episodes=episodes, at=read_at(at), rule=rule
        )
    print_line(str(out))
