"""`bellmark resume`: continue the run in a folder."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bellmark.cli.options import learning as shared
from bellmark.cli.options.folders import (
    CustomAlgorithm,
    CustomParameters,
    CustomProblem,
    custom_problem,
)
from bellmark.cli.options.groups import expands_groups
from bellmark.cli.options.problem import Json, ProblemOptions
from bellmark.cli.output.files import check_files, write_files


@expands_groups
def command(
    inputs: shared.RunInputs,
    folder: Annotated[
        Path, Argument(metavar="DIR", help="The --out folder of `learn` or `compare`.")
    ],
    steps: Annotated[
        float | None,
        Option(metavar="N", help="Total steps to reach. Default: the original number."),
    ] = None,
    problem: CustomProblem = None,
    parameters: CustomParameters = None,
    algorithm: CustomAlgorithm = None,
    save_every: shared.SaveEvery = None,
    cluster: shared.ClusterAddress = None,
    episodes: shared.Episodes = 100,
    curve: shared.CurveFile = None,
    plot: shared.PlotFile = None,
    tensorboard: shared.TensorBoardFolder = None,
    as_json: Json = False,
) -> None:
    """Continue a run or a comparison from its last checkpoint, as if it had not stopped."""
    from bellmark.api.inputs.learning import problem_of
    from bellmark.api.resume import resume
    from bellmark.cli.output.comparison import print_comparison
    from bellmark.cli.output.run import print_run
    from bellmark.core.results.comparison import Comparison

    check_files([*ProblemOptions(problem or str(folder)).files, *inputs.files], curve, plot=plot)
    given, began = custom_problem(problem, parameters), time.perf_counter()
    run = resume(
        folder,
        steps=steps,  # type: ignore[arg-type]
        problem=given,
        save_every=save_every,
        cluster=cluster,
        tensorboard=tensorboard,
        **inputs.keywords(),
    )
    if isinstance(run, Comparison):
        print_comparison(run, as_json)
        write_files(run, lambda: run.curves, curve, plot)
        return
    print_run(problem_of(run, given), run, time.perf_counter() - began, episodes, as_json)
    write_files(run, lambda: run.curve, curve, plot)
