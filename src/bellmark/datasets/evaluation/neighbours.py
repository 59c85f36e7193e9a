"""The regression for measurements: a quadratic trend, corrected by the nearest logged steps."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.system.threads import thread_count
from bellmark.datasets.evaluation.fitted_q import Regression
from bellmark.datasets.evaluation.points import Points, Steps

# Distances are in standard deviations of the log.
_OTHER_ACTION, _OTHER_CATEGORY, _ACTION_SCALE = 1e4, 3.0, 0.5
_RIDGES = np.array([0.003, 0.03, 0.3, 3.0, 1e3])  # for local slopes, relative to the local variance
_MAX_FEATURES = 400
_HELD_OUT_ROWS = 1_000
_USUAL = 0.99  # A step is covered if it is no further from the log than this share of logged steps.
_RESOLUTION, _USUAL_LEVERAGE = 0.02, 25.0  # A slope holds to five deviations from its neighbours.
_LEAST_SCALE = 0.03  # of a direction that seems not to matter
_CHUNK = 4_096


class Neighbourhood(NamedTuple):
    """The logged steps nearest to each of some points."""

    rows: Integers  # [points, k]
    distances: Floats  # [points, k]
    offsets: Floats  # [points, k, n]: from the point to each step, in the numbers

    @property
    def has_action(self) -> Bools:
        """Whether the log took the same discrete action often enough."""
        return np.asarray(self.distances[:, -1] < _OTHER_ACTION / 2)

    def weights(self, flatness: float) -> Floats:
        squares = self.distances**2
        weights = 1 / (squares + flatness * squares[:, -1:] + 1e-12) ** 2
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class _Plane(NamedTuple):
    """Weighted least squares in each neighbourhood, along the principal axes of its steps."""

    weights: Floats  # [points, k]
    centre: Floats  # [points, n]: the weighted mean of the offsets
    deviations: Floats  # [points, k, n]: the offsets from that centre
    variances: Floats  # [points, n]
    axes: Floats  # [points, n, n]

    @classmethod
    def through(cls, offsets: Floats, weights: Floats) -> "_Plane":
        centre = weights[:, None] @ offsets
        deviations = offsets - centre
        variances, axes = np.linalg.eigh((deviations * weights[..., None]).mT @ deviations)
        return cls(
            weights, (centre @ axes)[:, 0], deviations @ axes, np.maximum(variances, 0), axes
        )

    def damped(self, ridge: Any) -> Floats:
        """Return the variances plus each ridge, [points, n, ridges]."""
        scale = self.variances.mean(axis=1)[:, None, None] + 1e-12
        return np.asarray(self.variances[..., None] + scale * ridge)

    def slopes(self, targets: Floats, ridge: Any) -> Floats:
        """Return the slope of each target, [points, n, targets]."""
        return (self.deviations * self.weights[..., None]).mT @ targets / self.damped(ridge)

    def leverage(self) -> Floats:
        """Return how far outside its neighbours each point is, in their own deviations."""
        variances = self.damped(0.01)[..., 0] + _RESOLUTION**2
        return np.asarray((self.centre**2 / variances).sum(axis=1))


class _Calibration(NamedTuple):
    metric: Floats  # the linear map under which neighbours are found
    ridges: Floats  # [targets]
    limits: Floats  # of `_remoteness`, for a step that is covered
    errors: Floats  # [targets], on held-out steps
    slopes: Floats  # [held-out steps, n, targets]


class LocalModel:
    """What follows a state and an action, as the change in the state's numbers and the reward."""

    def __init__(self, steps: Steps, rng: np.random.Generator) -> None:
        self.steps = steps
        self._state_scale, self._action_scale = _whitening(steps.state), _whitening(steps.action)
        self._levels = [
            np.unique(it) for it in np.hstack([steps.state.codes, steps.action.codes]).T
        ]
        self._points = self.embed(steps.state, steps.action)
        self._size = self._points.shape[1] - len(self._levels)  # the columns that are numbers
        self._count = min(max(24, 2 * self._size), len(self._points) // 2)
        change = steps.next_state.numbers - steps.state.numbers
        targets = np.column_stack([change, steps.reward])
        self._fit_trend(targets)
        self._residuals = targets - self.trend(self._points)
        self._residuals[steps.terminated, :-1] = 0  # Logs often hold anything after an ending.
        self._metric, self._ridges, self._limits, *_ = self._calibrate(targets.std(axis=0), rng)
        self._tree = KDTree(self._points @ self._metric)

    def embed(self, state: Points, action: Points) -> Floats:
        """Return coordinates in which distance is measured: the numbers, and then the codes."""
        numbers = self._state_scale(state), _ACTION_SCALE * self._action_scale(action)
        padding = np.zeros((len(state.codes), int(not sum(it.shape[1] for it in numbers))))
        codes = _OTHER_CATEGORY * state.codes, _OTHER_ACTION * action.codes
        return np.hstack([*numbers, padding, *codes])

    def trend(self, points: Floats) -> Floats:
        return np.vstack([self._features(it) @ self._coefficients for it in _chunks(points)])

    def sample(self, points: Floats, rng: np.random.Generator) -> tuple[Integers, Floats, Bools]:
        """Return a logged step near each point, its outcome moved there, and if that is covered."""
        near = self._near(self._tree, points @ self._metric)
        plane = _Plane.through(near.offsets, near.weights(0.3))
        drawn = (plane.weights.cumsum(axis=1)[:, :-1] < rng.random((len(points), 1))).sum(axis=1)
        at = np.arange(len(points)), drawn
        slopes = plane.slopes(self._residuals[near.rows], self._ridges)
        shift = ((plane.centre + plane.deviations[at])[:, None] @ slopes)[:, 0]
        outcome = self.trend(points) + self._residuals[near.rows[at]] - shift
        is_near = (_remoteness(near, plane) <= self._limits).all(axis=1)
        return near.rows[at], outcome, near.has_action & is_near

    def regression(self, actions: Points) -> Regression:
        """Return the regression, given the policy's action after each step and at each start."""
        steps, count = self.steps, len(self._points)
        points = self.embed(steps.next_state.then(steps.start), actions)
        rows, weights = map(np.vstack, zip(*map(self._weights, _chunks(points)), strict=True))
        first = np.arange(len(points) + 1) * rows.shape[1]
        matrix = csr_array((weights.ravel(), rows.ravel(), first), (len(points), count))
        matrix.eliminate_zeros()
        goes_on = np.flatnonzero(np.append(~steps.terminated, np.ones(len(points) - count, bool)))
        policy = csr_array((np.ones(len(goes_on)), (goes_on, goes_on)), (len(points),) * 2)
        reward = np.clip(self.trend(points)[:, -1], *self._trend_range) * weights.any(axis=1)
        residual = self._residuals[:, -1]
        return Regression(matrix, policy[:count], policy[count:], reward, residual, steps)

    def _weights(self, points: Floats) -> tuple[Integers, Floats]:
        """Weigh the neighbours so that their mean is near the point, and not nearer the log's."""
        near = self._near(self._tree, points @ self._metric)
        weights, identity = near.weights(0.05), np.eye(self._size)
        for _ in range(2):
            centre = weights[:, None] @ near.offsets
            deviations = near.offsets - centre
            spread = (deviations * weights[..., None]).mT @ deviations
            ridge = 0.02 * spread.trace(axis1=1, axis2=2)[:, None, None] / self._size + 1e-12
            tilt = deviations @ np.linalg.solve(spread + ridge * identity, centre.mT)
            weights = np.maximum(weights * (1 - tilt[..., 0]), 0)
            weights /= weights.sum(axis=1, keepdims=True)
        weights[weights < 0.1 / self._count] = 0  # They would cost more time than they change.
        return near.rows, weights / weights.sum(axis=1, keepdims=True) * near.has_action[:, None]

    def _near(self, tree: KDTree, points: Floats) -> Neighbourhood:
        slack = min(self._size / 4, 3)  # An exact search is slow in many dimensions.
        workers = thread_count() if len(points) > 500 else 1
        count = range(1, self._count + 1)
        distances, rows = tree.query(points, count, eps=slack, workers=workers)
        offsets = tree.data[rows, : self._size] - points[:, None, : self._size]
        return Neighbourhood(rows, distances, offsets)

    def _features(self, points: Floats) -> Floats:
        """Return the products of up to two terms, or the terms alone if those are too many."""
        numbers, codes = points[:, : self._size], points[:, self._size :]
        scales = [_OTHER_CATEGORY] * self.steps.state.codes.shape[1]
        scales += [_OTHER_ACTION] * self.steps.action.codes.shape[1]
        marks = [
            column[:, None] == scale * levels[1:]
            for column, scale, levels in zip(codes.T, scales, self._levels, strict=True)
            if len(levels) <= _MAX_FEATURES // 4
        ]
        terms = np.hstack([np.ones((len(points), 1)), numbers, *marks])
        first, second = np.triu_indices(terms.shape[1])
        if len(first) > min(_MAX_FEATURES, len(self._points) / 10):
            return terms
        return np.asarray(terms[:, first] * terms[:, second])

    def _fit_trend(self, targets: Floats) -> None:
        def solve(points: Floats, values: Floats) -> Floats:
            size = self._features(self._points[:1]).shape[1]
            gram, moments = np.zeros((size, size)), np.zeros((size, values.shape[1]))
            for chunk, part in zip(_chunks(points), _chunks(values), strict=True):
                features = self._features(chunk)
                gram, moments = gram + features.T @ features, moments + features.T @ part
            gram += np.diag(1e-6 * gram.diagonal() + 1e-9)
            return np.asarray(np.linalg.solve(gram, moments))

        goes_on = ~self.steps.terminated
        self._coefficients = np.hstack(
            [
                solve(self._points[goes_on], targets[goes_on, :-1]),
                solve(self._points, targets[:, -1:]),
            ]
        )
        self._trend_range = targets[:, -1].min(), targets[:, -1].max()

    def _calibrate(self, deviations: Floats, rng: np.random.Generator) -> _Calibration:
        """Choose the settings on held-out episodes. `deviations` are those of the targets.

        Numbers that do not matter, such as a noisy sensor, push the steps that do out of the
        neighbourhood. So distance is shrunk along the directions in which the slopes are small.
        """
        episode = self.steps.episode
        is_held = np.isin(episode, rng.permutation(np.unique(episode))[::8])
        if np.count_nonzero(~is_held) < self._count:
            is_held = ~is_held
        held = rng.permutation(np.flatnonzero(is_held))[:_HELD_OUT_ROWS]
        floor = np.append(0.01 * deviations, 0) + 1e-12  # Smaller errors do not matter.
        residuals = np.column_stack([self._residuals, self.steps.terminated])
        residuals /= residuals.std(axis=0) + floor
        test = partial(self._test, residuals, held, ~is_held)
        best, size = test(np.eye(self._points.shape[1])), self.steps.state.numbers.shape[1]
        for _ in range(3 if size > 1 else 0):
            slopes = best.metric[:size, :size] @ best.slopes[:, :size]
            sizes, axes = np.linalg.eigh((slopes @ slopes.mT).mean(axis=0))
            metric = np.eye(len(best.metric))
            metric[:size, :size] = axes * np.sqrt(
                np.maximum(sizes / (sizes[-1] + 1e-12), _LEAST_SCALE**2)
            )
            ratios = ((found := test(metric)).errors + 0.02) / (best.errors + 0.02)
            if ratios.min() > 0.9 or ratios.max() > 1.1:
                break
            best = found
        return best

    def _test(self, residuals: Floats, held: Integers, kept: Bools, metric: Floats) -> _Calibration:
        """Predict the held rows from the kept ones. The last target is termination."""
        near = self._near(KDTree(self._points[kept] @ metric), self._points[held] @ metric)
        plane, known = _Plane.through(near.offsets, near.weights(0.3)), residuals[kept][near.rows]
        level = (plane.weights[:, None] @ known)[:, 0] - residuals[held]
        errors = [
            np.abs(level - (plane.centre[:, None] @ plane.slopes(known, ridge))[:, 0]).mean(0)
            for ridge in _RIDGES
        ]
        ridges, usual = (
            _RIDGES[np.argmin(errors, axis=0)],
            _remoteness(near, plane)[near.has_action],
        )
        limits = np.quantile(usual, _USUAL, axis=0) if len(usual) else 0
        limits = np.maximum(limits, [_RESOLUTION, _USUAL_LEVERAGE])
        slopes = plane.axes @ plane.slopes(known, ridges)
        return _Calibration(metric, ridges[:-1], limits, np.min(errors, axis=0), slopes)


def _remoteness(near: Neighbourhood, plane: _Plane) -> Floats:
    """Return each point's distance from the log, and how far it is to one side of it."""
    return np.column_stack([near.distances[:, :4].max(axis=1), plane.leverage()])


def _whitening(points: Points) -> Callable[[Points], Floats]:
    """Return a map after which the log's numbers have about unit variance and no correlation."""
    mean, deviation = points.numbers.mean(axis=0), points.numbers.std(axis=0)
    # What never varied in the log is far from it at any other value.
    deviation = np.maximum(deviation, 1e-6 * np.maximum(np.abs(mean), 1e-6))
    standard = (points.numbers - mean) / deviation
    variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    matrix = axes / np.sqrt(variances + 0.02) / deviation[:, None]
    return lambda other: (other.numbers - mean) @ matrix


def _chunks(array: Floats) -> list[Floats]:
    return np.split(array, range(_CHUNK, len(array), _CHUNK))
