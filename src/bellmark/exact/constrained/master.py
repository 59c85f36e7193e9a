"""The small linear programs that choose a mixture of the policies found so far.

Each takes the policies' surpluses over the floors, as [policies, constraints].
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linprog

from bellmark.core.arrays import Floats

# HiGHS has absolute tolerances, and ignores coefficients below 1e-9. So the rows are scaled up.
_TYPICAL, _LARGEST = 1e3, 1e12
_OPTIONS = {
    "presolve": False,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}


class Mixture(NamedTuple):
    weights: Floats  # [policies], summing to 1
    prices: Floats  # [constraints]: the dual solution, never negative
    value: float


def best_mixture(values: Floats, surpluses: Floats) -> Mixture | None:
    """Maximise the mean value with no surplus below 0. Return None if that is infeasible."""
    centred = values - np.median(values)
    unit, units = _scale(centred), np.array([_scale(column) for column in surpluses.T])
    found = _minimise(-centred / unit, -(surpluses / units).T, np.ones(len(values)), (0, None))
    if found is None:
        return None
    weights = _normalised(found.x)
    prices = np.maximum(-found.ineqlin.marginals, 0) * unit / units
    return Mixture(weights, prices, float(weights @ values))


def safest_mixture(surpluses: Floats) -> Mixture:
    """Maximise the least surplus. The prices sum to 1."""
    count, constraints = surpluses.shape
    rows = np.column_stack([-surpluses.T / _scale(surpluses.ravel()), np.ones(constraints)])
    cost, total = np.append(np.zeros(count), -_TYPICAL), np.append(np.ones(count), 0)
    found = _minimise(cost, rows, total, [(0, None)] * count + [(None, None)])
    assert found is not None
    weights = _normalised(found.x[:-1])
    return Mixture(weights, _normalised(-found.ineqlin.marginals), (weights @ surpluses).min())


def _minimise(cost: Floats, rows: Floats, total: Floats, bounds: Any) -> Any:
    """Minimise with `rows @ x <= 0` and `total @ x == 1`, or return None."""
    program = cost, rows, np.zeros(len(rows)), [total], [1.0], bounds
    found = linprog(*program, method="highs-ds", options=_OPTIONS)
    if found.status not in (0, 2):  # Neither solved nor infeasible: the tolerances were too tight.
        found = linprog(*program, method="highs-ds")
    return found if found.success else None


def _scale(numbers: Floats) -> float:
    sizes = abs(numbers[numbers != 0])
    return max(float(np.median(sizes)) / _TYPICAL, sizes.max() / _LARGEST) if len(sizes) else 1.0


def _normalised(weights: Floats) -> Floats:
    weights = np.maximum(weights, 0)
    return weights / float(weights.sum())
