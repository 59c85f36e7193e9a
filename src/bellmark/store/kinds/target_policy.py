"""The target policy of a prediction algorithm, as a table of probabilities."""

from typing import Any

import numpy as np

from bellmark.core.learning.snapshot import require
from bellmark.core.mdp import MDP
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.models.policies.stochastic import StochasticTablePolicy
from bellmark.store.kinds import models
from bellmark.store.reader import Folder, cast_arrays
from bellmark.store.writer import Contents

TARGET_POLICY = "followed.safetensors"
_TYPES = {np.uint32: ("first", "pairs"), np.float64: ("chances",)}


def pack_target_policy(mdp: MDP, policy: Any, contents: Contents) -> None:
    if TARGET_POLICY not in contents:
        contents.files[TARGET_POLICY] = choices_arrays(
            StochasticTablePolicy.of(mdp, policy).choices
        )


def unpack_target_policy(folder: Folder) -> StochasticTablePolicy:
    mdp = models.unpack(folder)
    return StochasticTablePolicy(mdp, choices_from(folder.arrays(TARGET_POLICY), mdp))


def choices_arrays(choices: SparsePolicy) -> dict[str, Any]:
    return {"first": choices.first, "pairs": choices.pairs, "chances": choices.weights}


def choices_from(arrays: dict[str, Any], mdp: MDP) -> SparsePolicy:
    arrays = cast_arrays(arrays, _TYPES, casting="no")
    counts: Any = np.diff(arrays["first"].astype(np.int64))
    require(np.array_equal(counts > 0, ~mdp.is_terminal), "policy and model")
    require(counts.sum() == len(arrays["pairs"]) and (arrays["chances"] > 0).all(), "chances")
    choices = SparsePolicy.of(counts, arrays["pairs"], arrays["chances"])
    owner, first = np.repeat(np.arange(len(mdp.states)), counts), mdp.first_pair
    require(
        choices.pairs.shape == choices.weights.shape == owner.shape
        and ((first[owner] <= choices.pairs) & (choices.pairs < first[owner + 1])).all(),
        "policy and model",
    )
    return choices
