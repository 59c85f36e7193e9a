"""What model.json and model.safetensors add for a partially observed model."""

from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Labels
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP, ObservationRows
from bellmark.models.assemble.observations import check_observable, observed_arrivals
from bellmark.store.encoding.values import decode, encode

_NAMES = ("first_observation", "observation", "observation_probability")


def observation_data(pomdp: POMDP, arrays: Arrays) -> dict[str, Any]:
    arrays |= dict(zip(_NAMES, pomdp.observation_rows, strict=True))
    return {"form": "pomdp", "observations": encode(tuple(pomdp.observations))}


def with_observations(mdp: MDP, data: dict[str, Any], arrays: Arrays) -> POMDP:
    observations = Labels("observation", decode(data["observations"]))
    first, observation, probability = rows = ObservationRows(*(arrays[name] for name in _NAMES))
    try:
        check_observable(mdp)
    except BellmarkError as error:
        raise ValueError(error) from None
    needed = observed_arrivals(mdp).ravel()
    lengths = np.subtract(first[1:], first[:-1], dtype=np.int64)
    require(
        lengths.shape == needed.shape
        and observation.shape == probability.shape == (first[-1],)
        and first[0] == 0
        and (np.sign(lengths) == needed).all()
        and (observation < len(observations)).all()
        and (probability > 0).all(),
        "observations and model",
    )
    row = np.repeat(np.arange(len(lengths)), lengths)
    is_distinct = len(np.unique(row * len(observations) + observation)) == len(row)
    sums = np.bincount(row, probability, len(needed))
    require(is_distinct and np.allclose(sums, needed), "observations' probabilities")
    return POMDP(mdp=mdp, observations=observations, observation_rows=rows)
