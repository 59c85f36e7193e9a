"""The options that `bellmark learn`, `compare` and `resume` share."""

import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bellmark.cli.options.problem import ProblemOptions
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import names_for

_ALGORITHM_FILE = re.compile(r"(?P<path>[^,]+\.py)(:(?P<name>\w*)|$|(?=,))", re.IGNORECASE)

Steps = Annotated[float, Option(metavar="N", help="Total training steps of a run, such as 1e6.")]
ClusterAddress = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Run on the Ray cluster at this address.")
]
Episodes = Annotated[
    int, Option(metavar="N", min=1, help="Episodes or games for the final evaluation.")
]
RunFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Save checkpoints in this new folder.")
]
SaveEvery = Annotated[
    float | None,
    Option(metavar="SECONDS", help="Time between checkpoints. By default it grows with the run."),
]
TensorBoardFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Write TensorBoard logs to this folder.")
]
CurveFile = Annotated[
    Path | None, Option(metavar="FILE", help="Write the learning curve as .csv, .xlsx or .parquet.")
]
PlotFile = Annotated[
    Path | None, Option(metavar="FILE", help="Plot the learning curve as .png, .svg or .pdf.")
]


@dataclass(frozen=True)
class RunOptions:
    """How to train. A folder saves these, so `resume` does not take them."""

    checkpoints: Annotated[
        int | None, Option(metavar="N", help="The number of points on the learning curve.")
    ] = None
    evaluation_episodes: Annotated[
        int | None, Option(metavar="N", help="Evaluation episodes for each point of the curve.")
    ] = None
    episode_steps: Annotated[
        int | None, Option(metavar="N", help="Time limit: truncate episodes after N steps.")
    ] = None
    exploring_starts: Annotated[
        bool | None,
        Option(help="Also start from random states. Default: on if other settings are defaults."),
    ] = None
    bins: Annotated[
        int | None, Option(metavar="N", help="Discretise each continuous observation into N bins.")
    ] = None
    tiles: Annotated[
        int | None, Option(metavar="N", help="Use tile coding, with N tiles per dimension.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Return the options as `learn` takes them."""
        given = dict(vars(self))
        bins, tiles = given.pop("bins"), given.pop("tiles")
        if bins is None and tiles is None:
            return given | {"features": None}
        from bellmark.tabular.states.tiles import Bins, Tiles

        if bins is not None and tiles is not None:
            raise BellmarkError("Give --bins or --tiles, not both.")
        return given | {"features": Tiles(tiles) if bins is None else Bins(bins)}


@dataclass(frozen=True)
class RunInputs:
    """What a run reads beside its problem. `resume` may need these again."""

    policy: Annotated[
        Path | None,
        Option(metavar="FILE", help="The policy to evaluate, for a prediction algorithm like TD."),
    ] = None
    records: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="PGN or SGF games, or their folder, to pretrain AlphaZero."),
    ] = None
    initial: Annotated[
        Path | None,
        Option(metavar="DIR", help="Start from the weights of this saved run or policy."),
    ] = None
    dataset: Annotated[
        Path | None, Option(metavar="PATH", help="Fill the replay buffer from this log or dataset.")
    ] = None
    evaluation_environment: Annotated[
        str | None,
        Option(metavar="NAME", help="Score the policy in this Gymnasium id or module.py:name."),
    ] = None
    evaluation_parameters: Annotated[
        list[str] | None,
        Option("--evaluation-set", metavar="NAME=VALUE", help="A parameter of that. Repeatable."),
    ] = None

    @property
    def files(self) -> list[Path | None]:
        """The possible input files, which no output may overwrite."""
        return [self.policy, self.dataset]

    def keywords(self) -> dict[str, Any]:
        """Return the options as `learn` takes them."""
        given = vars(self) | {"records": self.records or None}
        del given["evaluation_parameters"]
        name, parameters = self.evaluation_environment, self.evaluation_parameters
        if name is not None:
            given["evaluation_environment"] = ProblemOptions(name, parameters=parameters).resolve()
        elif parameters:
            raise BellmarkError("--evaluation-set is for --evaluation-environment. Give that too.")
        return given


def import_algorithms(text: str | None) -> str | None:
    """Import each file.py:Name in a list of algorithms, and replace it with the class's name."""
    if text is None or not _ALGORITHM_FILE.search(text):
        return text
    from bellmark.api.inputs.modules import algorithm_in_module

    with redirect_stdout(sys.stderr):  # Keep a user's prints out of the results.
        return _ALGORITHM_FILE.sub(lambda it: algorithm_in_module(it["path"], it["name"]), text)


def with_settings(algorithm: str | None, problem: ProblemOptions, words: list[str]) -> str | None:
    """Append settings typed as `--step-size 0.1` to an algorithm: `sarsa:step-size=0.1`."""
    if problem.name.startswith("-"):
        raise BellmarkError(f"Name the problem first, and give {problem.name} after it.")
    parts = [part for word in words for part in word.split("=", 1)]
    names, values = parts[::2], parts[1::2]
    for name, value in zip(names, [*values, "--"], strict=False):
        if not name.startswith("--") or value.startswith("--"):
            raise BellmarkError(
                f"{name!r} is not an option of this command. A setting of the algorithm is written "
                "--name value, such as --double true, and `bellmark algorithms NAME` lists them."
            )
    settings = ",".join(f"{name[2:]}={value}" for name, value in zip(names, values, strict=True))
    if not settings:
        return algorithm
    if algorithm is None:
        meant = "".join(f" --{name.replace('_', '-')}" for name in names_for(names[0][2:])[:1])
        raise BellmarkError(
            f"{names[0]} is not an option of this command. "
            f"If it is {'the' if meant else 'a'} setting{meant}, give --algorithm too."
        )
    return f"{algorithm}{',' if ':' in algorithm else ':'}{settings}"


def checked_folder(out: Path | None) -> Path | None:
    """Reject a table's file name: --out takes one in `bellmark solve`, but a folder here."""
    if out is not None:
        from bellmark.io.writing.tables import TABLE_SUFFIXES

        if out.suffix.lower() in TABLE_SUFFIXES:
            raise BellmarkError(
                f"--out is {out}, but here it names a folder. Give one, and then `bellmark export` "
                "writes its policy as a table. For the curve there is --curve."
            )
    return out
