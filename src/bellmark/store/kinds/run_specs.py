"""The specification of a run or a comparison: its problem and its options."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import require
from bellmark.core.mdp import MDP
from bellmark.core.results.run import RunSpec, Stage
from bellmark.envs.registry import entry_point_module
from bellmark.envs.snapshots.private_values import is_public, is_users
from bellmark.store.encoding.values import decode_fields, encode_fields
from bellmark.store.kinds import models
from bellmark.store.kinds.target_policy import (
    TARGET_POLICY,
    pack_target_policy,
    unpack_target_policy,
)
from bellmark.store.reader import Folder, entry
from bellmark.store.writer import Contents

# The options of `learn` that are data, and those that the user must give again.
_PLAIN = ("checkpoints", "episode_steps", "exploring_starts", "target", "evaluation_episodes")
UNSAVED = ("network", "policy", "records", "initial", "dataset", "evaluation_environment")
_FEATURES = ("count", "tilings", "low", "high")
_FIXED = ("model.", "labels.", TARGET_POLICY)
WITHHELD = "(not saved)"  # It is not a single word, so no problem is ever made from it.


def pack_spec(spec: RunSpec, problem: Any, contents: Contents) -> None:
    """`problem` is None if it is code."""
    needs = {name for name in UNSAVED if spec.options.get(name) is not None} | set(spec.needs)
    if needs & {"initial", "evaluation_environment", "dataset"}:
        contents.require_format(2)
    if problem is not None:
        models.pack(problem, contents)
    if isinstance(problem, MDP) and "policy" in needs:
        pack_target_policy(problem, spec.options["policy"], contents)
        needs.remove("policy")
    contents.about |= {
        "problem": {
            "name": spec.name,
            "parameters": _parameters_data(spec),
            "settings": dict(spec.settings),
        },
        "stage": spec.stage,
        "first_step": spec.first,
        "planned_steps": spec.total,
        "options": _options_data(spec.options),
        "needs": sorted(needs),
    }


def unpack_spec(folder: Folder) -> tuple[RunSpec, Any]:
    """Return the specification, and the problem if the folder holds it."""
    about = folder.manifest
    options, parameters = _options(about["options"]), about["problem"]["parameters"]
    if TARGET_POLICY in folder:
        options["policy"] = unpack_target_policy(folder)
    require(about["stage"] in get_args(Stage), "stage and format")
    spec = RunSpec(
        name=entry(about["problem"], "name", str),
        parameters=None if parameters is None else decode_fields(parameters),
        settings=dict(about["problem"].get("settings", {})),
        first=entry(about, "first_step", int),
        total=entry(about, "planned_steps", int),
        options=options,
        needs=tuple(about["needs"]),
        stage=about["stage"],
    )
    return spec, models.unpack(folder) if models.MODEL in folder else None


def public_parameters(spec: RunSpec) -> dict[str, Any] | None:
    """Return the problem's parameters, without those of the user's own code that may be secret."""
    if spec.parameters is None:
        return None
    parameters = dict(spec.parameters)
    private = [name for name, value in parameters.items() if not is_public(value)]
    if private and _is_users_problem(spec.name):
        parameters |= dict.fromkeys(private, WITHHELD)
    return parameters


def _parameters_data(spec: RunSpec) -> Any:
    with suppress(BellmarkError):  # The user then gives the problem again.
        public = public_parameters(spec)
        return None if public is None else encode_fields(public)
    return None


def _is_users_problem(name: str) -> bool:
    from bellmark.problems.catalogue import PROBLEMS

    if name in PROBLEMS:
        return False
    if ":" not in name and not re.search(r"-v\d+$", name):  # A table or a map, with its options.
        return False
    module = entry_point_module(name)
    return module is None or is_users(module)


def fixed_files(names: Mapping[str, Any]) -> list[str]:
    """Return those of a folder's files that no checkpoint changes."""
    return [name for name in names if name.startswith(_FIXED)]


def _options_data(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: options.get(name) for name in _PLAIN}
    data = {
        name: it.tolist() if isinstance(it, np.generic | np.ndarray) else it
        for name, it in given.items()
    }
    if (features := options.get("features")) is not None:
        data["features"] = encode_fields({name: getattr(features, name) for name in _FEATURES})
    if (scored := options.get("evaluation_environment")) is not None:
        parameters = _parameters_data(RunSpec(name=scored.name, parameters=scored.parameters))
        data["evaluation_environment"] = {"name": scored.name, "parameters": parameters}
    return data | {"keep_best": options.get("keep_best")}


def _options(data: dict[str, Any]) -> dict[str, Any]:
    options = {name: data[name] for name in _PLAIN}
    options["keep_best"] = data.get("keep_best", False)
    if scored := data.get("evaluation_environment"):
        parameters = None if scored["parameters"] is None else decode_fields(scored["parameters"])
        name = entry(scored, "name", str)
        options["evaluation_environment"] = RunSpec(name=name, parameters=parameters)
    if "features" in data:
        from bellmark.tabular.states.tiles import Tiles

        options["features"] = Tiles(**decode_fields(data["features"]))
    return options
