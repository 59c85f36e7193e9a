"""Distributions and processes as short lists of outcomes, for use in a model's functions."""

import math
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special, stats

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count, checked_number

DEFAULT_POINTS = 7
MAX_POINTS = 10_000
_TAIL = 1e-9  # The most probability that is cut from each end of a discrete distribution.

Outcomes = list[tuple[float, Any]]
Vectorised = Callable[[Floats], Floats]


def discretise(distribution: Any, points: int | None = None) -> Outcomes:
    """Return `[(probability, value)]` for a SciPy distribution, summing to 1 and keeping the mean.

    A discrete distribution keeps its own values, as integers if they are whole numbers, less
    tails that have a probability below 1e-9. A continuous one also keeps nearly all its variance,
    unless its tails are very heavy.

    Args:
        distribution: A distribution of one number, such as `scipy.stats.poisson(4)`,
            `scipy.stats.Normal(mu=1, sigma=2)` or `scipy.stats.rv_discrete(values=...)`.
        points: The number of values for a continuous distribution, by default 7.
    """
    if points is not None:
        points = checked_count("points", points, at_least=1, at_most=MAX_POINTS)
    if isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
        if distribution.numargs and not _is_listed(distribution):
            raise BellmarkError(
                f"The distribution {distribution.name} lacks its parameters. "
                f"Give them, as in {distribution.name}({distribution.shapes})."
            )
        return _from_family(distribution, (), {}, points)
    if isinstance(distribution, stats.distributions.rv_frozen):
        family, args, keywords = distribution.dist, distribution.args, distribution.kwds
        # Only SciPy's own families are known by their name. Others may hold data.
        is_named = type(getattr(stats, family.name, None)) is type(family)
        if is_named and all(map(np.isscalar, (*args, *keywords.values()))):
            return list(_from_named(family.name, args, tuple(keywords.items()), points))
        return _from_family(family, args, keywords, points)
    if isinstance(distribution, type):
        raise BellmarkError(
            f"{distribution.__name__} is a class. Give an instance of it, with its parameters, "
            "such as scipy.stats.Normal(mu=1, sigma=2)."
        )
    if not callable(getattr(distribution, "icdf", None)):  # These have no public base class.
        raise BellmarkError(
            f"{distribution!r} is not a SciPy distribution of one number. Give one such as "
            "scipy.stats.poisson(4), or scipy.stats.rv_discrete(values=(values, probabilities))."
        )
    return _from_random_variable(distribution, points)


def ar1(
    persistence: float, deviation: float, points: int, mean: float = 0
) -> dict[float, list[tuple[float, float]]]:
    """Return `{value: [(probability, next value)]}` for an AR(1) process, by Rouwenhorst's method.

    The process is `next = mean + persistence * (value - mean) + innovation`. The chain has its
    conditional mean and variance at every value, and so its long-run ones too.

    Args:
        persistence: The autocorrelation, between -1 and 1.
        deviation: The standard deviation of the innovation. That of the process itself is
            `deviation / sqrt(1 - persistence**2)`.
        points: The number of values, which are evenly spaced and in increasing order.
        mean: The long-run mean of the process.
    """
    persistence = checked_number("persistence", persistence, above=-1, below=1)
    deviation = checked_number("deviation", deviation, at_least=0)
    mean = checked_number("mean", mean)
    last = checked_count("points", points, at_least=1, at_most=1000) - 1
    if last == 0 or deviation == 0:
        return {mean: [(1.0, mean)]}
    spacing = deviation / math.sqrt((1 - persistence**2) * last)
    values = [mean + spacing * (2 * index - last) for index in range(last + 1)]
    if len(set(values)) < len(values):
        raise BellmarkError(
            f"The deviation {deviation:g} is lost in rounding beside the mean {mean:g}. "
            "Leave the mean out, and add it where the value is used."
        )
    return {
        value: _outcomes(_rouwenhorst_row(index, last, (1 + persistence) / 2), np.array(values))
        for index, value in enumerate(values)
    }


def _rouwenhorst_row(high: int, count: int, stay: float) -> Floats:
    """Return the distribution of how many of `count` two-state chains are high after one step."""
    staying = stats.binom.pmf(np.arange(high + 1), high, stay)
    rising = stats.binom.pmf(np.arange(count - high + 1), count - high, 1 - stay)
    return np.convolve(staying, rising)


