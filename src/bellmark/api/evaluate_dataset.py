"""The part of `evaluate` that is for a dataset."""

from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.objective import Objective
from bellmark.core.policy import policy_of
from bellmark.core.results.dataset_evaluation import DatasetEvaluation
from bellmark.core.seeds import checked_seed
from bellmark.datasets.dataset import Dataset
from bellmark.datasets.evaluation.estimate import evaluate_dataset
from bellmark.envs.spaces import Discrete
from bellmark.io.reading.table import TableFile
from bellmark.models.policies.adapters import as_policy, is_array
from bellmark.store.policy_sources import load_if_folder


def on_dataset(
    dataset: Dataset,
    policy: Any,
    objective: Objective | None,
    seed: int | None,
    sample: bool,
    **unused: Any,
) -> DatasetEvaluation:
    for name in (name for name, value in unused.items() if value is not None):
        raise BellmarkError(f"A dataset is not simulated or solved, so leave out {name}.")
    seed, policy = checked_seed(seed or 0), policy_of(load_if_folder(policy))
    if policy is None or isinstance(policy, TableFile):
        raise BellmarkError(
            "On a dataset, give the policy as a run, a saved folder, a mapping or a function "
            "(--policy DIR or module.py:name). For a table of states, use from_logs (--logs)."
        )
    if is_array(policy) and isinstance(dataset.observation_space, Discrete):
        policy = _as_mapping(np.asarray(policy).tolist())
    adapted = as_policy(policy)
    return evaluate_dataset(
        dataset, adapted.stochastic(seed) if sample else adapted, objective, seed
    )


def _as_mapping(rows: list[Any]) -> dict[Any, Any]:
    """Read a list of each numbered state's action, or of the probabilities of its actions."""
    return {
        at: dict(enumerate(row)) if isinstance(row, list) else row for at, row in enumerate(rows)
    }
