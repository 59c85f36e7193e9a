"""A Bayesian linear or logistic regression on all products of a context's and an arm's features.

Each side also has a constant, and an arm's name is one of its features. The weights have
independent normal posteriors, updated by assumed density filtering (Opper, 1998), so a reward
touches only the weights of its own features. Each group of weights, such as the products with
arms' names, has a prior variance that is estimated from the data by MacKay's rule (1992).

Everything is kept in one `SparseTable`, under the key `arm's code << 31 | context's code`. A code
of 0 marks a row that is not a weight.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark.bandits.features.table import SparseTable, find, prefetch_row
from bellmark.bandits.features.vocabulary import CONSTANT, Encoded
from bellmark.core.arrays import Floats, Integers
from bellmark.jit.decorators import inlined, lean, subroutine
from bellmark.jit.records import specialised

_SHIFT = 31
_NAMES = 1 << 30  # The codes of arms' names, and of positions in a ranking, start here.
# The groups of weights. Adding 1 gives the group of their products with the context.
_SHARED, _FEATURE, _NAME, _GROUPS = 0, 2, 4, 6
_NOISE = _GROUPS + 1  # the key of a linear model's noise. Each group's is its number plus 1.
# A weight's row: what the rewards add to its natural parameters, and its terms in MacKay's rule,
# which its group's row sums.
_PRECISION_MEAN, _PRECISION, _SQUARE, _FITTED = range(4)
_COUNT, _CENTRE, _DEVIATIONS = range(3)  # the row of a number, or of the noise
# The variance that each group adds to a prediction, before any data. The last two replace those of
# the names where arms have no features, as the names must then explain everything.
_PRIOR_VARIANCES = (4.0, 1.0, 0.5, 1.5, 0.3, 0.15, 1.0, 16.0)
_PRIOR_WEIGHTS = 6.0  # how many fitted weights that guess is worth
_SETTLED = 200  # After this many values, only outliers change how a number is standardised.
_TAG_COUNT = 3  # A number that has had one value so often may be a tag.
_AHEAD = 6  # arms
_OUTLIER = 3.0  # standard deviations


class Regression(NamedTuple):
    """The settings. A linear model's variances are in units of its noise."""

    logistic: bool
    prior_variance: float  # of each weight, or 0 to estimate it


class FeatureModel:
    def __init__(self, regression: Regression, is_stored: bool = False) -> None:
        (self._logistic, self._prior_variance), self.table = regression, SparseTable()
        self.changed: list[Integers] | None = [] if is_stored else None  # keys, for the store
        self._priors = np.zeros(_GROUPS)
        self._predict: Any = None  # the kernels' machine code, once they have been called
        self._learn: Any = None

    def predict(self, encoded: Encoded, names: Integers, scale: float) -> tuple[Floats, Floats]:
        """Return each arm's prediction, and `scale` standard deviations of its own terms.

        `names` numbers the arms, with -1 for a new one. A logistic model predicts log odds.
        """
        table, codes, values, ends = self.table, encoded.codes, encoded.values, encoded.ends
        means, margins = np.empty(len(names)), np.empty(len(names))
        arguments = (
            self._logistic, self._prior_variance, table.keys, table.rows, codes, values.copy(),
            ends, names, float(scale), self._priors, means, margins,
        )  # fmt: skip
        self._predict = self._predict or specialised(_predict, *arguments)
        self._predict(*arguments)
        return means, margins

    def learn(self, encoded: Encoded, name: int, position: int, reward: float) -> None:
        """Learn from one arm's reward, at a position in a ranking that counts from 0."""
        table, codes, values, ends = self.table, encoded.codes, encoded.values, encoded.ends
        in_context = ends.item(0)
        size = (in_context + 2) * (len(codes) - in_context + 3) + _NOISE
        table.reserve(size)
        written = np.zeros(size + 2, np.int64)
        arguments = (
            self._logistic, self._prior_variance, table.keys, table.rows, codes, values.copy(),
            ends, name, position, float(reward), self._priors, written,
        )  # fmt: skip
        self._learn = self._learn or specialised(_learn, *arguments)
        self._learn(*arguments)
        table.size += written.item(1)
        if self.changed is not None:
            self.changed.append(written[2 : 2 + written[0]])

    def noise(self, span: float) -> float:
        """Return a linear model's noise, with a prior of one error as large as `span`."""
        return _noise(self.table.keys, self.table.rows, span)


@lean
def _noise(keys: Integers, rows: Floats, span: float) -> float:
    row = rows[find(keys, _NOISE)]
    return math.sqrt((row[_DEVIATIONS] + span * span) / (row[_COUNT] + 1))


