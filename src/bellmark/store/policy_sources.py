"""Taking a policy out of whatever holds it: a saved folder, a file, a DataFrame or a result."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.policy import policy_of
from bellmark.core.pomdp import POMDP
from bellmark.core.system.dataframes import is_dataframe
from bellmark.core.system.paths import expand_path
from bellmark.io.reading.table import TableFile

if TYPE_CHECKING:
    from bellmark.envs.opening import Environment


def policy_for(
    policy: Any, problem: "MDP | POMDP | Environment", allow_unknown: bool = False
) -> Any:
    """Return the policy in a folder, file, DataFrame or result, and any other unchanged.

    With `allow_unknown`, a table may name states and actions that an MDP lacks.
    """
    policy = load_if_folder(policy)
    if isinstance(policy, str | os.PathLike | TableFile) or is_dataframe(policy):
        from bellmark.models.policies.controllers import read_controller
        from bellmark.models.policies.files import read_policy

        if isinstance(problem, POMDP):
            return read_controller(policy, problem)
        if isinstance(problem, MDP):
            return read_policy(policy, problem, allow_unknown)
        from bellmark.envs.acting import bare_model

        source = TableFile.of(policy).source
        if isinstance(source, str | os.PathLike) and not expand_path(source).exists():
            raise BellmarkError(f"The policy is {source}, but there is no such file or folder.")
        return read_policy(policy, bare_model(problem))
    if policy is None:
        if isinstance(problem, MDP) and np.diff(problem.first_pair).max() <= 1:
            return {}
        raise BellmarkError(
            "The problem has choices to make, so give a policy: a function, a mapping or a file. "
            "On the command line that is --policy."
        )
    return policy_of(policy)


def load_if_folder(policy: Any) -> Any:
    """Return what is saved in a folder, and anything else unchanged."""
    if not (isinstance(policy, str | os.PathLike) and policy and expand_path(policy).is_dir()):
        return policy
    from bellmark.store.dispatch import load_folder

    return load_folder(policy)
