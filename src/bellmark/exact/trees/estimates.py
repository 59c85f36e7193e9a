"""Quick estimates of a policy's value, visits and advantages. They guide the search alone.

A total or an average is estimated with a discount just below 1, so that every policy has a finite
value. The search's results are evaluated again, with proofs.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, bicgstab

from bellmark.core.arrays import Floats, Integers, owners
from bellmark.core.constraint import Constraint
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.outcomes import Outcomes
from bellmark.exact.evaluation.regret import start_of
from bellmark.exact.horizon.solver import final_values
from bellmark.exact.linalg.chain_system import ChainSystem
from bellmark.exact.trees.points import Points
from bellmark.models.uniformisation import uniformised

_MAX_DISCOUNT = 1 - 1e-8
_MAX_DENSE_STATES, _MAX_DENSE_ENTRIES = 200, 2_000_000
_ACCURACY = 1e-9
_KRYLOV_STEPS, _KRYLOV_FAILURES = 40, 2


class Estimate(NamedTuple):
    totals: Floats  # From the start: the reward, then each measure, signed so that more is better.
    visits: Floats  # [points]: the weight in `totals` of a reward at each
    # Given a weight for each of `totals`, the action value of each pair.
    action_values: Callable[[Floats], Floats]


class _Stage(NamedTuple):
    moves: Any  # [rows, states], dense or sparse
    row: Integers  # [pairs]
    rewards: Floats  # [totals, pairs]


class Estimator:
    """Estimates any deterministic policy, which is given as a pair at each decision point."""

    def __init__(
        self, points: Points, objective: Objective, constraints: Sequence[Constraint]
    ) -> None:
        mdp = points.features.mdp
        if mdp.rates is not None:
            mdp = uniformised(mdp, objective)
            objective = mdp.objective or objective
        self._periods, self._count, self._horizon = points.periods, points.count, objective.horizon
        self._discount = min(objective.discount, 1 if objective.horizon else _MAX_DISCOUNT)
        self._start = start_of(mdp) * (1 - self._discount if objective.average else 1)
        self._final = final_values(mdp)
        self._sparse_system = partial(_sparse_system, iterate=_Krylov())
        stage_of = cache(lambda model: _stage(model, constraints))
        self._stages = [stage_of(mdp.at(period.times[0])) for period in self._periods]

    def __call__(self, pairs: Integers) -> Estimate:
        return self._stationary(pairs) if self._horizon is None else self._by_time(pairs)

    def _stationary(self, pairs: Integers) -> Estimate:
        (moves, row, rewards), states = self._stages[0], self._periods[0].states
        system = _dense_system if isinstance(moves, np.ndarray) else self._sparse_system
        visits, totals_of = system(moves, row[pairs], states, self._discount, self._start[states])
        own = rewards[:, pairs]

        def action_values(weights: Floats) -> Floats:
            values = np.zeros(len(self._start))
            values[states] = totals_of(weights @ own)
            return np.asarray(weights @ rewards + self._discount * (moves @ values)[row])

        return Estimate(own @ visits, visits, action_values)

    def _by_time(self, pairs: Integers) -> Estimate:
        steps = [
            (period, stage, pairs[period.points] - period.pairs.start)
            for period, stage in zip(self._periods, self._stages, strict=True)
        ]
        visits, totals = np.zeros(self._count), np.zeros(len(self._stages[0].rewards))
        now = self._start
        for period, (moves, row, rewards), chosen in steps:
            rows, inflow = row[chosen], moves.T
            for _ in period.times:
                visits[period.points] += (here := now[period.states])
                now = self._discount * (inflow @ np.bincount(rows, here, moves.shape[0]))
            totals += rewards[:, chosen] @ visits[period.points]
        totals[0] += now @ self._final

        def action_values(weights: Floats) -> Floats:
            """For a period of several steps, return the mean over them."""
            values, means = weights[0] * self._final, np.empty(self._periods[-1].pairs.stop)
            for period, (moves, row, rewards), chosen in reversed(steps):
                paid, summed = weights @ rewards, np.zeros(moves.shape[0])
                for _ in period.times:
                    summed += (later := self._discount * (moves @ values))
                    values = np.zeros(len(values))
                    values[period.states] = paid[chosen] + later[row[chosen]]
                means[period.pairs] = paid + summed[row] / len(period.times)
            return means

        return Estimate(totals, visits, action_values)


def _stage(mdp: MDP, constraints: Sequence[Constraint]) -> _Stage:
    outcomes = Outcomes.of(mdp)
    stored, count = outcomes.stored, len(mdp.states)
    columns = stored.probability, stored.next_state, stored.first_outcome
    moves = sparse.csr_array(columns, (len(stored.reward), count), copy=True)
    is_dense = count <= _MAX_DENSE_STATES and count * moves.shape[0] <= _MAX_DENSE_ENTRIES
    measures = [it.sign * mdp.measures[it.measure].amount for it in constraints]
    return _Stage(
        moves.toarray() if is_dense else moves,
        outcomes.rows_of(np.arange(len(mdp.pair_action))).astype(np.int64),
        np.array([mdp.pair_reward, *measures]),
    )


def _dense_system(
    moves: Floats, rows: Integers, states: Integers, discount: float, start: Floats
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Return the discounted visits to the acting states, and a function from rewards to values."""
    matrix = -discount * moves[rows][:, states]
    matrix.flat[:: len(states) + 1] += 1
    factors = lapack.dgetrf(matrix, overwrite_a=True)[:2]
    visits = lapack.dgetrs(*factors, start, trans=1)[0]
    return np.maximum(visits, 0), lambda rewards: lapack.dgetrs(*factors, rewards)[0]


