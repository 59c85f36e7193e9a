"""Turning a mixture of policies into one policy that mixes at few points.

A mixture draws one policy at the start and keeps to it. The policy that takes each action in
proportion to the mixture's visits has the same occupation measure (Derman and Strauch), but mixes
wherever the policies differ. At a vertex of the feasible set, it mixes at no more points than there
are constraints.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space

from bellmark.core.arrays import TINY, Floats, Indices, Integers
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.constrained.master import best_mixture
from bellmark.exact.constrained.problem import ConstrainedProblem, Occupancy

_BATCH = 12  # points that are moved to a vertex together, at one evaluation each
_MAX_FAILURES = 4
_WORK_BUDGET = 5e9  # transitions, after which the policy is left to mix where it still does
_NEGLIGIBLE = 1e-30  # as a probability


class Blend:
    """A mixture of deterministic policies, and its visits to each point under each."""

    def __init__(
        self, problem: ConstrainedProblem, pairs: Sequence[Indices], weights: Floats, guide: Indices
    ) -> None:
        """At the points that no policy reaches, all take the action of `guide`."""
        self.problem = problem
        used = np.flatnonzero(weights)
        self._set(np.array([pairs[at] for at in used.tolist()]), weights[used], None, guide)

    @property
    def differing(self) -> Integers:
        """The points at which the policies differ, the most visited first."""
        points = np.flatnonzero((self.pairs != self.pairs[0]).any(axis=0))
        return points[np.argsort(-(self.weights @ self.visits[:, points]), kind="stable")]

    def narrow(self, floors: Floats, least_value: float) -> None:
        """Make the policies agree at most points, while a mixture still reaches these totals.

        Points are settled by drawing one policy's action for all. The errors of the draws mostly
        cancel, and new weights make up for the rest.
        """
        rng, failures = np.random.default_rng(0), 0
        while len(points := self.differing) > _BATCH and failures < _MAX_FAILURES:
            free, settled = np.split(points, [len(points) * (1 + failures) // (4 + failures)])
            flows = self.weights @ self.visits
            # The draws aim to leave equal weights, which leave the most room on every side.
            share = flows[free].sum() / flows[points].sum() / len(self.weights)
            odds = (np.maximum(self.weights - share, _NEGLIGIBLE)[:, None]).cumsum(axis=0)
            drawn = (odds < rng.random(len(settled)) * odds[-1]).sum(axis=0)
            pairs = self.pairs.copy()
            pairs[:, settled] = pairs[drawn, settled]
            found = self._occupancies(pairs)
            totals = np.array([it.totals for it in found])
            is_finite = np.isfinite(totals).all()
            mixture = best_mixture(totals[:, 0], totals[:, 1:] - floors) if is_finite else None
            if mixture is None or mixture.value < least_value:
                failures += 1
            else:
                used = np.flatnonzero(mixture.weights)
                self._set(pairs[used], mixture.weights[used], [found[at] for at in used], pairs[0])

    def policy(self) -> SparsePolicy:
        """Return the policy that takes each action in proportion to the mixture's visits."""
        plain, points = SparsePolicy.from_pairs(self.pairs[0]), self.differing
        flows = self.weights[:, None] * self.visits[:, points]
        keys, entry = np.unique(points << 32 | self.pairs[:, points], return_inverse=True)
        flows = np.bincount(entry.ravel(), flows.ravel(), len(keys)).astype(np.float64)
        return _replaced(plain, keys >> 32, keys & 0xFFFFFFFF, flows)

    def _set(
        self, pairs: Indices, weights: Floats, found: list[Occupancy] | None, guide: Indices
    ) -> None:
        self.weights = weights
        self.visits = np.array([it.visits for it in found or self._occupancies(pairs)])
        flows = weights[:, None] * self.visits
        busiest = np.take_along_axis(pairs, flows.argmax(axis=0)[None], axis=0)[0]
        matters = flows > _NEGLIGIBLE * flows.max(axis=0)
        self.pairs: Indices = np.where(matters, pairs, np.where(flows.any(axis=0), busiest, guide))

    def _occupancies(self, pairs: Indices) -> list[Occupancy]:
        return [self.problem.occupancy(SparsePolicy.from_pairs(row)) for row in pairs]


