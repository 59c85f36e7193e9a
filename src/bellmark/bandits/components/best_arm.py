"""The probability that each arm's posterior sample is the largest, by numerical integration.

The integral starts at the highest of the arms' lower tails, since the largest sample lies above
it. No posterior reaches further above that point than its own width. So a grid whose steps grow
with the distance from it resolves both narrow and wide posteriors in a few hundred points.
"""

import math

import numpy as np

from bellmark.bandits.components.action_selection import epsilon_greedy, maximum
from bellmark.core.arrays import EPSILON, Floats
from bellmark.jit.decorators import compiled

_TAIL = 6.5  # standard deviations
_GROWTH = 0.04


@compiled
def normal_probabilities(means: Floats, deviations: Floats) -> Floats:
    count, best, widest = len(means), maximum(means), maximum(deviations)
    found = np.empty(count)
    if not widest:
        epsilon_greedy(means, found, 0.0)
        return found
    if count == 2:  # The difference of the two samples is normal.
        lead = (means[0] - means[1]) / (math.sqrt(2) * math.hypot(deviations[0], deviations[1]))
        found[0], found[1] = math.erfc(-lead) / 2, math.erfc(lead) / 2
        return found
    lows, highs, widths = np.empty(count), np.empty(count), np.empty(count)
    for arm in range(count):
        widths[arm] = max(deviations[arm], 1e6 * EPSILON * widest)
        lows[arm] = means[arm] - best - _TAIL * widths[arm]
        highs[arm] = means[arm] - best + _TAIL * widths[arm]
    grid = _grid(lows, highs, widths)
    densities = np.empty((len(grid), count))
    for arm in range(count):
        mean, peak = means[arm] - best, 1 / (math.sqrt(2 * math.pi) * widths[arm])
        for point in range(len(grid)):
            standard = (grid[point] - mean) / widths[arm]
            densities[point, arm] = peak * math.exp(-0.5 * standard * standard)
    return _integrate(grid, densities)


def beta_probabilities(successes: Floats, failures: Floats) -> Floats:
    """Work in log odds, where every beta density is smooth and has one peak."""
    modes, deviations = np.log(successes / failures), np.sqrt(1 / successes + 1 / failures)
    lows, highs = _TAIL * deviations + 10 / successes, _TAIL * deviations + 10 / failures
    grid = _grid(modes - lows, modes + highs, np.minimum(deviations, 1.0))
    return _integrate(grid, _log_odds_densities(grid, successes, failures))


@compiled
def _log_odds_densities(grid: Floats, successes: Floats, failures: Floats) -> Floats:
    densities = np.empty((len(grid), len(successes)))
    log_beta = np.empty(len(successes))
    for arm, (alpha, beta) in enumerate(zip(successes, failures)):  # noqa: B905 (not in Numba)
        log_beta[arm] = math.lgamma(alpha) + math.lgamma(beta) - math.lgamma(alpha + beta)
    for point, odds in enumerate(grid):
        tail = math.log1p(math.exp(-abs(odds)))
        log_win, log_loss = min(odds, 0.0) - tail, min(-odds, 0.0) - tail
        for arm in range(len(successes)):
            exponent = successes[arm] * log_win + failures[arm] * log_loss - log_beta[arm]
            densities[point, arm] = math.exp(exponent)
    return densities


@compiled
def _grid(lows: Floats, highs: Floats, widths: Floats) -> Floats:
    """Return the ends and the middles of the cells, from the top down."""
    bottom, unit = maximum(lows), math.inf
    for arm in range(len(widths)):
        if highs[arm] >= bottom:
            unit = min(unit, 4 * widths[arm])
    cells = math.ceil(math.log1p((maximum(highs) - bottom) / unit) / _GROWTH)
    grid = np.empty(2 * cells + 1)
    for cell in range(cells + 1):
        grid[2 * cell] = bottom + unit * math.expm1(_GROWTH * (cells - cell))
    for middle in range(1, len(grid), 2):
        grid[middle] = (grid[middle - 1] + grid[middle + 1]) / 2
    return grid


@compiled
def _integrate(grid: Floats, densities: Floats) -> Floats:
    """Integrate each arm's density times the product of the others' CDFs, by Simpson's rule."""
    count = densities.shape[1]
    probabilities, cdfs, total = np.zeros(count), np.ones((3, count)), 0.0
    for top in range(0, len(grid) - 1, 2):
        width = grid[top] - grid[top + 2]
        for arm in range(count):
            high, middle, low = (
                densities[top, arm],
                densities[top + 1, arm],
                densities[top + 2, arm],
            )
            cdfs[0, arm] = cdfs[2, arm]
            cdfs[1, arm] = cdfs[0, arm] - width * (5 * high + 8 * middle - low) / 24
            cdfs[2, arm] = cdfs[0, arm] - width * (high + 4 * middle + low) / 6
        for point in range(3):
            weight = width * (4.0 if point == 1 else 1.0)
            for arm in range(count):
                cdfs[point, arm] = max(cdfs[point, arm], 1e-30)
                weight *= cdfs[point, arm]
            for arm in range(count):
                share = weight * densities[top + point, arm] / cdfs[point, arm]
                probabilities[arm] += share
                total += share
    for arm in range(count):
        probabilities[arm] /= total
    return probabilities
