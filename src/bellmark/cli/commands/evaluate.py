"""`bellmark evaluate`: find the value of a given policy."""

import math
import sys
import time
from contextlib import redirect_stdout, suppress
from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from bellmark.cli.options.folders import CustomAlgorithm
from bellmark.cli.options.groups import expands_groups
from bellmark.cli.options.plots import AtOption, read_at
from bellmark.cli.options.policies import load_policy
from bellmark.cli.options.problem import Json, ProblemOptions
from bellmark.cli.output.files import check_files, write_files
from bellmark.cli.startup import fast_imports
from bellmark.core.errors import BellmarkError, ModelError


@expands_groups
def command(
    problem: ProblemOptions,
    policy: Annotated[
        str | None,
        Option(
            metavar="FILE", help="A table of states and actions, a saved run, or module.py:name."
        ),
    ] = None,
    policy_sheet: Annotated[
        str | None, Option(metavar="NAME", help="The policy's sheet, if it is in a spreadsheet.")
    ] = None,
    policy_encoding: Annotated[
        str | None, Option(metavar="NAME", help="The encoding of the policy's text file.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Write each state's value and regret, or each episode's return."
        ),
    ] = None,
    sample: Annotated[
        Path | None, Option(metavar="FILE", help="Write episodes sampled from the model.")
    ] = None,
    stochastic: Annotated[
        bool, Option("--stochastic", help="Sample a learnt policy's actions. Default: greedy.")
    ] = False,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Record an episode as .gif, .webp, .mp4 or .webm.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Plot the result as .png, .svg or .pdf.")
    ] = None,
    page: Annotated[
        Path | None,
        Option("--report", metavar="FILE", help="Show it beside the best, as one .html page."),
    ] = None,
    at: AtOption = None,
    as_json: Json = False,
    quantile: Annotated[
        list[float] | None,
        Option(
            metavar="P",
            help="Print the return's quantile at its bad end: 0.05 for the worst 5%. Repeatable.",
        ),
    ] = None,
    cvar: Annotated[
        list[float] | None,
        Option(metavar="P", help="Print the mean return of that worst share. Repeatable."),
    ] = None,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Episodes to simulate or sample. Default: 100.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Random seed.")] = None,
    max_steps: Annotated[
        int | None, Option(metavar="N", help="Truncate episodes after N steps.")
    ] = None,
    tolerance: Annotated[
        float | None, Option(metavar="T", help="The largest error allowed. Default: about 1e-6.")
    ] = None,
    algorithm: CustomAlgorithm = None,
) -> None:
    """Evaluate a policy: its value, its regret and the states that it reaches."""
    with fast_imports():
        from bellmark.api.evaluate import (
            DEFAULT_EPISODES,
            evaluate,
            may_need_environment,
            names_action,
            with_reading_options,
        )
        from bellmark.api.inputs.problem import input_files
        from bellmark.cli.contexts import model_context, plain_warnings
        from bellmark.cli.output.evaluation import print_evaluation
        from bellmark.cli.output.measures import tails_of
        from bellmark.core.mdp import MDP
        from bellmark.core.objective import Objective
        from bellmark.core.pomdp import POMDP
        from bellmark.core.results.returns import checked_tail
        from bellmark.exact.evaluation.result import ExactEvaluation
        from bellmark.io.reading.table import TableFile
        from bellmark.store.policy_sources import load_if_folder

    inputs = [*problem.files, *(input_files(policy) if policy else ())]
    shares = {"quantile": quantile or [], "cvar": cvar or []}
    for p in chain(*shares.values()):
        checked_tail(p)
    check_files(inputs, out, sample, plot=plot, page=page)
    resolved, objective = problem.resolve(), Objective.given(**problem.objective)
    mdp = resolved.view(MDP)
    if objective and (episodes is None or sample):
        # An environment with no valid table is simulated.
        with suppress(ModelError), redirect_stdout(sys.stderr):
            mdp = resolved.to_mdp()
    shown = read_at(at, mdp, is_drawn=bool(plot or page))
    objective = (objective or mdp.objective) if mdp else None
    if sample is not None and objective is None:
        raise BellmarkError(
            "--sample needs a problem with a table of transitions and an objective."
        )
    is_long = sample or quantile or cvar or page
    context = (
        model_context(mdp, objective, effort=math.inf if is_long or mdp.is_estimated else 1)
        if mdp and objective
        else plain_warnings()
    )
    with context, load_policy(policy) as given:
        if (pomdp := resolved.view(POMDP)) is None or not names_action(pomdp, given):
            given = with_reading_options(load_if_folder(given), policy_sheet, policy_encoding)
        source = resolved if mdp is None or video or may_need_environment(given) else mdp
        began = time.perf_counter()
        with redirect_stdout(sys.stderr):  # Keep a user's prints out of the results.
            result = evaluate(
                source, given, **problem.objective,
                tolerance=tolerance, episodes=None if sample else episodes, seed=seed,
                max_steps=max_steps, sample=stochastic, video=video,
            )  # fmt: skip
            seconds = time.perf_counter() - began
            tails = tails_of(result, shares, episodes, seed)
            if sample is not None and isinstance(result, ExactEvaluation):
                from bellmark.io.writing.tables import write_table

                count = episodes or DEFAULT_EPISODES
                write_table(result.sample(count, seed=seed, max_steps=max_steps), sample)
            write_files(result, result.to_frame, out, plot, shown)
            if page is not None:
                from bellmark.api.report import report

                report(result, page, title=f"The current policy for {problem.name}", at=shown)
        notes = given.notes if isinstance(given, TableFile) else {}
        policy_notes = {f"policy_{name}": used for name, used in notes.items()}
        print_evaluation(problem.name, result, seconds, as_json, policy_notes, tails)
    if isinstance(result, ExactEvaluation) and not result.converged:
        raise Exit(1)
