"""Saving and loading the solution of a partially observed model, with its model."""

import numpy as np

from bellmark.core.controller import FiniteController, Graph
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.pomdp import POMDP
from bellmark.pomdp.policy import BeliefPolicy, VectorSet
from bellmark.pomdp.search import Bounds
from bellmark.pomdp.solution import POMDPSolution, has_finite_weight
from bellmark.store.encoding.settings import objective_from
from bellmark.store.kinds import models
from bellmark.store.reader import Folder, cast_arrays
from bellmark.store.writer import Contents

_HISTORY, _ARRAYS = "history.json", "solution.safetensors"
_TYPES = {np.float64: ("vectors",), np.int64: ("sets", "states", "vector_actions", *Graph._fields)}


def pack(solution: POMDPSolution, contents: Contents) -> None:
    models.pack(solution.pomdp, contents)
    sets = solution.policy.sets
    arrays: Arrays = solution.controller.graph._asdict() | {
        "sets": np.array([(each.time, *each.vectors.shape) for each in sets]),
        "states": np.concatenate([each.states for each in sets]),
        "vectors": np.concatenate([each.vectors.ravel() for each in sets]),
        "vector_actions": np.concatenate([each.actions for each in sets]),
    }
    contents.about |= {
        "objective": solution.objective.keywords(),
        "lower": solution.lower,
        "upper": solution.upper,
        "tolerance": solution.tolerance,
    }
    contents.files |= {
        _HISTORY: [bounds._asdict() for bounds in solution.history],
        _ARRAYS: {
            name: np.ascontiguousarray(it) for name, it in cast_arrays(arrays, _TYPES).items()
        },
    }


def unpack(folder: Folder) -> POMDPSolution:
    pomdp, arrays = models.unpack(folder), folder.arrays(_ARRAYS, _TYPES)
    objective = objective_from(folder.manifest["objective"])
    if objective is None or not has_finite_weight(objective):
        raise ValueError("it has no discount and no horizon")
    controller = FiniteController.of(_graph(arrays, pomdp), pomdp.actions, pomdp.observations)
    tolerance, sets = float(folder.manifest["tolerance"]), _vector_sets(arrays, pomdp)
    return POMDPSolution(
        pomdp=pomdp,
        objective=objective,
        policy=BeliefPolicy(pomdp, objective, tolerance, sets, controller),
        tolerance=tolerance,
        history=tuple(
            Bounds(*(float(entry[name]) for name in Bounds._fields))
            for entry in folder.json(_HISTORY)
        ),
    )


def _graph(arrays: Arrays, pomdp: POMDP) -> Graph:
    graph = Graph(*(arrays[name] for name in Graph._fields))
    limits = len(pomdp.actions), len(graph.action), len(pomdp.observations), len(graph.action)
    pairs = zip(graph, limits, strict=True)
    require(
        all(it.ndim == 1 and ((it >= 0) & (it < limit)).all() for it, limit in pairs)
        and len(graph.action)
        and len(graph.source) == len(graph.observation) == len(graph.target),
        "controller and model",
    )
    return graph


def _vector_sets(arrays: Arrays, pomdp: POMDP) -> list[VectorSet]:
    (times, counts, sizes), states, vectors = arrays["sets"].T, arrays["states"], arrays["vectors"]
    actions = arrays["vector_actions"]
    require(
        min(counts.min(), sizes.min()) > 0
        and (states.shape, vectors.shape) == ((sizes.sum(),), (counts @ sizes,))
        and 0 <= states.min() <= states.max() < len(pomdp.states)
        and actions.shape == (counts.sum(),)
        and 0 <= actions.min() <= actions.max() < len(pomdp.actions)
        and np.isfinite(vectors).all(),
        "alpha vectors and model",
    )
    members, values = np.split(states, sizes.cumsum()), np.split(vectors, (counts * sizes).cumsum())
    taken = np.split(actions, counts.cumsum())
    return [
        VectorSet(time, members[at], values[at].reshape(-1, sizes[at]), taken[at])
        for at, time in enumerate(times.tolist())
    ]