def _is_listed(family: Any) -> bool:
    """Return whether a distribution was made by `rv_discrete(values=)`."""
    return "xk" in vars(family)


@lru_cache(maxsize=4096)
def _from_named(
    name: str, args: tuple[Any, ...], keywords: tuple[tuple[str, Any], ...], points: int | None
) -> Outcomes:
    return _from_family(getattr(stats, name), args, dict(keywords), points)


def _from_family(
    family: Any, args: tuple[Any, ...], keywords: dict[str, Any], points: int | None
) -> Outcomes:
    """Discretise an `rv_continuous` or an `rv_discrete`, given its parameters."""
    shown = ", ".join([*map(str, args), *(f"{key}={value}" for key, value in keywords.items())])
    name = f"{family.name}({shown})"
    mean = _checked_mean(name, family.mean(*args, **keywords))
    if isinstance(family, stats.rv_continuous):
        frozen = family(*args, **keywords)
        return _continuous(name, frozen.ppf, frozen.isf, mean, points or DEFAULT_POINTS)
    _refuse_points(name, points)
    # SciPy finds no probability at a shifted value that is rounded, so the shift is added last.
    count = 0 if _is_listed(family) else family.numargs
    shapes, named = args[:count], {key: value for key, value in keywords.items() if key != "loc"}
    shift = keywords.get("loc", sum(args[count:]))
    if _is_listed(family):
        probabilities, values = family.pk / family.pk.sum(), family.xk
    else:
        median = family.median(*shapes, **named)
        probabilities, values = _discrete(
            name, lambda at: family.pmf(at, *shapes, **named), median, mean - shift
        )
    return _outcomes(probabilities, _whole_if_possible(values + shift))


def _from_random_variable(variable: Any, points: int | None) -> Outcomes:
    """Discretise an instance of SciPy's newer classes, such as `Normal` or `Mixture`."""
    name = str(variable)
    mean = _checked_mean(name, variable.mean())
    if all(base.__name__ != "DiscreteDistribution" for base in type(variable).__mro__):
        return _continuous(name, variable.icdf, variable.iccdf, mean, points or DEFAULT_POINTS)
    _refuse_points(name, points)
    probabilities, values = _discrete(name, variable.pmf, variable.median(), mean)
    return _outcomes(probabilities, _whole_if_possible(values))


def _checked_mean(name: str, mean: Any) -> float:
    if np.ndim(mean):
        raise BellmarkError(f"{name} is an array of distributions. Give one at a time.")
    if not np.isfinite(mean):
        raise BellmarkError(
            f"{name} has no mean: SciPy gives {mean}. Check its parameters, or use a distribution "
            "with lighter tails, or a truncated one."
        )
    return float(mean)


def _refuse_points(name: str, points: int | None) -> None:
    if points is not None:
        raise BellmarkError(f"{name} is discrete, and keeps its own values. Leave out `points`.")


def _discrete(name: str, pmf: Vectorised, median: float, mean: float) -> tuple[Floats, Floats]:
    """Return the probabilities and values of a distribution on whole numbers, less its tails."""
    for reach in (64, 1024, MAX_POINTS):  # SciPy's own quantiles can take minutes in a long tail.
        values = median + np.arange(-reach, reach + 1.0)
        probabilities = pmf(values)
        if probabilities.sum() > 1 - _TAIL:
            below, above = np.cumsum(probabilities), np.cumsum(probabilities[::-1])[::-1]
            # A rare event is kept if it is all that can happen besides the usual value.
            least = _TAIL * (1 - probabilities.max())
            kept = (np.minimum(below, above) >= least) & (probabilities > 0)
            if kept.sum() <= MAX_POINTS:
                return _with_mean(name, probabilities[kept], values[kept], mean), values[kept]
    raise BellmarkError(
        f"{name} spreads over more than {MAX_POINTS:,} values. Count in larger units, use a "
        "distribution with lighter tails, or use a continuous one with `points`."
    )


