"""`bellmark solve`: from a problem to its best policy."""

import sys
import time
import warnings
from pathlib import Path
from typing import Annotated

from typer import Option

from bellmark.cli.options import Json, ProblemOptions, takes_problem

# Plain Python solves a model of this size in less time than Numba takes to load.
_FEW_STATES = 500
_FEW_TRANSITIONS = 12_000


@takes_problem
def command(
    problem: ProblemOptions,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the policy as .csv, .xlsx or .parquet.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the policy as .png, .svg or .pdf.")
    ] = None,
    as_json: Json = False,
    tolerance: Annotated[
        float | None, Option(metavar="T", help="The largest error allowed. About 1e-6 by default.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="Leave on auto unless comparing methods.")
    ] = "auto",
) -> None:
    """Find the best action in every state, with a proved bound on the error."""
    from bellmark.cli import solve_report
    from bellmark.core.errors import ConvergenceWarning
    from bellmark.core.one_off import interpreted_if
    from bellmark.verbs.solve import solve

    _check_outputs(problem, out, plot)
    mdp = problem.open_model()
    objective = mdp.objective_for(**problem.objective)
    if out is not None:
        from bellmark.show.tables import check_room, write_table

        check_room(out, len(mdp.states) * (objective.horizon or 1))
    work = len(mdp.rows.next_state) * (1 + (objective.horizon or 0) // 10)
    is_small = len(mdp.states) <= _FEW_STATES and work <= _FEW_TRANSITIONS
    is_small &= method == "auto" and "counts" not in mdp.notes
    began = time.perf_counter()
    with interpreted_if(is_small), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", ConvergenceWarning)
        solution = solve(mdp, **problem.objective, tolerance=tolerance, method=method)
        seconds = time.perf_counter() - began
        resampling = None
        if "counts" in mdp.notes:
            from bellmark.verbs.resample import resample

            resampling = resample(solution)
        if out is not None:
            write_table((resampling or solution).to_frame(), out)
        report = solve_report.print_as_json if as_json else solve_report.print_summary
        report(problem.name, solution, seconds, resampling)
    for warning in warned:
        print(f"Warning: {warning.message}", file=sys.stderr)
    if plot is not None:
        from bellmark.show.plot import save_plot

        save_plot(solution, plot)


def _check_outputs(problem: ProblemOptions, out: Path | None, plot: Path | None) -> None:
    if out is not None:
        from bellmark.show.files import check_output
        from bellmark.show.tables import TABLE_SUFFIXES

        check_output(out, TABLE_SUFFIXES, problem.files)
    if plot is not None:
        from bellmark.show.files import check_output
        from bellmark.show.plot import PICTURE_SUFFIXES

        check_output(plot, PICTURE_SUFFIXES, problem.files)
