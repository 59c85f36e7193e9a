"""Keeping a model or a result in a folder, and opening it again."""

import os
from importlib import import_module
from typing import Any, NamedTuple

from bellmark.core.errors import BellmarkError
from bellmark.core.paths import PathLike
from bellmark.runs.folder import RESUMABLE, open_folder, unreadable
from bellmark.runs.policies import FORMS, class_name
from bellmark.runs.writer import Contents, write_folder


class _Kind(NamedTuple):
    module: str  # It has `pack(thing, contents)` and `unpack(folder)`.
    classes: tuple[str, ...]  # by name, so that saving one thing imports no other's family


# All that a folder can say it is.
_KINDS = {
    "model": _Kind("runs.models", ("core.mdp.MDP", "bandits.problem.BanditProblem")),
    "solution": _Kind("runs.solutions", ("core.solution.Solution",)),
    "policy": _Kind("runs.policies", tuple(FORMS)),
    "evaluation": _Kind("verbs.saved_evaluations", ("verbs.evaluation.Evaluation",)),
    "plan": _Kind("runs.plans", ("core.plan.Plan",)),
    "frame": _Kind("runs.frames", ("polars.dataframe.frame.DataFrame",)),
    "agent": _Kind("runs.agents", ("tabular.agent.Agent",)),
    "bandit": _Kind("runs.bandits", ("bandits.live.Bandit",)),
    "run": _Kind("runs.training", ("core.run.Run",)),
    "comparison": _Kind("runs.comparisons", ("core.comparison.Comparison", "core.contest.Contest")),
}


def save(thing: Any, path: PathLike) -> None:
    """Write a model, a result, a policy, an `Agent` or a `Bandit` to a folder, in open formats.

    The folder is written whole or not at all. A thing replaces an earlier one of its kind, but
    nothing replaces a run or a comparison, or is mixed with other files.
    """
    if isinstance(thing, str | os.PathLike):
        raise BellmarkError(f"{thing!r} is a name. Call save(thing, path), with the path second.")
    contents = packed(thing)
    write_folder(path, contents, replaces=contents.kind not in RESUMABLE)


def load(path: PathLike, *, network: Any = None, actions: Any = None) -> Any:
    """Open what `save` or `learn(out=)` wrote: of a run in progress, its last checkpoint.

    It runs no code from the folder, so code of your own that was used is given again:

    Args:
        network: The `Network` that a deep run was learnt with, if it was not the built-in one.
        actions: An `Agent`'s function from a state to its actions, if it had one.
    """
    folder = open_folder(path, network=network, actions=actions)
    with unreadable(folder.path):
        if (name := folder.manifest["kind"]) not in _KINDS:
            raise BellmarkError(f"{folder.path} holds a {name!r}. Open it with a newer bellmark.")
        return import_module(f"bellmark.{_KINDS[name].module}").unpack(folder)


def packed(thing: Any) -> Contents:
    names = set(map(class_name, type(thing).__mro__))
    for name, kind in _KINDS.items():
        if names.intersection(kind.classes):
            contents = Contents(name)
            import_module(f"bellmark.{kind.module}").pack(thing, contents)
            return contents
    remedy = f"Call save(thing, path) with one of these of bellmark's: {', '.join(_KINDS)}."
    if hasattr(thing, "to_frame"):
        remedy = "Save its to_frame(), or what it came from."
    elif callable(thing):
        remedy = "Save the solution, run or evaluation that it came from."
    raise BellmarkError(f"A {type(thing).__name__} cannot be saved. {remedy}")
