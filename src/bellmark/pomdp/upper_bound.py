"""The upper bound: the optimal value of an MDP whose states are a finite set of beliefs.

After each step of that MDP, the next belief is split into a mixture of the set, and the agent is
told which part is true. That can only help, so its value is an upper bound (Lovejoy, 1991). The
exact solvers solve it and prove their result. The set grows where the policy's mixtures lose most.
"""

import time
from collections.abc import Callable

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers, offsets
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.solve import solve_within
from bellmark.jit.decorators import lean
from bellmark.pomdp.alpha_vectors import AlphaVectors, best_vectors
from bellmark.pomdp.beliefs import BlockModel, largest_block, new_successors, relative_rounding
from bellmark.pomdp.controller import Controller, memoryless_controller
from bellmark.pomdp.interpolation import first_points, new_mixture
from bellmark.pomdp.refinement import Limits, Transitions, list_gains, refine
from bellmark.pomdp.sampling import Hints

_MOST_OUTCOMES = 30_000_000  # besides the corners' first rows
_MOST_POINTS = 1_000_000
_MOST_ENTRIES = 20_000_000
_SOLVER_ERROR = 1e-3  # as a share of the gap
_TRUNCATION_ERROR = 0.01  # likewise, from the small weights that points leave out
_GAP_SHARE = 0.05  # See `Limits.gap_share`.
_GAP_STEPS = 100  # The gap grows with the steps that count, and what one mixture loses does not.
_LEAST_BATCH = 8
_POINTS_PER_CALL = 64  # Short calls leave time for Ctrl-C.


