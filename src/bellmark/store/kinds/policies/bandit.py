"""The policy that a run on a bandit problem ends with."""

from typing import Any

import numpy as np

from bellmark.bandits.checks import MAX_FEATURES
from bellmark.bandits.policy import BanditPolicy
from bellmark.bandits.state import BanditState
from bellmark.core.labels import Labels
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.seeds import new_stream
from bellmark.store.encoding.settings import algorithm_data, algorithm_from
from bellmark.store.encoding.values import decode, encode
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents


def pack(policy: BanditPolicy, estimates: Any, contents: Contents) -> tuple[Any, Arrays]:
    arms, algorithm, memory = policy.parts()
    data = {"arms": encode(tuple(arms)), "features": len(memory.context)}
    arrays = {"arms": memory.arms, "overall": memory.overall, "stream": memory.rng}
    return algorithm_data(algorithm) | data, arrays


def unpack(data: dict[str, Any], arrays: Arrays, folder: Folder) -> tuple[Any, Any]:
    arms, algorithm = Labels("arm", decode(data["arms"])), algorithm_from(data)
    require(0 <= data["features"] <= MAX_FEATURES, "arms and features")
    learnt = arrays["arms"], arrays["overall"], arrays["stream"]
    rows = len(arms), len(algorithm.new_arm(data["features"]))
    shapes = [rows, algorithm.new_overall().shape, new_stream(0).shape]
    require([array.shape for array in learnt] == shapes and len(arms), "arms")
    require([array.dtype for array in learnt] == [np.float64, np.float64, np.uint64], "arms")
    policy = BanditPolicy(arms, algorithm, BanditState.of(*learnt, data["features"]))
    return policy, policy