@lean
def _predict(
    logistic: bool,
    prior_variance: float,
    keys: Integers,
    rows: Floats,
    codes: Integers,
    values: Floats,
    ends: Integers,
    names: Integers,
    scale: float,
    priors: Floats,
    means: Floats,
    margins: Floats,
) -> None:
    """Set `means` and `margins`. `values` are standardised in place."""
    _standardise(keys, rows, codes, values)
    _set_priors(logistic, prior_variance, keys, rows, ends, priors)
    shared, _ = _term(keys, rows, codes, values, ends[0], CONSTANT, _SHARED, priors)
    shared += rows[find(keys, _NOISE), _CENTRE]
    for arm in range(len(names)):
        if arm + _AHEAD < len(names):  # A large catalogue's weights are not in the cache.
            for at in range(-1, ends[0]):
                other = abs(codes[at]) if at >= 0 else CONSTANT
                prefetch_row(keys, rows, _NAMES + names[arm + _AHEAD] << _SHIFT | other)
        mean, variance = _own(keys, rows, codes, values, ends, arm, names[arm], priors)
        means[arm], margins[arm] = shared + mean, scale * math.sqrt(variance)


@lean
def _learn(
    logistic: bool,
    prior_variance: float,
    keys: Integers,
    rows: Floats,
    codes: Integers,
    values: Floats,
    ends: Integers,
    name: int,
    position: int,
    reward: float,
    priors: Floats,
    written: Integers,
) -> None:
    """Update the table. `written` gets the number of keys written, of new keys, and the keys."""
    for at in range(len(codes)):
        if codes[at] < 0:
            _observe(keys, rows, -codes[at] << _SHIFT, values[at], written)
    _standardise(keys, rows, codes, values)
    _set_priors(logistic, prior_variance, keys, rows, ends, priors)
    mean, variance = _term(keys, rows, codes, values, ends[0], CONSTANT, _SHARED, priors)
    own_mean, own_variance = _own(keys, rows, codes, values, ends, 0, name, priors)
    mean, variance = mean + own_mean, variance + own_variance
    position_key = CONSTANT << _SHIFT | _NAMES + position
    if position:  # A lower position gets fewer clicks, which is not the arm's doing.
        effect, uncertainty = _posterior(rows, find(keys, position_key), priors[_SHARED])
        mean, variance = mean + effect, variance + uncertainty

    # The first two derivatives of the reward's log probability, with respect to `mean`.
    if logistic:
        flattening = 1 / math.sqrt(1 + math.pi * variance / 8)
        rate = 1 / (1 + math.exp(-flattening * mean))
        slope, curvature = flattening * (reward - rate), flattening**2 * rate * (1 - rate)
    else:
        noise = rows[_claim(keys, _NOISE, written)]
        if not noise[_COUNT]:  # Rewards are measured from the first, so their origin is free.
            noise[_CENTRE] = reward
        error, curvature = reward - noise[_CENTRE] - mean, 1 / (1 + variance)
        slope = error * curvature
        noise[_COUNT] += 1
        noise[_DEVIATIONS] += error * slope

    for group in range(_GROUPS):
        _claim(keys, group + 1, written)
    for term in range(ends[0] - 2, len(codes)):
        if term >= ends[0]:
            code, size, group = abs(codes[term]), values[term], _FEATURE
        elif term == ends[0] - 1:
            code, size, group = _NAMES + name, 1.0, _NAME
        else:
            code, size, group = CONSTANT, 1.0, _SHARED
        for at in range(-1, ends[0]):
            other, value = (abs(codes[at]), size * values[at]) if at >= 0 else (CONSTANT, size)
            if value:
                slot, own = _claim(keys, code << _SHIFT | other, written), group + (at >= 0)
                _update(keys, rows, slot, own, priors, value * slope, value * value * curvature)
    if position:
        _update(keys, rows, _claim(keys, position_key, written), _SHARED, priors, slope, curvature)


@subroutine
def _own(
    keys: Integers,
    rows: Floats,
    codes: Integers,
    values: Floats,
    ends: Integers,
    arm: int,
    name: int,
    priors: Floats,
) -> tuple[float, float]:
    """Return the mean and variance of the terms of an arm's name and features."""
    mean, variance = _term(keys, rows, codes, values, ends[0], _NAMES + name, _NAME, priors)
    if len(ends) == 1:
        return mean, variance
    for at in range(ends[arm], ends[arm + 1]):
        effect, spread = _term(keys, rows, codes, values, ends[0], abs(codes[at]), _FEATURE, priors)
        mean += values[at] * effect
        variance += values[at] ** 2 * spread
    return mean, variance


