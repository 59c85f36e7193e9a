"""Models on a grid: the time from functions to policy, and how good `grid_error` is.

    python -m benchmarks.grids [levels] [shares] [accuracy]

levels    1,000 nodes of wealth and 7 incomes, where the household picks its next wealth from 1,000
          levels, against building the arrays in compiled code and solving them in QuantEcon.
shares    The same, but it consumes one of 100 shares of its cash, so next states are off the nodes.
accuracy  `grid_error` over the true error, for smooth, kinked and two-dimensional problems.

Compiling is left out.
"""

import math
import sys
from collections.abc import Iterator
from functools import partial

import numba
import numpy as np

import bellmark as bm
from benchmarks.post_decision import (
    CASH,
    INCOME_CHAIN,
    LOG_INCOME,
    SAVINGS_DISCOUNT,
    TOLERANCE,
    WEALTH,
    savings_in_quantecon,
)
from benchmarks.timing import best_seconds, print_table

INCOME = np.exp(LOG_INCOME)
SHARES = np.linspace(0.01, 1, 100)


@numba.njit
def affordable(state):
    return WEALTH[: np.searchsorted(WEALTH, 1.02 * state[0] + INCOME[state[1]] - 1e-3)]


@numba.njit
def keep(state, kept):
    return (kept, state[1]), math.log(1.02 * state[0] + INCOME[state[1]] - kept)


@numba.njit
def earn(post):
    for income in range(7):
        yield INCOME_CHAIN[post[1], income], (post[0], income), 0.0


@numba.njit
def keep_and_earn(state, kept):
    reward = math.log(1.02 * state[0] + INCOME[state[1]] - kept)
    for income in range(7):
        yield INCOME_CHAIN[state[1], income], (kept, income), reward


@numba.njit
def consume_and_earn(state, share):
    cash = 1.02 * state[0] + INCOME[state[1]]
    kept, reward = min((1 - share) * cash, 20.0), math.log(share * cash)
    for income in range(7):
        yield INCOME_CHAIN[state[1], income], (kept, income), reward


