"""A run: what it was asked to do, its curve, its policy and its state."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.run import Columns, Course, Run
from bellmark.runs import models
from bellmark.runs.folder import Folder
from bellmark.runs.followed import FOLLOWED, pack_followed, unpack_followed
from bellmark.runs.policies import pack_learnt, unpack_learnt
from bellmark.runs.settings import algorithm_data, algorithm_from, objective_data, objective_from
from bellmark.runs.snapshots import STATE, pack_snapshot, unpack_snapshot
from bellmark.runs.values import decoded_fields, encoded_fields
from bellmark.runs.writer import Contents

_CURVE = "curve.parquet"
# The options of `learn` that are data, and those that are code, which the user must give again.
_PLAIN = ("checkpoints", "episode_steps", "exploring_starts", "target", "evaluation_episodes")
_CODE = ("policy", "network")
_FEATURES = ("count", "tilings", "low", "high")
_FIXED = ("model.", "labels.", FOLLOWED)


def pack(run: Run, contents: Contents) -> None:
    contents.about |= about(run)
    if run.problem is not None:
        models.pack(run.problem, contents)
    if isinstance(run.problem, MDP) and run.course.options.get("policy") is not None:
        pack_followed(run.problem, run.course.options["policy"], contents)
    if run.state is not None:
        pack_learnt(run.policy, run.estimates, contents)
        pack_snapshot(run.state, contents)
        contents.files[_CURVE] = run.curve


def about(run: Run) -> dict[str, Any]:
    """Return a run's part of the manifest."""
    course, parameters = run.course, None
    with suppress(BellmarkError):  # The user then gives the problem again.
        parameters = None if course.parameters is None else encoded_fields(course.parameters)
    needs = {name for name in _CODE if course.options.get(name) is not None} | set(course.needs)
    if run.state is not None and run.state.network is not None:
        needs.add("network")
    return {
        "problem": {"name": course.name, "parameters": parameters},
        **algorithm_data(run.algorithm),
        "objective": objective_data(run.objective),
        "seed": run.seed,
        "stage": course.stage,
        "steps": run.steps,
        "first_step": course.first,
        "planned_steps": course.total,
        "options": _options_data(course.options),
        "needs": sorted(needs - {"policy"} if isinstance(run.problem, MDP) else needs),
    }


def fixed_files(names: Mapping[str, Any]) -> list[str]:
    """Return those of a run's files that no checkpoint changes."""
    return [name for name in names if name.startswith(_FIXED)]


def unpack(folder: Folder) -> Run:
    if STATE not in folder:
        raise BellmarkError(
            f"The run in {folder.path} has no checkpoint yet. If it has stopped, resume it, and "
            "it begins again from the start."
        )
    return unpack_so_far(folder)


def unpack_so_far(folder: Folder) -> Run:
    """Like `unpack`, but a run that has not begun has no policy and no state."""
    about, has_begun = folder.manifest, STATE in folder
    policy, estimates = unpack_learnt(folder) if has_begun else (None, None)
    options, parameters = _options(about["options"]), about["problem"]["parameters"]
    if FOLLOWED in folder:
        options["policy"] = unpack_followed(folder)
    curve = Folder(folder.path, about, {_CURVE: folder.data.get(_CURVE, b"")}, {})
    return Run(
        algorithm=algorithm_from(about),
        objective=objective_from(about["objective"]),
        seed=about["seed"],
        steps=about["steps"],
        policy=policy,
        measure=lambda: _columns(curve),  # Acting has no need of Polars.
        estimates=estimates,
        state=unpack_snapshot(folder) if has_begun else None,
        problem=models.unpack(folder) if models.MODEL in folder else None,
        course=Course(
            name=about["problem"]["name"],
            parameters=None if parameters is None else decoded_fields(parameters),
            first=about["first_step"],
            total=about["planned_steps"],
            options=options,
            needs=tuple(about["needs"]),
            stage=about["stage"],
        ),
    )


def _columns(folder: Folder) -> Columns:
    return {column.name: column.to_numpy(writable=True) for column in folder.table(_CURVE)}


def _options_data(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: options.get(name) for name in _PLAIN}
    data = {name: getattr(it, "tolist", lambda it=it: it)() for name, it in given.items()}
    if (features := options.get("features")) is not None:
        data["features"] = encoded_fields({name: getattr(features, name) for name in _FEATURES})
    return data


def _options(data: dict[str, Any]) -> dict[str, Any]:
    options = {name: data[name] for name in _PLAIN}
    if "features" in data:
        from bellmark.tabular.tiles import Tiles

        options["features"] = Tiles(**decoded_fields(data["features"]))
    return options
