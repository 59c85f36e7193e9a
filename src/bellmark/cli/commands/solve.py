"""`bellmark solve`: find the optimal policy of a known model."""

import math
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from bellmark.cli.options.limits import AtLeast, AtMost, Deterministic, read_limits
from bellmark.cli.options.plots import AtOption, read_at
from bellmark.cli.options.problem import Json, ProblemOptions, takes_problem
from bellmark.cli.output.files import check_files, write_files
from bellmark.cli.startup import fast_imports
from bellmark.core.errors import BellmarkError
from bellmark.io.writing.files import check_output

if TYPE_CHECKING:
    from bellmark.core.pomdp import POMDP

_SOLVES_UNDER_LIMITS = 20


@takes_problem
def command(
    problem: ProblemOptions,
    at_most: AtMost = None,
    at_least: AtLeast = None,
    deterministic: Deterministic = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the policy as .csv, .xlsx or .parquet.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Plot the policy as .png, .svg or .pdf.")
    ] = None,
    page: Annotated[
        Path | None, Option("--report", metavar="FILE", help="Write a report, as one .html page.")
    ] = None,
    at: AtOption = None,
    as_json: Json = False,
    tolerance: Annotated[
        float | None,
        Option(
            metavar="T",
            help="The largest error allowed in any value. Default: about 1e-6, or 0.001 "
            "with hidden state.",
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        Option(metavar="S", help="Hidden state: the most time to search. Default: 10."),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="Such as value-iteration or policy-iteration. Leave on auto unless comparing.",
        ),
    ] = "auto",
) -> None:
    """Find the optimal policy and its values, with a proved error bound."""
    most, least = read_limits("--at-most", at_most), read_limits("--at-least", at_least)
    is_limited = bool(most or least)
    with fast_imports():
        from bellmark.api.inputs.kinds.pomdp import model_of
        from bellmark.api.solve import solve
        from bellmark.cli.contexts import model_context
        from bellmark.core.pomdp import POMDP

        # A solution under limits has a summary of its own.
        output = import_module(f"bellmark.cli.output.{'constraints' if is_limited else 'solution'}")

    check_files(problem.files, out, plot=plot)
    if page is not None:
        from bellmark.api.report import PAGE_SUFFIXES, report
        from bellmark.api.reporting.solution import default_title

        check_output(page, PAGE_SUFFIXES, problem.files)
    with redirect_stdout(sys.stderr):
        mdp = model_of(problem.resolve())
    keywords = problem.objective | {
        "at_most": most,
        "at_least": least,
        "deterministic": deterministic,
    }
    keywords |= {"tolerance": tolerance, "seconds": seconds, "method": method}
    if isinstance(mdp, POMDP):
        if at:
            raise BellmarkError("A policy over beliefs has no slices to draw, so leave out --at.")
        _solve_hidden(problem.name, mdp, keywords, out, plot, page, as_json)
        return
    shown = read_at(at, mdp, is_drawn=bool(plot or page))
    if out is not None:
        from bellmark.io.writing.tables import check_row_limit

        check_row_limit(out, len(mdp.states))
    objective = mdp.objective_for(**problem.objective)
    # A named method may need many more iterations as the discount nears 1.
    effort = 1 if method == "auto" else 2 / max(1 - objective.discount, 1e-9)
    effort *= _SOLVES_UNDER_LIMITS if is_limited else 1
    with model_context(mdp, objective, effort=math.inf if mdp.is_estimated else effort):
        began = time.perf_counter()
        solution = solve(mdp, **keywords)
        taken = time.perf_counter() - began
        write_files(solution, solution.to_frame, out, plot, shown)
        if page is not None:
            report(solution, page, title=f"{default_title(solution)} for {problem.name}", at=shown)
        (output.print_as_json if as_json else output.print_summary)(problem.name, solution, taken)
    if not solution.converged:
        raise Exit(1)


def _solve_hidden(
    name: str,
    pomdp: "POMDP",
    keywords: dict[str, Any],
    out: Path | None,
    plot: Path | None,
    page: Path | None,
    as_json: bool,
) -> None:
    """Running out of time is usual here, so it does not count as a failure."""
    from bellmark.api.solve import solve
    from bellmark.cli.contexts import plain_warnings
    from bellmark.cli.output.pomdp import print_solution

    with plain_warnings():
        solution = solve(pomdp, **keywords)
        print_solution(name, solution, solution.history[-1].seconds, as_json)
        write_files(solution, solution.to_frame, out, plot)
        if page is not None:
            from bellmark.api.report import report
            from bellmark.api.reporting.pomdp import DEFAULT_TITLE

            report(solution, page, title=f"{DEFAULT_TITLE} for {name}")
