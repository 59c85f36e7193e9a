"""Saving an evaluation. An exact one stores its model and policy, and is recomputed on load."""

from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.objective import Objective, Total
from bellmark.core.results.dataset_evaluation import DatasetEvaluation
from bellmark.core.results.evaluation import Evaluation, SimulatedEvaluation
from bellmark.exact.chains.bound_policy import TablesByTime
from bellmark.exact.evaluation.result import ExactEvaluation, evaluate_exactly
from bellmark.models.policies.stochastic import StochasticTablePolicy
from bellmark.store.encoding.settings import objective_data, objective_from
from bellmark.store.encoding.values import decode, encode
from bellmark.store.kinds import models
from bellmark.store.kinds.grid_accuracy import accuracy_data
from bellmark.store.kinds.target_policy import choices_arrays, choices_from
from bellmark.store.reader import Folder, entry
from bellmark.store.writer import Contents

_EPISODES, _VALUES, _CHOICES = "episodes.parquet", "values.parquet", "choices.safetensors"
_COUNTS = ("max_steps", "capped", "seed")
_FROM_LOG = (
    "doubt", "logged_return", "uncovered", "is_tabular", "steps", "episodes", "cut_short",
    "minimize", "seed",
)  # fmt: skip


def pack(evaluation: Evaluation, contents: Contents) -> None:
    contents.about |= {
        "objective": objective_data(evaluation.objective),
        "mean": encode(float(evaluation.mean)),
        "interval": encode(tuple(map(float, evaluation.interval))),
    }
    if isinstance(evaluation, DatasetEvaluation):
        contents.require_format(2)
        contents.about["from_log"] = {name: encode(getattr(evaluation, name)) for name in _FROM_LOG}
        return
    if isinstance(evaluation, SimulatedEvaluation):
        contents.about |= {name: int(getattr(evaluation, name)) for name in _COUNTS}
        if evaluation.minimize is not None:
            contents.about["minimize"] = bool(evaluation.minimize)
        if evaluation.origin:
            contents.about["origin"] = evaluation.origin
        if evaluation.objective.is_continuous:
            contents.require_format(2)  # Its lengths are not whole numbers.
        contents.files[_EPISODES] = evaluation.to_frame()
        return
    if not isinstance(evaluation, ExactEvaluation):
        raise BellmarkError(
            "A controller's value is one number, and is not saved. Save its to_frame(), or the "
            "solution or run that it came from."
        )
    models.pack(evaluation.mdp, contents)
    contents.about |= {**accuracy_data(evaluation.grid_accuracy), "tolerance": evaluation.tolerance}
    contents.files |= {_VALUES: evaluation.to_frame(), _CHOICES: _choices(evaluation)}


def unpack(folder: Folder) -> Evaluation:
    about = folder.manifest
    objective = objective_from(about["objective"]) or Total()
    if "from_log" in about:
        figures = {name: decode(about["from_log"][name]) for name in _FROM_LOG}
        mean, interval = decode(about["mean"]), decode(about["interval"])
        return DatasetEvaluation(objective=objective, mean=mean, interval=interval, **figures)
    if _EPISODES not in folder:
        return _exact(folder, objective)
    episodes, (low, high) = folder.table(_EPISODES), map(float, decode(about["interval"]))
    is_timed = episodes["length"].dtype.is_float()
    return SimulatedEvaluation(
        objective=objective.in_continuous_time() if is_timed else objective,
        mean=float(decode(about["mean"])),
        interval=(low, high),
        returns=episodes["return"].to_numpy().astype(float),
        lengths=episodes["length"].to_numpy().astype(float if is_timed else np.int64),
        minimize=bool(about["minimize"]) if "minimize" in about else None,
        origin=str(about.get("origin", "")),
        **{name: entry(about, name, int) for name in _COUNTS},
    )


def _choices(evaluation: ExactEvaluation) -> Arrays:
    """Return the policy's choices at the first time, and at each time when they change."""
    policy, arrays, last = evaluation.bound_policy, Arrays(), None
    for time in range(1 if policy.is_stationary else policy.horizon or 1):
        choices, model = policy.choices(time), policy.mdp.at(time)
        if last is None or last[0] is not model or not choices.equals(last[1]):
            arrays |= {f"{time}.{name}": it for name, it in choices_arrays(choices).items()}
        last = model, choices
    return arrays


def _exact(folder: Folder, objective: Objective) -> ExactEvaluation:
    mdp, by_time = models.unpack(folder), dict[int, Arrays]()
    for path, array in folder.arrays(_CHOICES).items():
        time, name = path.split(".")
        by_time.setdefault(int(time), {})[name] = array
    times = sorted(by_time)
    require(times[0] == 0, "times")
    policies = [
        StochasticTablePolicy(mdp.at(t), choices_from(by_time[t], mdp.at(t))) for t in times
    ]

    def at(time: int) -> Any:
        return policies[np.searchsorted(times, time, "right") - 1]

    policy = TablesByTime(at) if len(times) > 1 else policies[0]
    return evaluate_exactly(mdp, objective, policy, float(folder.manifest["tolerance"]))