class UpperBound:
    """An upper bound on the value of the start, in `value`, and the means to lower it."""

    def __init__(
        self,
        model: BlockModel,
        start: Floats,
        objective: Objective,
        vectors: AlphaVectors,
        tolerance: float,
    ) -> None:
        self._model, self._objective = model, objective
        slots, size, actions = model.first_slot[-1], largest_block(model), model.offered.shape[1]
        self._start = int(slots + 1)
        more = min(_MOST_POINTS, _MOST_ENTRIES // max(size, actions))
        self._points = first_points(model, start, more)
        room = len(self._points.upper)
        self._rows = Transitions(
            size=np.zeros(1, np.int64),
            first=np.zeros((room, actions), np.int64),
            stop=np.zeros((room, actions), np.int64),
            reward=np.zeros((room, actions)),
            loss=np.zeros((room, actions)),
            target=np.empty(0, np.uint32),
            probability=np.empty(0),
            dense=np.zeros(room),
        )
        self._work, self._mixture = new_successors(model), new_mixture(size)
        self._refined_at = np.zeros(room)  # the number of points when each was last refined
        self._batch = float(_LEAST_BATCH)  # the points to add in one round
        self._scale = min(1.0, _GAP_STEPS / objective.weight_range()[1])
        self._limits = Limits(relative_rounding(model), _GAP_SHARE * self._scale, 0.0, np.inf, 0, 0)
        self.value, self.rounding = np.inf, 0.0
        self._refine(vectors, np.r_[:slots, self._start], lambda: False)
        self._most_outcomes = self._rows.size[0] + _MOST_OUTCOMES
        self._solve(tolerance)
        self._best_if_seen = self._action[:slots]

    def hints(self) -> Hints:
        visits = np.cumsum(self._points.visits[: len(self._action)])
        return Hints(self._points.beliefs, self._start, visits, self._best_if_seen)

    def controller_if_seen(self) -> Controller:
        """Return the policy that takes each block for its first state, with guessed values."""
        model = self._model
        controller = memoryless_controller(model, self._best_if_seen[model.first_slot[:-1]])
        controller.values[:] = self._points.upper[: len(controller.values)]
        return controller

    def take_points_of(self, other: "UpperBound", tolerance: float) -> None:
        """Use the points that were found for the same model with another discount."""
        self._points, self._rows = other._points, other._rows
        self._refined_at, self._batch = other._refined_at, other._batch
        self._solve(tolerance)

    def improve(
        self, vectors: AlphaVectors, gap: float, seconds: float, is_late: Callable[[], bool]
    ) -> None:
        """Add points and solve again. Adapt how many are added, so as to take these seconds."""
        began, points, count = time.perf_counter(), self._points, len(self._action)
        _, points.lower[:count] = best_vectors(vectors, points.beliefs)
        points.last[:] = -1
        list_gains(points, self._model.first_slot)
        chosen, least_score = self._choose()
        spread = max(points.gain[:count].max() * self._objective.weight_range()[1], gap)
        most_points = count + int(self._batch) * (self._rows.size[0] < self._most_outcomes)
        self._limits = self._limits._replace(
            least_weight=float(_TRUNCATION_ERROR * gap / spread),
            least_score=least_score,
            most_points=int(min(most_points, len(points.upper))),
        )
        self._refine(vectors, chosen, is_late)
        while count < points.beliefs.size[0]:
            added, count = np.arange(count, points.beliefs.size[0]), int(points.beliefs.size[0])
            if not self._refine(vectors, added, is_late):
                return  # Some points have no rows, so this is the last round.
        refined = time.perf_counter()
        self._solve(_SOLVER_ERROR * self._scale * gap)
        solving = time.perf_counter() - refined
        growth = min(max(seconds - solving, 2 * solving) / (refined - began), 2.0)
        self._batch = float(np.clip(self._batch * growth, _LEAST_BATCH, count + _LEAST_BATCH))

    def _choose(self) -> tuple[Integers, float]:
        """Return the points to refine, and the score that earns one of their branches a point.

        They are those whose mixtures lose most, and those whose rows predate most of the points.
        """
        count, batch = len(self._action), int(self._batch)
        visits, loss = self._points.visits[:count], self._rows.loss[np.arange(count), self._action]
        scores = visits * np.nan_to_num(loss, nan=np.nanmax(loss, initial=0.0))
        worst = np.argsort(-scores)[: batch // 4]
        stalest = np.argsort(visits * (self._refined_at[:count] - count - 1))[:batch]
        chosen = np.r_[worst, np.setdiff1d(stalest, worst)[::-1]]
        least_score = max(0.9 * scores[worst[-1]], 1e-3 * scores[worst[0]], 0.0)
        return chosen[visits[chosen] > 0], float(least_score)

    def _refine(self, vectors: AlphaVectors, chosen: Integers, is_late: Callable[[], bool]) -> bool:
        """Refine these points, and return whether all were done in time."""
        actions, work, mixture = self._rows.stop.shape[1], self._work, self._mixture
        corners = min(len(work.weight), self._start)
        longest_row = corners + len(work.first) * len(mixture.point) + 1
        spare = (2 * actions + 1) * longest_row
        self._refined_at[chosen] = self._points.beliefs.size[0]
        while len(chosen) and not is_late():
            rows, size = self._rows, self._rows.size[0]
            if size + spare > len(rows.target):
                room = 2 * (size + spare) + 100_000
                target, probability = np.empty(room, np.uint32), np.empty(room)
                target[:size], probability[:size] = rows.target[:size], rows.probability[:size]
                self._rows = rows = rows._replace(target=target, probability=probability)
            limits = self._limits._replace(most_outcomes=len(rows.target) - spare)
            done = refine(
                *(self._model, self._points, rows, vectors, chosen[:_POINTS_PER_CALL], limits),
                *(work, mixture, np.empty(actions), np.empty(actions, bool)),
            )
            chosen = chosen[done:]
        return not len(chosen)

    def _solve(self, tolerance: float) -> None:
        """Solve the MDP over the points, and find how often its best policy visits each."""
        model, rows, count = self._model, self._rows, int(self._points.beliefs.size[0])
        has_row = rows.stop[:count] > 0
        first, stop = rows.first[:count][has_row], rows.stop[:count][has_row]
        first_outcome = offsets(stop - first)
        target, probability = np.empty(len(rows.target), np.uint32), np.empty(len(rows.target))
        _compact(rows, first, stop, target, probability)
        rows.first[:count][has_row], rows.stop[:count][has_row] = (
            first_outcome[:-1],
            first_outcome[1:],
        )
        size = rows.size[0] = first_outcome[-1]
        self._rows = rows._replace(target=target, probability=probability)
        mdp = MDP(
            states=Labels("state", range(count)),
            actions=Labels("action", range(has_row.shape[1])),
            rows=Rows.of(
                offsets(has_row.sum(axis=1)),
                first_outcome,
                target[:size],
                probability[:size],
                rows.reward[:count][has_row],
            ),
            pair_action=np.nonzero(has_row)[1].astype(np.uint32),
        )
        solution = solve_within(mdp, self._objective.without_horizon(), tolerance)
        self._points.upper[:count] = solution.values
        size_of_values = abs(solution.values).max() + solution.error_bound
        self.rounding = (
            2 * self._limits.rounding * size_of_values * self._objective.weight_range()[1]
        )
        self.value = min(
            self.value, solution.values[self._start] + solution.error_bound + self.rounding
        )
        self._action = mdp.pair_action.take(solution.pairs, mode="clip").astype(np.int64)
        waiting = np.zeros(count)
        waiting[self._start], self._points.visits[:count] = 1.0, 0.0
        # With a horizon the blocks are in order of time, so one pass in their order is exact.
        times = self._points.beliefs.block[:count] * bool(self._objective.horizon)
        order = np.argsort(times, kind="stable")
        _count_visits(mdp.rows, solution.pairs, model.discount, order, waiting, self._points.visits)


@lean
def _compact(
    rows: Transitions, first: Integers, stop: Integers, target: Indices, probability: Floats
) -> None:
    size = np.uint64(0)
    for row in range(len(first)):
        for outcome in range(np.uint64(first[row]), np.uint64(stop[row])):
            target[size], probability[size] = rows.target[outcome], rows.probability[outcome]
            size += np.uint64(1)


@lean
def _count_visits(
    rows: Rows, pairs: Indices, discount: float, order: Integers, waiting: Floats, visits: Floats
) -> None:
    """Estimate the discounted visits, by passing on the probability that waits at each point."""
    for _ in range(40):
        for point in order:
            share, pair = waiting[point], pairs[point]
            if pair != NO_PAIR and share > 1e-9 + 0.02 * visits[point]:
                visits[point] += share
                waiting[point] = 0.0
                for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                    waiting[rows.next_state[outcome]] += (
                        discount * share * rows.probability[outcome]
                    )
