"""Saving and loading the result of `improve`, with its model and its baseline as a table."""

import numpy as np

from bellmark.core.arrays import owners
from bellmark.core.learning.snapshot import require
from bellmark.exact.improvement.baseline import Baseline
from bellmark.exact.improvement.results import Improvement
from bellmark.store.encoding.settings import objective_from
from bellmark.store.encoding.values import decode, decode_fields, encode, encode_fields
from bellmark.store.kinds import models
from bellmark.store.reader import Folder, cast_arrays
from bellmark.store.writer import Contents

_ARRAYS, _KEPT = "improvement.safetensors", "kept.json"
_TYPES = {np.float64: ("baseline", "unlogged", "advantages"), np.int64: ("target",)}


def pack(result: Improvement, contents: Contents) -> None:
    models.pack(result.mdp, contents)
    contents.about |= {
        "objective": result.objective.keywords(),
        "figures": encode_fields(result.figures()),
    }
    arrays = {
        "baseline": result.before.weights,
        "unlogged": result.before.unlogged,
        "target": result.target,
        "advantages": result.advantages,
    }
    contents.files |= {
        _ARRAYS: cast_arrays(arrays, _TYPES),
        _KEPT: encode(dict(result.before.kept)),
        "changes.parquet": result.changes,
        "policy.parquet": result.to_frame(),
    }


def unpack(folder: Folder) -> Improvement:
    about, arrays, mdp = folder.manifest, folder.arrays(_ARRAYS, _TYPES), models.unpack(folder)
    objective = objective_from(about["objective"])
    if objective is None:
        raise ValueError("it has no objective")
    weights, target, owner = arrays["baseline"], arrays["target"], owners(mdp.first_pair)
    shape = (objective.horizon or 1, len(owner))
    require(
        mdp.is_estimated
        and target.shape == arrays["advantages"].shape == shape
        and weights.shape in (shape, (1, len(owner)))
        and arrays["unlogged"].shape == (len(mdp.states),)
        and ((mdp.first_pair[owner] <= target) & (target < mdp.first_pair[owner + 1])).all(),
        "policy and model",
    )
    return Improvement(
        mdp=mdp,
        objective=objective,
        before=Baseline(weights, arrays["unlogged"], dict(decode(folder.json(_KEPT)))),
        target=target,
        advantages=arrays["advantages"],
        **decode_fields(about["figures"]),
    )
