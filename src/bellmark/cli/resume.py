"""`bellmark resume`: continue the run in a folder."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bellmark.cli import learning_options as shared
from bellmark.cli.learn import print_result
from bellmark.cli.options import Json, ProblemOptions
from bellmark.core.errors import BellmarkError


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="What `learn --out` wrote.")],
    steps: Annotated[
        float | None, Option(metavar="N", help="The total to reach. By default, the run's own.")
    ] = None,
    problem: Annotated[
        str | None, Option(metavar="NAME", help="Your own module.py:name, if the run used one.")
    ] = None,
    parameters: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter of that.")
    ] = None,
    policy: shared.GivenPolicy = None,
    save_every: shared.SaveEvery = None,
    episodes: shared.Episodes = 100,
    curve: shared.CurveFile = None,
    plot: shared.PlotFile = None,
    as_json: Json = False,
) -> None:
    """Continue a run from its last checkpoint, as if it had never stopped."""
    from bellmark.verbs.resume import problem_of, resume

    if parameters and problem is None:
        raise BellmarkError("--set is for a problem given by --problem. The run keeps its own.")
    options = ProblemOptions(problem or str(folder), parameters=parameters)
    shared.check_files(options, policy, curve, plot)
    given, began = None if problem is None else options.open(), time.perf_counter()
    run = resume(
        folder,
        steps=steps,  # type: ignore[arg-type]
        problem=given,
        policy=policy,
        save_every=save_every,
    )
    print_result(problem_of(run, given), run, time.perf_counter() - began, episodes, as_json)
    shared.write_files(run, lambda: run.curve, curve, plot)