def to_vertex(
    problem: ConstrainedProblem, choices: SparsePolicy, floors: Floats, least: Floats
) -> SparsePolicy:
    """Stop a policy mixing at all but a few points, keeping to the floors at no loss of value.

    A change is kept only if the totals, [rewards], are at least `least`. Without a discount they
    can jump, where the change cuts the chain in two.
    """
    now, work = problem.occupancy(choices), 0.0
    while len(points := choices.mixed()[: _BATCH + len(floors)]) and work < _WORK_BUDGET:
        trial = _move_to_vertex(problem, choices, now, points, floors)
        if len(trial.pairs) == len(choices.pairs):
            break
        if not ((now := problem.occupancy(trial)).totals >= least).all():
            break
        choices, work = trial, work + len(points) * problem.cost
        if len(points) < _BATCH + len(floors):
            break
    return choices


def _move_to_vertex(
    problem: ConstrainedProblem,
    choices: SparsePolicy,
    now: Occupancy,
    points: Integers,
    floors: Floats,
) -> SparsePolicy:
    """Optimise the probabilities at these points.

    Affine combinations of occupation measures are occupation measures, if not negative, and the
    totals are linear in them. Halving one probability at a time gives a basis of directions.
    """
    owner = np.repeat(points, np.diff(choices.first)[points])
    entries = choices.first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner)
    visits = np.maximum(now.visits[owner], TINY)
    flow_changes, total_changes = [], []
    for varied in np.flatnonzero(owner[1:] == owner[:-1]):
        weights, peers = choices.weights.copy(), entries[owner == owner[varied]]
        weights[entries[varied]] /= 2
        weights[peers] /= weights[peers].sum()
        weights.flags.writeable = False
        other = problem.occupancy(choices._replace(weights=weights))
        ratio = np.where(now.visits[owner] > 0, other.visits[owner] / visits, 1.0)
        flow_changes.append(ratio * weights[entries] / choices.weights[entries] - 1)
        total_changes.append(other.totals - now.totals)
    changes = np.transpose(total_changes)
    changes[abs(changes) <= 1e-14 * abs(now.totals)[:, None]] = 0.0
    rows = np.vstack([np.transpose(flow_changes), changes[1:]])
    room = np.append(np.ones(len(entries)), np.maximum(now.totals[1:] - floors, 0))
    left = _room_at_vertex(changes[0], rows, room)[: len(entries)]
    left[left < 1e-12] = 0.0
    # A point that is no longer reached keeps its first action.
    is_first = np.append(True, owner[1:] != owner[:-1])
    flows = choices.weights[entries] * left + is_first * _NEGLIGIBLE**2
    return _replaced(choices, owner, choices.pairs[entries], flows)


def _room_at_vertex(gain: Floats, rows: Floats, room: Floats) -> Floats:
    """Walk from x = 0 to a vertex of `room + rows @ x >= 0`, never against the gain.

    Return the left side there. Unlike a simplex code, this needs no feasibility tolerance.
    """
    norms = np.linalg.norm(rows, axis=1)
    norms[norms == 0] = 1.0
    rows, room, is_tight = rows / norms[:, None], room / norms, np.zeros(len(room), bool)
    while (basis := null_space(np.vstack([rows[is_tight], 0 * gain]))).size:
        direction = basis @ (gain @ basis) if (gain @ basis).any() else basis[:, 0]
        rates = rows @ direction / np.linalg.norm(direction)
        if not (rates < -1e-12).any():
            rates = -rates
        if not len(blocking := np.flatnonzero((rates < -1e-12) & ~is_tight)):
            break
        first = blocking[(room[blocking] / -rates[blocking]).argmin()]
        room = np.maximum(room - rates * room[first] / rates[first], 0)
        is_tight[first] = True
    return np.where(is_tight, 0.0, room * norms)


def _replaced(
    choices: SparsePolicy, points: Integers, pairs: Integers | Indices, flows: Floats
) -> SparsePolicy:
    """Return the policy with these entries, sorted by point, in place of those points' own."""
    count = len(choices.first) - 1
    is_taken = flows > _NEGLIGIBLE * np.bincount(points, flows, count)[points]
    points, pairs, flows = points[is_taken], pairs[is_taken], flows[is_taken]
    old, new = np.diff(choices.first), np.bincount(points, minlength=count)
    counts = np.where(new > 0, new, old)
    is_new, is_kept = np.repeat(new > 0, counts), np.repeat(new == 0, old)
    all_pairs, weights = np.empty(len(is_new), np.uint32), np.empty(len(is_new))
    all_pairs[~is_new], weights[~is_new] = choices.pairs[is_kept], choices.weights[is_kept]
    all_pairs[is_new], weights[is_new] = pairs, flows / np.bincount(points, flows, count)[points]
    return SparsePolicy.of(counts, all_pairs, weights)
