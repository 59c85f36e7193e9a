"""`bellmark solve`: find the optimal policy of a known model."""

import math
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from bellmark.cli.options.groups import expands_groups
from bellmark.cli.options.limits import AtLeast, AtMost, Deterministic, read_limits
from bellmark.cli.options.plots import AtOption, read_at
from bellmark.cli.options.policies import BaselineOption, Confidence, Improved, load_policy
from bellmark.cli.options.problem import Json, ProblemOptions
from bellmark.cli.options.rule import RuleOption, check_rule
from bellmark.cli.output.files import check_files, write_files
from bellmark.cli.startup import fast_imports
from bellmark.core.errors import BellmarkError

if TYPE_CHECKING:
    from bellmark.core.mdp import MDP
    from bellmark.core.pomdp import POMDP
    from bellmark.exact.improvement.results import Improvement

_SOLVES_UNDER_LIMITS = 20


@expands_groups
def command(
    problem: ProblemOptions,
    at_most: AtMost = None,
    at_least: AtLeast = None,
    deterministic: Deterministic = False,
    rule: RuleOption = None,
    baseline: BaselineOption = None,
    confidence: Confidence = None,
    improved: Improved = None,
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
        from bellmark.api.inputs.problem import input_files
        from bellmark.api.solve import solve
        from bellmark.cli.contexts import model_context
        from bellmark.core.pomdp import POMDP

        # A solution under limits has a summary of its own.
        output = import_module(f"bellmark.cli.output.{'constraints' if is_limited else 'solution'}")

    inputs = [*problem.files, *(input_files(baseline) if baseline else ())]
    check_files(inputs, out if rule is None else None, improved, plot=plot, page=page)
    if rule is not None:
        check_rule(rule, out, inputs)
    with redirect_stdout(sys.stderr):
        mdp = model_of(problem.resolve())
    is_asked = (baseline, confidence, improved) != (None, None, None)
    if is_asked and (isinstance(mdp, POMDP) or not mdp.is_estimated):
        raise BellmarkError(
            "--baseline, --confidence and --improved are for a log, with --logs. To compare a "
            "policy with the optimum of a known model, use bellmark evaluate --policy."
        )
    if rule is not None and (is_asked or isinstance(mdp, POMDP)):
        raise BellmarkError(
            "--rule simplifies the optimal policy of a model whose state is seen. It does not go "
            "with hidden state, --baseline, --confidence or --improved. Use solve without it."
        )
    keywords: dict[str, Any] = problem.objective | {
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
    if out is not None and rule is None:
        from bellmark.io.writing.tables import check_row_limit

        check_row_limit(out, len(mdp.states))
    objective = mdp.objective_for(**problem.objective)
    # A named method may need many more iterations as the discount nears 1.
    effort = 1 if method == "auto" else 2 / max(1 - objective.discount, 1e-9)
    effort *= _SOLVES_UNDER_LIMITS if is_limited else 1
    is_long = mdp.is_estimated or page or rule
    with model_context(mdp, objective, effort=math.inf if is_long else effort):
        began = time.perf_counter()
        solution = solve(mdp, **keywords)
        taken = time.perf_counter() - began
        better = None
        if mdp.is_estimated and rule is None:
            better = _improve(mdp, problem.objective, baseline, confidence, improved, is_asked)
        found = None
        if rule is None:
            write_files(solution, solution.to_frame, out, plot, shown)
        else:
            from bellmark.api.simplify import simplify

            found = simplify(solution, rule)
        if page is not None:
            from bellmark.api.report import report
            from bellmark.api.reporting.headlines import default_title

            if is_asked:  # The solution's page has the default baseline.
                report(better, page)
            else:
                title = f"{default_title(solution)} for {problem.name}"
                report(solution, page, title=title, at=shown, rule=found)
        if found is not None:
            from bellmark.api.export import export
            from bellmark.cli.output.rule import print_rule, print_rule_as_json

            if out is not None:
                export(found, out)
            write_files(found, found.to_frame, None, plot, shown)
            show = partial(print_rule_as_json if as_json else print_rule, rule=found)
        elif better is None:
            show = output.print_as_json if as_json else output.print_summary
        else:
            from bellmark.cli.output.improvement import print_log_solution

            show = partial(print_log_solution, better=better, as_json=as_json)
        show(problem.name, solution, taken)
    if not solution.converged:
        raise Exit(1)


def _improve(
    mdp: "MDP",
    objective: dict[str, Any],
    baseline: str | None,
    confidence: float | None,
    out: Path | None,
    is_asked: bool,
) -> "Improvement | str":
    """Return the improvement or, unless it was asked for, the reason why there is none."""
    from bellmark.api.improve import DEFAULT_CONFIDENCE, improve

    confidence = DEFAULT_CONFIDENCE if confidence is None else confidence
    try:
        with load_policy(baseline) as policy, redirect_stdout(sys.stderr):
            better = improve(mdp, policy, confidence, **objective)
    except BellmarkError as error:
        if is_asked:
            raise
        return str(error)
    write_files(better, better.to_frame, out, None)
    return better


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