def _sparse_system(
    moves: sparse.csr_array,
    rows: Integers,
    states: Integers,
    discount: float,
    start: Floats,
    iterate: "_Krylov",
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Like `_dense_system`. It solves the chain of rows, as many states may share one."""
    used, position = np.unique(rows, return_inverse=True)
    is_terminal = np.ones(moves.shape[1])
    is_terminal[states] = 0
    leak = 1 - discount + discount * (moves[used] @ is_terminal)
    onward = discount * moves[used][:, states]
    origin = owners(onward.indptr)
    target = position[onward.indices]
    kept = origin != target
    chain = sparse.csr_array((onward.data[kept], (origin[kept], target[kept])), (len(used),) * 2)
    system = cache(lambda: ChainSystem(chain, leak))
    leaving = chain.sum(axis=1) + leak
    source = np.bincount(position, start).astype(float)
    arrivals = iterate(chain.T, leaving, source)
    if arrivals is None:
        arrivals = system().visits(source, _ACCURACY)

    def values(rewards: Floats) -> Floats:
        later = iterate(chain, leaving, paid := onward @ rewards)
        return rewards + (system().totals(paid, _ACCURACY) if later is None else later)[position]

    return start + np.maximum(arrivals, 0) @ onward, values


class _Krylov:
    """A few steps of BiCGSTAB, which is quickest if chains mix fast. It gives None if it fails."""

    def __init__(self) -> None:
        self._failures = 0

    def __call__(self, moves: Any, leaving: Floats, rhs: Floats) -> Floats | None:
        if self._failures >= _KRYLOV_FAILURES:
            return None
        operator = LinearOperator(moves.shape, lambda x: leaving * x - moves @ x, dtype=float)
        guess = np.full(len(rhs), rhs.mean())  # From 0, a single start makes the method break down.
        with np.errstate(all="ignore"):
            found = bicgstab(operator, rhs, guess, rtol=_ACCURACY / 10, maxiter=_KRYLOV_STEPS)[0]
            is_solved = abs(operator @ found - rhs).sum() <= 10 * _ACCURACY * abs(rhs).sum()
        self._failures = 0 if is_solved else self._failures + 1
        return found if is_solved else None
