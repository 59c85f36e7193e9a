"""The exact value of a policy that samples its action from the last observation.

Drawing the next action is made a part of the observation. The policy is then a controller with a
node for each action, which takes the action that it is shown.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bellmark.core.arrays import EPSILON, TINY
from bellmark.core.controller import ANY, FiniteController, Graph
from bellmark.core.labels import Label, Labels
from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP, ObservationRows
from bellmark.pomdp.evaluation.chain import MAX_TRANSITIONS, controller_value


def stochastic_value(
    pomdp: POMDP,
    policy: Mapping[Label, Mapping[Label, float]],
    objective: Objective,
    tolerance: float,
) -> tuple[float, float] | None:
    """Return the reward from the start and its error bound, or None if the chain is too large.

    Every action must be legal in every state. The key None is for the first step.
    """
    (first, seen, probability), count = pomdp.observation_rows, len(pomdp.actions)
    if len(seen) * count > MAX_TRANSITIONS:
        return None
    opening, *later = (
        [policy[observation].get(action, 0.0) for action in pomdp.actions]
        for observation in (None, *pomdp.observations)
    )
    shares = np.maximum(probability[:, None] * np.array(later)[seen], TINY)
    shown = np.arange(len(seen) * count, dtype=np.uint32) % count + np.repeat(seen, count) * count
    labels = Labels("observation", range(len(later) * count))
    rows = ObservationRows(first * np.uint32(count), shown, shares.ravel())
    drawing = replace(pomdp, observations=labels, observation_rows=rows)
    edges = np.arange(len(labels))
    values = []
    for action in range(count):  # Node 0 takes the first action.
        graph = Graph(np.r_[action, :count], np.full_like(edges, ANY), edges, 1 + edges % count)
        controller = FiniteController.of(graph, pomdp.actions, labels)
        if (found := controller_value(drawing, controller, objective, tolerance)) is None:
            return None
        values.append(found)
    means, errors = np.transpose(values)
    return float(opening @ means), float(errors.max() + 4 * count * EPSILON * abs(means).max())