@subroutine
def _term(
    keys: Integers,
    rows: Floats,
    codes: Integers,
    values: Floats,
    in_context: int,
    code: int,
    group: int,
    priors: Floats,
) -> tuple[float, float]:
    """Return the mean and variance of one arm feature's effect in this context."""
    mean, variance = _posterior(rows, find(keys, code << _SHIFT | CONSTANT), priors[group])
    for at in range(in_context):
        slot = find(keys, code << _SHIFT | abs(codes[at]))
        effect, spread = _posterior(rows, slot, priors[group + 1])
        mean += values[at] * effect
        variance += values[at] ** 2 * spread
    return mean, variance


@inlined
def _posterior(rows: Floats, slot: int, prior_precision: float) -> tuple[float, float]:
    variance = 1 / (prior_precision + rows[slot, _PRECISION])
    return rows[slot, _PRECISION_MEAN] * variance, variance


@subroutine
def _update(
    keys: Integers,
    rows: Floats,
    slot: int,
    group: int,
    priors: Floats,
    slope: float,
    curvature: float,
) -> None:
    row, sums = rows[slot], rows[find(keys, group + 1)]
    mean, variance = _posterior(rows, slot, priors[group])
    mean += variance * slope
    row[_PRECISION] += curvature / (1 - variance * curvature)
    precision = priors[group] + row[_PRECISION]
    row[_PRECISION_MEAN] = mean * precision
    square, fitted = mean * mean, row[_PRECISION] / precision
    sums[_SQUARE] += square - row[_SQUARE]
    sums[_FITTED] += fitted - row[_FITTED]
    row[_SQUARE], row[_FITTED] = square, fitted


@subroutine
def _set_priors(
    logistic: bool,
    prior_variance: float,
    keys: Integers,
    rows: Floats,
    ends: Integers,
    priors: Floats,
) -> None:
    """Set each group's prior precision."""
    noise = rows[find(keys, _NOISE)]
    unit = 1.0 if logistic else noise[_DEVIATIONS] / max(noise[_COUNT], 1.0)
    in_context, in_arm = max(ends[0], 1), (ends[-1] - ends[0]) / max(len(ends) - 1, 1)
    for group in range(_GROUPS):
        guess = _PRIOR_VARIANCES[group if in_arm or group < _NAME else group + 2]
        guess /= (in_context if group % 2 else 1) * (max(in_arm, 1) if group // 2 == 1 else 1)
        if group != _SHARED:
            sums = rows[find(keys, group + 1)]
            squares = max(sums[_SQUARE], 0.0) / unit if unit else 0.0
            guess = prior_variance or (squares + _PRIOR_WEIGHTS * guess) / (
                sums[_FITTED] + _PRIOR_WEIGHTS
            )
        priors[group] = 1 / guess


@subroutine
def _standardise(keys: Integers, rows: Floats, codes: Integers, values: Floats) -> None:
    for at in range(len(codes)):
        if codes[at] < 0:
            row = rows[find(keys, -codes[at] << _SHIFT)]
            if row[_DEVIATIONS]:
                score = _standard_score(row, values[at])
            else:  # A number that never varies, such as a tag's True, tells by being present.
                score = 1.0 if row[_COUNT] >= _TAG_COUNT and row[_CENTRE] and values[at] else 0.0
            values[at] = min(max(score, -_OUTLIER - 1), _OUTLIER + 1)


@inlined
def _standard_score(row: Floats, value: float) -> float:
    return float((value - row[_CENTRE]) / math.sqrt(row[_DEVIATIONS] / row[_COUNT]))


@subroutine
def _observe(keys: Integers, rows: Floats, key: int, value: float, written: Integers) -> None:
    """Add a number to its mean and deviation, which settle so that weights keep their meaning."""
    row = rows[find(keys, key)]
    if row[_COUNT] < _SETTLED or abs(_standard_score(row, value)) > _OUTLIER:
        _claim(keys, key, written)
        difference = value - row[_CENTRE]
        row[_COUNT] += 1
        row[_CENTRE] += difference / row[_COUNT]
        row[_DEVIATIONS] += difference * (value - row[_CENTRE])


@subroutine
def _claim(keys: Integers, key: int, written: Integers) -> int:
    """Return the slot of a key that is about to be written."""
    slot = find(keys, key)
    written[2 + written[0]] = key
    written[0] += 1
    written[1] += not keys[slot]
    keys[slot] = key
    return slot
