"""Resolving the problems and folders that `learn` is given, or that a saved run names."""

import os
from typing import Any

from bellmark.api.inputs.problem import resolve_problem, resolve_saved_problem
from bellmark.core.mdp import MDP
from bellmark.core.problem import Environments, Problem
from bellmark.core.results.comparison_state import ComparisonState
from bellmark.core.results.run import Run, RunSpec
from bellmark.training.options import LearningOptions


def resolve_inputs(options: LearningOptions) -> None:
    """Replace a folder with its contents, and an environment with a `Problem`."""
    if (environment := options.get("evaluation_environment")) is not None:
        options["evaluation_environment"] = problem = resolve_problem(environment)
        problem.require(Environments, "an environment to evaluate in")
    if (log := options.get("dataset")) is not None:
        from bellmark.datasets.dataset import Dataset

        options["dataset"] = resolve_problem(log).require(Dataset, "a dataset")
    if isinstance(initial := options.get("initial"), str | os.PathLike):
        from bellmark.store.dispatch import load_folder

        options["initial"] = initial = load_folder(initial, network=options.get("network"))
    if isinstance(initial, Run) and not isinstance(initial.problem, MDP):
        # The new run would otherwise keep its replay buffer alive, and copy it to each worker.
        options["initial"] = initial.policy


def problem_of(run: Run | ComparisonState, given: Any = None) -> Problem | None:
    """Return a run's problem, or None if it is the user's own code and has not been given."""
    name, parameters = run.spec.name, run.spec.parameters
    if run.problem is not None or given is not None:
        return resolve_problem(given if run.problem is None else run.problem)
    return None if parameters is None else resolve_saved_problem(name, parameters)


def evaluation_problem_of(spec: RunSpec) -> Problem | None:
    """Return the environment that a run is scored in, if it has one that is at hand or is named."""
    scored: Problem | RunSpec | None = spec.options.get("evaluation_environment")
    if not isinstance(scored, RunSpec):
        return scored
    name, parameters = scored.name, scored.parameters
    return None if parameters is None else resolve_saved_problem(name, parameters)
