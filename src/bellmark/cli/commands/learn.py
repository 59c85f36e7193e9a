"""`bellmark learn`: train a policy, and evaluate it."""

import time
from typing import Annotated

from typer import Context, Option

from bellmark.cli.options import learning as shared
from bellmark.cli.options.groups import expands_groups
from bellmark.cli.options.problem import Json, ProblemOptions
from bellmark.cli.output.files import check_files, write_files

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}


@expands_groups
def command(
    options: shared.RunOptions,
    inputs: shared.RunInputs,
    problem: ProblemOptions,
    context: Context,
    steps: shared.Steps,
    algorithm: Annotated[
        str | None,
        Option(metavar="NAME", help="A name from `bellmark algorithms`, or file.py:Name."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Random seed.")] = None,
    out: shared.RunFolder = None,
    save_every: shared.SaveEvery = None,
    cluster: shared.ClusterAddress = None,
    episodes: shared.Episodes = 100,
    curve: shared.CurveFile = None,
    plot: shared.PlotFile = None,
    tensorboard: shared.TensorBoardFolder = None,
    as_json: Json = False,
    target: Annotated[
        float | None, Option(metavar="SCORE", help="Stop early once the score reaches this.")
    ] = None,
    keep_best: Annotated[
        bool | None,
        Option(help="Also keep the best policy, in DIR/best. Default: on if the run is scored."),
    ] = None,
) -> None:
    """Train a policy by reinforcement learning, and evaluate it.

    The algorithm's own settings may follow, as in --step-size 0.1.
    """
    from bellmark.api.learn import learn
    from bellmark.cli.output.run import print_run

    algorithm = shared.with_settings(shared.import_algorithms(algorithm), problem, context.args)
    check_files([*problem.files, *inputs.files], curve, plot=plot)
    resolved, began = problem.resolve(), time.perf_counter()
    run = learn(
        resolved,
        algorithm,
        steps=steps,  # type: ignore[arg-type]
        seed=seed,
        out=shared.checked_folder(out),
        save_every=save_every,
        cluster=cluster,
        tensorboard=tensorboard,
        target=target,
        keep_best=keep_best,
        **options.keywords(),
        **inputs.keywords(),
        **problem.objective,
    )
    print_run(resolved, run, time.perf_counter() - began, episodes, as_json)
    write_files(run, lambda: run.curve, curve, plot)