def _continuous(
    name: str, lower: Vectorised, upper: Vectorised, mean: float, points: int
) -> Outcomes:
    """Cut a distribution into intervals by probability, and give each a Gaussian quadrature rule.

    Two points keep an interval's mean, variance and skew. One rule for the whole distribution
    would spend most of its points far out in the tails.
    """
    if points == 1:
        return [(1.0, mean)]
    side = [2] * (points // 4)
    sizes = [*side, points % 4, *side] if points % 4 else side * 2
    # The nodes reach tail probabilities of 1e-14, or else 1e-37, where some quantile functions
    # fail. Very heavy tails get one point an interval.
    for counts, reach in [(sizes, 3), (sizes, 4), ([1] * points, 4), ([1] * points, 3)]:
        if rule := _composite_rule(lower, upper, counts, reach):
            probabilities, values = rule
            values[np.abs(values - mean) < 1e-14 * np.ptp(values)] = mean
            return _outcomes(_with_mean(name, probabilities, values, mean), values)
    raise _tails_too_heavy(name)


def _composite_rule(
    lower: Vectorised, upper: Vectorised, sizes: list[int], reach: int
) -> tuple[Floats, Floats] | None:
    """Return a rule with `sizes` points in its intervals, or None if it needs infinite moments."""
    # Tanh-sinh nodes crowd towards each interval's ends, where a quantile function is steep.
    steps = np.linspace(-reach, reach, 65)
    fraction = special.expit(np.pi * np.sinh(steps))
    weights = np.cosh(steps) * fraction * fraction[::-1]
    shares = np.array(sizes)[:, None] / sum(sizes)
    before = np.cumsum(shares, axis=0) - shares
    after = np.cumsum(shares[::-1], axis=0)[::-1] - shares
    left, right = before + shares * fraction, after + shares * fraction[::-1]
    nodes, is_left = np.empty_like(left), left < right
    with warnings.catch_warnings(action="ignore"):  # A node that fails is left out.
        nodes[is_left], nodes[~is_left] = lower(left[is_left]), upper(right[~is_left])
    probabilities, values = [], []
    for size, share, row in zip(sizes, shares, nodes, strict=True):
        known = np.isfinite(row)
        if (rule := _gauss_rule(weights[known], row[known], size)) is None:
            return None
        probabilities.append(share * rule[0])
        values.append(rule[1])
    return np.concatenate(probabilities), np.concatenate(values)


def _gauss_rule(weights: Floats, nodes: Floats, size: int) -> tuple[Floats, Floats] | None:
    """Return `size` points with the first `2 * size - 1` moments of many, if those converge."""
    weights = weights / weights.sum()
    centre = weights @ nodes
    scale = weights @ np.abs(nodes - centre) or 1.0
    scaled = (nodes - centre) / scale
    moment = weights * np.abs(scaled) ** (2 * size - 1)
    if max(moment[0], moment[-1]) > 1e-3 * moment.sum():
        return None
    # Golub and Welsch: the points are the eigenvalues of x, in a basis of orthogonal polynomials.
    basis = np.linalg.qr(np.sqrt(weights)[:, None] * np.vander(scaled, size, increasing=True))[0]
    roots, vectors = np.linalg.eigh(basis.T @ (scaled[:, None] * basis))
    return vectors[0] ** 2, np.clip(centre + scale * roots, nodes.min(), nodes.max())


def _with_mean(name: str, probabilities: Floats, values: Floats, mean: float) -> Floats:
    """Tilt the probabilities slightly, so that they sum to 1 and have exactly this mean."""
    probabilities = probabilities / probabilities.sum()
    offsets = values - probabilities @ values
    offsets -= probabilities @ offsets
    shortfall, variance = probabilities @ (mean - values), probabilities @ offsets**2
    if variance == 0 or abs(shortfall) <= 4 * np.spacing(abs(mean)):
        return np.asarray(probabilities)
    tilted: Floats = probabilities * (1 + shortfall / variance * offsets)
    if tilted.min() < 0:
        raise _tails_too_heavy(name)
    return tilted


def _tails_too_heavy(name: str) -> BellmarkError:
    return BellmarkError(
        f"{name} has no mean, or owes it to values too rare to list. Use a distribution with "
        "lighter tails, or a truncated one."
    )


def _whole_if_possible(values: Floats) -> Any:
    is_whole = (values == np.round(values)) & (np.abs(values) < 2**63)
    return values.astype(np.int64) if is_whole.all() else values


def _outcomes(probabilities: Floats, values: Floats) -> Outcomes:
    possible = probabilities > 0
    return list(zip(probabilities[possible].tolist(), values[possible].tolist(), strict=True))
