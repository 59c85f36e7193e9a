"""A network's policy: its spaces, its weights and the scales of its inputs and values."""

from dataclasses import replace
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Arrays, named_arrays, restore_arrays
from bellmark.deep.algorithms.off_policy import OffPolicy
from bellmark.deep.labelled_policy import LabelledPolicy, network_policy
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.architectures import check_network
from bellmark.deep.networks.observations import Encoder
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.task import DeepTask
from bellmark.store.encoding.settings import algorithm_data, algorithm_from
from bellmark.store.encoding.values import decode, encode
from bellmark.store.kinds.datasets import schema_data, schema_from
from bellmark.store.kinds.policies import UnsavedPolicy
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents

# Each saved array, and its path in the train state of the algorithms that have it.
_PATHS = {
    "actor_and_critic": "networks.weights",
    "actor": "networks.actor.weights",
    "critic": "networks.critic.weights",
    "input_mean": "inputs.mean",
    "input_deviation": "inputs.deviation",
    "input_floor": "inputs.floor",
    "input_ceiling": "inputs.ceiling",
    "input_scale": "inputs.scale",
    "input_threshold": "inputs.threshold",
    "input_slope": "inputs.slope",
    "input_reference": "inputs.reference",
    "input_robust_scale": "inputs.robust_scale",
    "input_robust_weight": "inputs.robust_weight",
    "input_constant_indices": "inputs.constant_indices",
    "return_mean": "returns.mean",
    "return_deviation": "returns.deviation",
    "return_low": "returns.low",
    "return_high": "returns.high",
}


def pack(policy: NetworkPolicy, estimates: Any, contents: Contents) -> tuple[Any, Arrays]:
    learner, state = policy.parts()
    task, arrays = learner.task, named_arrays(state)
    data = {
        **algorithm_data(learner.config),
        "observations": encode(task.encoder.space),
        "actions": encode(task.actions.space),
        "discount": task.discount,
        "masked": bool(task.masked),
        "own_network": task.network is not None,
    }
    if isinstance(policy, LabelledPolicy):
        contents.require_format(2)
        data["schema"] = schema_data(policy.schema)
    return data, {name: arrays[path] for name, path in _PATHS.items() if path in arrays}


def unpack(data: dict[str, Any], arrays: Arrays, folder: Folder) -> tuple[Any, Any]:
    network = folder.given.get("network") if data["own_network"] else None
    check_network(network)
    if data["own_network"] and network is None:
        unsaved = UnsavedPolicy(
            "The policy was learnt with a network of your own, whose code is not saved. "
            "Give it again in Python: load(path, network=), or learn(initial=path, network=)."
        )
        return unsaved, unsaved
    config = algorithm_from(data)
    if isinstance(config, OffPolicy):  # Acting needs no replay buffer.
        config = replace(config, capacity=1)
    task = DeepTask(
        encoder=Encoder(decode(data["observations"])),
        actions=make_actions(decode(data["actions"])),
        discount=data["discount"],
        masked=data["masked"],
        network=network,
    )
    learner = config.learner(config, task)
    blank = learner.init(np.random.default_rng(0))._replace(replay_state=None)
    leaves = named_arrays(blank)
    for name, path in _PATHS.items():
        if path in leaves:
            if arrays[name].shape != leaves[path].shape:
                raise BellmarkError(
                    f"{folder.path} holds {arrays[name].size:,} numbers for the {name}, but this "
                    f"network has {leaves[path].size:,}. Give the one that it was learnt with."
                )
            leaves[path] = arrays[name]
    policy = network_policy(learner, restore_arrays(blank, leaves), schema_from(data.get("schema")))
    return policy, policy
