"""`bellmark compare`: run several algorithms over many seeds."""

from typing import Annotated

from typer import Context, Option

from bellmark.cli.options import learning as shared
from bellmark.cli.options.groups import expands_groups
from bellmark.cli.options.problem import Json, ProblemOptions
from bellmark.cli.output.files import check_files, write_files
from bellmark.core.errors import BellmarkError

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}


@expands_groups
def command(
    options: shared.RunOptions,
    inputs: shared.RunInputs,
    problem: ProblemOptions,
    context: Context,
    algorithm: Annotated[
        list[str],
        Option(
            "--algorithm",
            "--algorithms",
            metavar="NAME",
            help="Such as sarsa, sarsa:step_size=0.1 or file.py:Name. Repeat it, or use commas.",
        ),
    ],
    steps: shared.Steps,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each algorithm.")] = 10,
    seed: Annotated[int, Option(metavar="N", help="The first run's seed.")] = 0,
    grid: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B", help="Grid search over a setting or the discount. Repeatable."),
    ] = None,
    out: shared.RunFolder = None,
    cluster: shared.ClusterAddress = None,
    curve: shared.CurveFile = None,
    plot: shared.PlotFile = None,
    tensorboard: shared.TensorBoardFolder = None,
    as_json: Json = False,
) -> None:
    """Compare algorithms over many seeds, with confidence intervals.

    Settings for all of them may follow, as in --step-size 0.1.
    """
    from bellmark.api.compare import compare
    from bellmark.cli.output.comparison import print_comparison

    texts = [
        shared.with_settings(text, problem, context.args) for text in _split_algorithms(algorithm)
    ]
    check_files([*problem.files, *inputs.files], curve, plot=plot)
    comparison = compare(
        problem.resolve(),
        texts,
        steps=steps,  # type: ignore[arg-type]
        seeds=seeds,
        seed=seed,
        grid=_parse_grid(grid or []),
        out=shared.checked_folder(out),
        cluster=cluster,
        tensorboard=tensorboard,
        **options.keywords(),
        **inputs.keywords(),
        **problem.objective,
    )
    print_comparison(comparison, as_json)
    write_files(comparison, lambda: comparison.curves, curve, plot)


def _split_algorithms(texts: list[str]) -> list[str]:
    """Split at the commas between algorithms, but not at those between one's settings."""
    separated: list[str] = []
    for part in (shared.import_algorithms(",".join(texts)) or "").split(","):
        if "=" in part.partition(":")[0] and separated:
            separated[-1] += f",{part}"
        elif part.strip():
            separated.append(part)
    return separated


def _parse_grid(texts: list[str]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals or "=" in values:
            raise BellmarkError(
                f"--grid takes one setting and its values, as in step_size=0.1,0.5, not {text!r}."
            )
        listed = grid.setdefault(name.strip().replace("-", "_"), [])
        listed += [value for value in values.split(",") if value.strip()]
    return grid