@numba.njit(parallel=True)
def fill_share_arrays(reward, columns, probability):
    for state in numba.prange(CASH.size):
        cash = CASH[state // 7, state % 7]
        for action, share in enumerate(SHARES):
            pair, kept = state * len(SHARES) + action, min((1 - share) * cash, 20.0)
            low = min(np.searchsorted(WEALTH, kept, "right"), len(WEALTH) - 1) - 1
            weight = (kept - WEALTH[low]) / (WEALTH[low + 1] - WEALTH[low])
            reward[pair] = math.log(share * cash)
            for entry in range(14):
                columns[pair, entry] = 7 * low + entry
                side = weight if entry >= 7 else 1 - weight
                probability[pair, entry] = side * INCOME_CHAIN[state % 7, entry % 7]


def shares_in_quantecon():
    from quantecon.markov import DiscreteDP
    from scipy import sparse

    pairs = CASH.size * len(SHARES)
    reward, probability = np.empty(pairs), np.empty((pairs, 14))
    columns = np.empty((pairs, 14), np.int32)
    fill_share_arrays(reward, columns, probability)
    starts = np.arange(0, 14 * pairs + 1, 14, dtype=np.int32)
    matrix = sparse.csr_array((probability.ravel(), columns.ravel(), starts), (pairs, CASH.size))
    return DiscreteDP(reward, matrix, SAVINGS_DISCOUNT, *np.divmod(np.arange(pairs), len(SHARES)))


def speed_rows(in_quantecon, forms) -> Iterator[tuple[object, ...]]:
    solve = partial(in_quantecon().solve, epsilon=TOLERANCE, max_iter=10**6)
    expected = solve("pi").v.reshape(CASH.shape)
    methods = {"pi": partial(solve, "pi")} | {
        f"mpi, k={k}": partial(solve, "mpi", k=k) for k in (20, 50, 100)
    }
    times = {name: best_seconds(method, 2) for name, method in methods.items()}
    method = min(times, key=times.get)
    del solve, methods
    arrays = best_seconds(in_quantecon)
    peer = arrays + times[method]
    yield f"QuantEcon ({method})", arrays, times[method], peer, ""

    for name, form in forms.items():
        build = partial(form, grid=(WEALTH, None), start=(0.0, 3))
        solve = partial(bm.solve, discount=SAVINGS_DISCOUNT, tolerance=TOLERANCE)
        best = solve(build())
        values = [[best.value((wealth, income)) for income in range(7)] for wealth in WEALTH]
        assert np.abs(values - expected).max() < 2 * TOLERANCE
        solving = best_seconds(partial(solve, best.mdp), 5)
        del best
        whole = best_seconds(lambda build=build, solve=solve: solve(build()).policy, 5)
        yield f"bellmark, {name}", best_seconds(build), solving, whole, peer / whole


ALPHA, BETA = 0.3, 0.96


@numba.njit
def grow(capital, share):
    yield 1.0, share * capital**ALPHA, math.log((1 - share) * capital**ALPHA)


@numba.njit
def grow_both(state, shares):
    first, second = state[0] ** ALPHA, state[1] ** ALPHA
    reward = math.log((1 - shares[0]) * first * (1 - shares[1]) * second)
    yield 1.0, (shares[0] * first, shares[1] * second), reward


def growth_value(capital):
    saved = ALPHA * BETA
    level = math.log(1 - saved) + saved / (1 - saved) * math.log(saved)
    return np.sum(level / (1 - BETA) + ALPHA / (1 - saved) * np.log(capital))


@numba.njit
def consume(cash, share):
    for income in (0.4, 0.9, 1.5):
        yield 1 / 3, min(1.03 * cash * (1 - share) + income, 8.0), math.log(cash * share)


@numba.njit
def restock(stock, order):
    shelf = min(stock + order, 12.0)
    for demand in (0.6, 2.3, 3.7):
        cost = 4 * (order > 0) + order + 0.4 * shelf + 7 * max(demand - shelf, 0.0)
        yield 1 / 3, max(shelf - demand, 0.0), -cost


@numba.njit
def steer(state, push):
    place, speed = state
    for gust in (-0.11, 0.11):
        moved = min(max(0.85 * place + 0.25 * speed, -1.0), 1.0)
        yield 0.5, (moved, min(max(0.6 * speed + push + gust, -1.0), 1.0)), -abs(place - 0.17)


def accuracy_rows() -> Iterator[tuple[object, ...]]:
    """The truth is a closed form, or else the values on a far finer grid."""
    saved = ALPHA * BETA * np.linspace(0.6, 1.4, 201)
    pairs = [(one, other) for one in saved[90:111:10] for other in saved[90:111:10]]
    problems = {
        "Growth": (grow, saved, [(0.04, 0.6)], growth_value),
        "Growth of two stocks": (grow_both, pairs, [(0.06, 0.4), (0.1, 0.5)], growth_value),
        "Saving, with a borrowing limit": (consume, SHARES, [(0.4, 8)], 8001),
        "Stock, with a fixed cost of ordering": (restock, np.linspace(0, 9, 19), [(0, 12)], 8009),
        "Steering, with a kinked cost": (steer, [-0.3, 0.0, 0.3], [(-1, 1)] * 2, 601),
    }
    rng = np.random.default_rng(0)
    for name, (outcomes, actions, ranges, truth) in problems.items():

        def solved(count, outcomes=outcomes, actions=actions, ranges=ranges):
            axes = [np.linspace(*span, count) for span in ranges]
            grid = axes if len(axes) > 1 else axes[0]
            return bm.solve(bm.from_function(outcomes, actions, grid=grid), discount=BETA)

        exact = truth if callable(truth) else solved(truth).value
        points = rng.uniform(*np.transpose(ranges), (5000, len(ranges))).squeeze()
        expected = np.array([exact(point) for point in points])
        errors, ratios = [], []
        for count in (15, 30, 60, 120) if len(ranges) > 1 else (30, 60, 120, 240, 480):
            best = solved(count)
            errors.append(np.abs([best.value(point) for point in points] - expected).max())
            ratios.append(f"{best.grid_error / errors[-1]:.2f}")
        yield name, (errors[0] / errors[-1]) ** (1 / (len(errors) - 1)), ", ".join(ratios)


def main() -> None:
    cases = sys.argv[1:] or ["levels", "shares", "accuracy"]
    header = ["Seconds", "Build", "Solve", "In all", "Speed-up"]
    if "levels" in cases:
        forms = {
            "post_decision=": partial(bm.from_function, earn, affordable, post_decision=keep),
            "flat": partial(bm.from_function, keep_and_earn, affordable),
        }
        print_table(header, speed_rows(savings_in_quantecon, forms))
    if "shares" in cases:
        forms = {"flat": partial(bm.from_function, consume_and_earn, SHARES)}
        print_table(header, speed_rows(shares_in_quantecon, forms))
    if "accuracy" in cases:
        header = ["Problem", "Fall in error as nodes double", "grid_error / true error"]
        print_table(header, accuracy_rows())


if __name__ == "__main__":
    main()
