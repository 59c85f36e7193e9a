"""Resolving a user's `problem` argument to a `Problem`."""

import os
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

from bellmark.api.inputs.modules import MODULE_NAME, problem_in_module
from bellmark.api.inputs.saved_models import is_saved, load_problem
from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.problem import Problem
from bellmark.core.system.paths import expand_path
from bellmark.problems import catalogue

# A module in `kinds/`, and its subclass of `Problem`. Each is imported only if those before it do
# not match, so resolving an MDP never loads Gymnasium.
KINDS = {
    "mdp": "MDPProblem",
    "pomdp": "POMDPProblem",
    "game": "GameProblem",
    "simulator": "SimulatorProblem",
    "bandit": "ArmsProblem",
    "environment": "EnvironmentProblem",
    "dataset": "DatasetProblem",
}

_GYMNASIUM_ID = re.compile(r"([\w.]+:)?([\w-]+/)?[\w.-]+-v\d+")
_WORD = re.compile(r"[\w-]*")


def resolve_problem(given: Any, /, **options: Any) -> Problem:
    """Return the `Problem` for an object, a path, `module.py:name`, a built-in name or an id.

    A problem that is given by name is built with `options`.
    """
    if isinstance(given, Problem):
        return given
    if not isinstance(given, str | os.PathLike):
        return _kind_of(given).from_object(given)
    name = os.fspath(given)
    if "measures" in options and not expand_path(name).is_file():
        _refuse_measures(name)
    if options.pop("offline", False):
        from bellmark.api.inputs.dataset_files import read_dataset

        source: Any = read_dataset(expand_path(name), options)
    elif match := MODULE_NAME.fullmatch(name):
        source = problem_in_module(expand_path(match["path"]), match["name"], options)
    elif isinstance(given, str) and name in catalogue.PROBLEMS:
        source = catalogue.problem(name, **options)
    elif _GYMNASIUM_ID.fullmatch(name) and not _is_stored(Path(name)):
        return _environment(name, options)
    elif name and ((path := expand_path(name)).suffix or os.path.lexists(path)):
        source = load_problem(path, options) if is_saved(path) else _read_file(path, options)
    else:
        raise BellmarkError(
            f"There is no file or built-in problem {name!r}.{suggestion(name, catalogue.PROBLEMS)} "
            "Give a table or map file, module.py:name, a name from `bellmark problems`, or a "
            "Gymnasium id with its version, such as FrozenLake-v1."
        )
    return _kind_of(source)(source, name, options)


def resolve_saved_problem(name: str, parameters: Mapping[str, Any]) -> Problem | None:
    """Return the built-in problem or registered environment that a saved run names, or None.

    A saved name must never lead to code or a file. Gymnasium imports the module of an id such as
    `module:Name-v0`, and some environments take such an id or a path as a parameter.
    """
    is_registered = _GYMNASIUM_ID.fullmatch(name) and ":" not in name
    if not _is_plain(tuple(parameters.values())):
        return None
    if name in catalogue.PROBLEMS:
        return resolve_problem(name, **parameters)
    return _environment(name, dict(parameters)) if is_registered else None


def input_files(name: str) -> list[Path]:
    """Return the file that a name may refer to, so that no output overwrites it."""
    match = MODULE_NAME.fullmatch(name)
    return [expand_path(match["path"] if match else name)]


def _is_stored(path: Path) -> bool:
    """Tell a file or a Minari data set from a folder of results that is named for an id."""
    if not path.is_dir():
        return path.is_file()
    from bellmark.datasets.minari import minari_folder

    return minari_folder(path) is not None


def _read_file(path: Path, options: dict[str, Any]) -> Any:
    """Read a model, or failing that a dataset."""
    from bellmark.api.inputs.model_files import read_model

    try:
        return read_model(path, options)
    except BellmarkError:
        from bellmark.api.inputs.dataset_files import holds_dataset, read_dataset

        if not holds_dataset(path, options):
            raise
    return read_dataset(path, options)


def _refuse_measures(name: str) -> None:
    if name in catalogue.PROBLEMS or MODULE_NAME.fullmatch(name) or _GYMNASIUM_ID.fullmatch(name):
        raise BellmarkError(
            f"measures= (--measures) names the columns of a table or a log, and {name} is neither. "
            "Leave it out: a model's own measures are always reported."
        )


def _kinds() -> Iterator[type[Problem]]:
    for module, name in KINDS.items():
        yield getattr(import_module(f"bellmark.api.inputs.kinds.{module}"), name)


def _kind_of(source: object) -> type[Problem]:
    for kind in _kinds():
        if kind.accepts(source):
            return kind
    raise BellmarkError(
        f"A {type(source).__name__} is not a problem. Give "
        f"{', '.join(kind.description for kind in _kinds())}, or the name of a file or a built-in "
        "problem. To build an MDP, use from_table, from_function, from_arrays or another builder."
    )


def _environment(name: str, parameters: dict[str, Any]) -> Problem:
    from bellmark.api.inputs.kinds.environment import EnvironmentProblem

    return EnvironmentProblem.from_id(name, parameters)


def _is_plain(value: object) -> bool:
    """Return whether a value holds only numbers and single words, which cannot name a file."""
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return bool(_WORD.fullmatch(value))
    return isinstance(value, Real | None)
