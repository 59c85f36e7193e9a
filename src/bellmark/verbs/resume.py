"""Continuing the run in a folder."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.run import MAX_STEPS, Checkpoint, Columns, Run
from bellmark.core.settings import checked_count
from bellmark.runs import training
from bellmark.runs.folder import Folder, PathLike, open_folder, run_path, unreadable
from bellmark.runs.keeper import Keeper
from bellmark.runs.signals import Signals
from bellmark.runs.writer import Contents, Writer, versions
from bellmark.verbs.learn import LearningOptions, checked_interval, family_of, request_for
from bellmark.verbs.problem import is_listed, open_problem
from bellmark.verbs.saving import packed
from bellmark.verbs.sitting import Sitting


def resume(
    path: PathLike,
    *,
    steps: int | None = None,
    problem: Any = None,
    network: Any = None,
    policy: Any = None,
    callback: Callable[[Checkpoint], object] | None = None,
    cluster: str | None = None,
    save_every: float | None = None,
    tensorboard: PathLike | None = None,
) -> Run:
    """Continue a run from its last checkpoint, to just what unbroken learning would have given.

    Args:
        path: The run's folder, which is kept up to date as by `learn`.
        steps: The total to reach. By default, the one that the run set out for.
        problem, network, policy: Your own environment, simulator, `Network`, or policy to follow
            in an environment, if the run used one. A folder holds no code.
        callback, cluster, save_every, tensorboard: As for `learn`.
    """
    path, save_every = run_path(path), checked_interval(save_every)
    if steps is not None:
        steps = checked_count("steps", steps, at_least=1, at_most=MAX_STEPS)
    with Signals() as signals, Writer(path) as writer:
        folder = open_folder(path, network=network)
        with unreadable(path):
            run = training.unpack_so_far(folder)
        if run.state is not None and _is_done(run, steps):
            return run
        options = _options(run, folder, network, policy) | dict(callback=callback, cluster=cluster)
        run = replace(run, course=replace(run.course, total=steps or run.course.total))
        sitting = _sitting(run, _problem(run, folder, problem), cast(LearningOptions, options))
        _note_versions(folder)
        keeper = Keeper(writer, signals, save_every)
        if run.course.total != folder.manifest["planned_steps"]:
            about = training.about(_unfinished(run))
            keeper.begin_with(Contents("run", about, kept=list(folder.manifest["files"])))
        return replace(sitting, tensorboard=tensorboard).run(keeper)


def _is_done(run: Run, steps: int | None) -> bool:
    course = run.course
    if steps in (None, course.total):
        return course.stage == "finished"
    assert steps is not None
    if steps < min(run.steps, course.total) or steps <= course.first:
        raise BellmarkError(
            f"The run has already taken {run.steps:,} steps, and steps is {steps:,}. "
            "Give the total to reach, not the number to add."
        )
    return bool(steps <= run.state.row_step)


def _unfinished(run: Run) -> Run:
    stage = run.course.stage
    return replace(
        run, course=replace(run.course, stage="running" if stage == "finished" else stage)
    )


def _sitting(run: Run, problem: Any, options: LearningOptions) -> Sitting:
    course = run.course
    request = request_for(problem, course.total - course.first, options, run)
    if course.stage != "starting":
        # The rows are those of an unbroken run, so the one under way is taken up again.
        row_step, rows = run.state.row_step, course.first + request.checkpoints
        left = np.unique(np.maximum(rows[rows > row_step] - run.steps, 0))
        request, measure = replace(request, checkpoints=left, resumes=True), run.measure
        run = replace(run, measure=lambda: _up_to(measure(), row_step))
    family = family_of(problem, request)
    return Sitting(family, request, replace(run, algorithm=family.configure(run.algorithm)))


def _up_to(columns: Columns, step: int) -> Columns:
    return {name: column[columns["step"] <= step] for name, column in columns.items()}


def _options(run: Run, folder: Folder, network: Any, policy: Any) -> dict[str, Any]:
    options = dict(run.course.options)
    for name, given in ("network", network), ("policy", policy):
        if given is None and name in run.course.needs:
            raise BellmarkError(
                f"The run in {folder.path} uses a {name} of your own, whose code is not saved. "
                f"Give it again: resume(path, {name}=)."
            )
        if given is not None and name not in run.course.needs:
            raise BellmarkError(f"The run in {folder.path} needs no {name}. Leave it out.")
    if policy is not None:
        options["policy"] = policy
    return options | {"network": network if run.state is None else None}


def problem_of(run: Run, given: Any = None) -> Any:
    """Return a run's problem, or None if it is the user's own code and has not been given."""
    name, parameters = run.course.name, run.course.parameters
    if run.problem is not None or given is not None:
        return open_problem(given) if run.problem is None else run.problem
    return open_problem(name, **parameters) if parameters is not None and is_listed(name) else None


def _problem(run: Run, folder: Folder, given: Any) -> Any:
    if (problem := problem_of(run, given)) is None:
        raise BellmarkError(
            f"The run in {folder.path} is learning {run.course.name}, which is not saved with it, "
            "since loading runs no code. Give it again: resume(path, problem=), or --problem on "
            "the command line."
        )
    if given is not None and problem is run.problem and not _is_same(problem, open_problem(given)):
        raise BellmarkError(
            f"{folder.path} holds the problem that its run is learning, and this is another. "
            "To carry on in a changed problem, pass the loaded run to learn."
        )
    return problem


def _is_same(held: Any, given: Any) -> bool:
    if type(held) is not type(given):
        return False
    ours, theirs = (packed(model).files["model.safetensors"] for model in (held, given))
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[it], theirs[it]) for it in ours)


def _note_versions(folder: Folder) -> None:
    then, now = folder.manifest["versions"], versions()
    changed = [
        f"{it} {then[it]} (now {now[it]})" for it in then if now.get(it, then[it]) != then[it]
    ]
    if changed:
        logging.getLogger("bellmark").warning(
            "The run was saved with %s, so it may not go on just as it would have.",
            ", ".join(changed),
        )
