"""A policy over an MDP's states, with the learnt values if there are any."""

from functools import partial
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.grid.nodes import GridStates
from bellmark.core.labels import Labels
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.results.estimates import TableEstimates
from bellmark.core.table_policy import NO_ACTION, GridPolicy, PairProbabilities, TablePolicy
from bellmark.store.kinds import models
from bellmark.store.kinds.labels import pack_labels, unpack_labels
from bellmark.store.kinds.target_policy import TARGET_POLICY, unpack_target_policy
from bellmark.store.reader import Folder, cast_arrays
from bellmark.store.writer import Contents
from bellmark.tabular.reductions import UnrolledPolicy

_LEARNT = "first_pair", "pair_action", "probabilities"
_TYPES = {
    np.int64: ("choices",),
    np.uint32: ("first_pair", "pair_action"),
    np.float64: ("values", "action_values", "losses", "probabilities"),
}


def pack(policy: Any, estimates: TableEstimates | None, contents: Contents) -> tuple[Any, Arrays]:
    arrays: Arrays = {}
    horizon = None
    if TARGET_POLICY not in contents:
        if isinstance(policy, UnrolledPolicy):
            models.pack(policy.mdp, contents)
            horizon, policy = policy.horizon, policy.table
        if isinstance(policy, GridPolicy):  # Between nodes it needs each node's legal actions.
            models.pack(policy.mdp, contents)
            if policy.losses is not None:
                arrays["losses"] = policy.losses(0, len(policy.states))
        pack_labels(policy.states, policy.actions, contents)
        arrays["choices"] = policy.choices
        if policy.learnt is not None:
            arrays |= zip(_LEARNT, policy.learnt, strict=True)
    if estimates is not None:
        arrays["values"], action_values = estimates.tables
        arrays |= {"first_pair": estimates.first_pair, "pair_action": estimates.pair_action}
        if action_values is not None:
            arrays["action_values"] = action_values
    return {"horizon": horizon}, cast_arrays(arrays, _TYPES)


def unpack(data: dict[str, Any], arrays: Arrays, folder: Folder) -> tuple[Any, Any]:
    horizon, arrays = data["horizon"], cast_arrays(arrays, _TYPES, casting="no")
    policy = (
        _table(arrays, horizon, folder) if "choices" in arrays else unpack_target_policy(folder)
    )
    if "values" not in arrays:
        return policy, None
    mdp, first, actions = models.unpack(folder), arrays["first_pair"], arrays["pair_action"]
    states = len(mdp.states) if horizon is None else horizon * len(mdp.states) + 1
    require(
        (arrays["values"].shape, first.shape) == ((states,), (states + 1,))
        and arrays.get("action_values", actions).shape == actions.shape == (first.max(),)
        and (actions < len(mdp.actions)).all(),
        "values and model",
    )
    return policy, TableEstimates(
        mdp=mdp,
        horizon=horizon,
        first_pair=first,
        pair_action=actions,
        learner=folder.manifest["algorithm"],
        tabulate=lambda: (arrays["values"], arrays.get("action_values")),
    )


def _table(arrays: Arrays, horizon: int | None, folder: Folder) -> Any:
    (states, actions), choices = unpack_labels(folder), arrays["choices"]
    if horizon is not None:
        states = Labels("state", range(horizon * len(states) + 1))
    is_known = (choices >= NO_ACTION) & (choices < len(actions))
    require(choices.shape == (len(states),) and is_known.all(), "policy and labels")
    learnt = _learnt(arrays, states, actions) if "probabilities" in arrays else None
    if isinstance(states, GridStates) and models.MODEL in folder:
        mdp, losses = models.unpack(folder), arrays.get("losses")
        require(losses is None or losses.shape == mdp.pair_action.shape, "policy and model")
        look_up = None if losses is None else partial(_pairs_between, mdp.first_pair, losses)
        return GridPolicy(states, actions, choices, mdp, look_up, learnt=learnt)
    table = TablePolicy(states, actions, choices, learnt=learnt)
    return table if horizon is None else UnrolledPolicy(models.unpack(folder), horizon, table)


def _learnt(arrays: Arrays, states: Labels, actions: Labels) -> PairProbabilities:
    first, taken, probabilities = (arrays[name] for name in _LEARNT)
    require(
        first.shape == (len(states) + 1,)
        and probabilities.shape == taken.shape == (first.max(),)
        and (taken < len(actions)).all(),
        "probabilities and labels",
    )
    return PairProbabilities(first, taken, probabilities)


def _pairs_between(first_pair: Indices, by_pair: Floats, first: int, stop: int) -> Floats:
    return by_pair[first_pair[first] : first_pair[stop]]
