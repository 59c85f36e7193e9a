"""`bellmark frontier`: the trade-off between the reward and a measure."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bellmark.cli.options.groups import expands_groups
from bellmark.cli.options.problem import Json, ProblemOptions
from bellmark.cli.output.files import check_files, write_files
from bellmark.cli.output.printing import number, print_json, print_rows
from bellmark.core.results.rounding import rounded_up


@expands_groups
def command(
    problem: ProblemOptions,
    measure: Annotated[str, Argument(metavar="MEASURE", help="One of the model's measures.")],
    at_least: Annotated[
        bool, Option("--at-least", help="More of the measure is better: the limit is a lower one.")
    ] = False,
    points: Annotated[int, Option(metavar="N", help="The most rows to find.")] = 20,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the rows as .csv, .xlsx or .parquet.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Plot the frontier as .png, .svg or .pdf.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the best value for every limit on a measure."""
    from bellmark.api.frontier import frontier
    from bellmark.cli.contexts import plain_warnings

    check_files(problem.files, out, plot=plot)
    mdp = problem.resolve_mdp()
    with plain_warnings():
        frame = frontier(mdp, measure, **problem.objective, at_least=at_least, points=points)
        write_files(frame, lambda: frame, out, plot)
    if as_json:
        print_json({"problem": problem.name, "measure": measure, "frontier": frame.to_dicts()})
    else:
        rows = ((*row, rounded_up(gap)) for *row, gap in frame.rows())
        print_rows(frame.columns, rows, lambda value: number(value, 7))
