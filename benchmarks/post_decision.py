"""Models with post-decision states, from the user's functions to the policy.

    python -m benchmarks.post_decision [savings] [items] [flat] [refusal]

savings  1,000 levels of wealth and 7 of income from compiled functions, against building the
         arrays in compiled code and solving them with QuantEcon's quickest method.
items    Ordering three items together, with each stock from 0 to 15: time and peak memory.
flat     The same model against its flat form, at the largest size whose flat form fits in
         FLAT_GB gigabytes (an environment variable, 3 by default).
refusal  How soon the flat form of the full model is refused.

Compiling is left out of every time but those marked "first".
"""

import math
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Iterator
from functools import partial

import numba
import numpy as np

import bellmark as bm
from benchmarks.timing import best_seconds, print_table

TOLERANCE = 1e-6

WEALTH = np.linspace(0, 20, 1000)
LOG_INCOME = np.linspace(-0.6, 0.6, 7)
DENSITY = np.exp(-0.5 * ((LOG_INCOME - 0.9 * LOG_INCOME[:, None]) / 0.2) ** 2)
INCOME_CHAIN = DENSITY / DENSITY.sum(axis=1, keepdims=True)
CASH = 1.02 * WEALTH[:, None] + np.exp(LOG_INCOME)
SAVINGS_DISCOUNT = 0.96


@numba.njit
def affordable(state):
    return range(np.searchsorted(WEALTH, CASH[state] - 1e-3))


@numba.njit
def save(state, kept):
    return (kept, state[1]), math.log(CASH[state] - WEALTH[kept])


@numba.njit
def earn(post):
    kept, income = post
    for next_income in range(7):
        yield INCOME_CHAIN[income, next_income], (kept, next_income), 0.0


@numba.njit(parallel=True)
def fill_savings_arrays(edges, state, action, reward, columns, probability):
    for index in numba.prange(len(edges) - 1):
        level, income = index // 7, index % 7
        for kept in range(edges[index + 1] - edges[index]):
            pair = edges[index] + kept
            state[pair], action[pair] = index, kept
            reward[pair] = math.log(CASH[level, income] - WEALTH[kept])
            for next_income in range(7):
                columns[pair, next_income] = 7 * kept + next_income
                probability[pair, next_income] = INCOME_CHAIN[income, next_income]


def savings_in_quantecon():
    from quantecon.markov import DiscreteDP
    from scipy import sparse

    edges = np.append(0, np.searchsorted(WEALTH, CASH.ravel() - 1e-3).cumsum())
    pairs = edges[-1]
    state, action, reward = np.empty(pairs, int), np.empty(pairs, int), np.empty(pairs)
    columns, probability = np.empty((pairs, 7), np.int32), np.empty((pairs, 7))
    fill_savings_arrays(edges, state, action, reward, columns, probability)
    starts = np.arange(0, 7 * pairs + 1, 7, dtype=np.int32)
    matrix = sparse.csr_array((probability.ravel(), columns.ravel(), starts), (pairs, CASH.size))
    return DiscreteDP(reward, matrix, SAVINGS_DISCOUNT, state, action)


def savings_rows() -> Iterator[tuple[object, ...]]:
    problem = savings_in_quantecon()
    solve = partial(problem.solve, epsilon=TOLERANCE, max_iter=10**6)
    expected = solve("pi").v.reshape(CASH.shape)
    # Value iteration takes hundreds of sweeps. `k` is the number between improvements.
    methods = {"pi": partial(solve, "pi")} | {
        f"mpi, k={k}": partial(solve, "mpi", k=k) for k in (20, 50, 100)
    }
    times = {name: best_seconds(method, 2) for name, method in methods.items()}
    method = min(times, key=times.get)
    del problem, solve, methods
    arrays = best_seconds(savings_in_quantecon)
    peer = arrays + times[method]
    yield f"QuantEcon ({method})", arrays, times[method], peer, ""

    ways = {"states=": {"states": list(np.ndindex(CASH.shape))}, "start=": {"start": (0, 3)}}
    for name, options in ways.items():
        build = partial(bm.from_function, earn, affordable, post_decision=save, **options)
        solve = partial(bm.solve, discount=SAVINGS_DISCOUNT, tolerance=TOLERANCE)
        mdp = build()
        error = np.abs(solve(mdp).values - [expected[state] for state in mdp.states]).max()
        assert len(mdp.states) == CASH.size
        assert error < 2 * TOLERANCE
        parts = best_seconds(build, 7), best_seconds(partial(solve, mdp), 7)
        whole = best_seconds(lambda build=build, solve=solve: solve(build()), 7)
        yield f"bellmark, {name}", *parts, whole, peer / whole


HEAD = [math.exp(-3) * 3**units / math.factorial(units) for units in range(9)]
DEMAND = (*HEAD, 1 - sum(HEAD))


def three_items(most: int, wrap, *, flat: bool = False):
    """Return a function that builds and solves the model. `wrap` compiles a function, or not."""

    @wrap
    def orders(stock):
        for first in range(most + 1 - stock[0]):
            for second in range(most + 1 - stock[1]):
                for third in range(most + 1 - stock[2]):
                    yield first, second, third

    @wrap
    def ordered(stock, order):
        shelf = stock[0] + order[0], stock[1] + order[1], stock[2] + order[2]
        return shelf, 30.0 if order[0] + order[1] + order[2] else 0.0

    @wrap
    def outcome(shelf, first, second, third, paid):
        a, b, c = shelf[0] - first, shelf[1] - second, shelf[2] - third
        left = max(a, 0), max(b, 0), max(c, 0)
        held = left[0] + left[1] + left[2]
        cost = paid + held + 9.0 * (held - a - b - c)
        return DEMAND[first] * DEMAND[second] * DEMAND[third], left, cost

    @wrap
    def sales(shelf):
        for first in range(10):
            for second in range(10):
                for third in range(10):
                    yield outcome(shelf, first, second, third, 0.0)

    @wrap
    def whole_step(stock, order):
        shelf, paid = ordered(stock, order)
        for first in range(10):
            for second in range(10):
                for third in range(10):
                    yield outcome(shelf, first, second, third, paid)

    form = {"outcomes": whole_step} if flat else {"outcomes": sales, "post_decision": ordered}
    options = {"actions": orders, "start": (0, 0, 0), "minimize": True, "discount": 0.95}
    return lambda: bm.solve(bm.from_function(**form, **options), tolerance=TOLERANCE)


def measure_items(compiled: bool) -> tuple[float, float, float, float]:
    job = three_items(15, numba.njit if compiled else lambda function: function)
    began = time.perf_counter()
    cost = job().value((0, 0, 0))
    first = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    assert abs(cost - bm.solve(bm.problem("joint-replenishment")).value((0, 0, 0))) < 2 * TOLERANCE
    return first, best_seconds(job, 3 if compiled else 1), peak, cost


def items_rows() -> Iterator[tuple[object, ...]]:
    for name, compiled in {"Compiled": True, "Plain": False}.items():
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            first, again, peak, cost = pool.apply(measure_items, [compiled])
        yield name, first, again, f"{peak:.0f}", f"{cost:.4f}"


def flat_rows() -> Iterator[tuple[object, ...]]:
    def transitions(most: int) -> int:
        return 1000 * math.comb(most + 2, 2) ** 3

    limit = float(os.environ.get("FLAT_GB", "3")) * 1e9
    most = max(most for most in range(1, 16) if 20 * transitions(most) <= limit)
    three_items(2, numba.njit, flat=True)()  # Load the solver's kernels.
    jobs = three_items(most, numba.njit, flat=True), three_items(most, numba.njit)
    flat_values, split_values = (job().values for job in jobs)
    assert np.abs(flat_values - split_values).max() < 2 * TOLERANCE
    flat, split = best_seconds(jobs[0], 1), best_seconds(jobs[1], 5)
    yield f"0 to {most}", f"{transitions(most):,}", flat, split, flat / split


def refusal_rows() -> Iterator[tuple[object, ...]]:
    def refuse(job) -> None:
        try:
            job()
        except bm.ModelError as error:
            if "post_decision=" not in str(error):
                raise
        else:
            raise SystemExit("This machine can hold the flat form.")

    for name, wrap in {"Compiled": numba.njit, "Plain": lambda function: function}.items():
        job = partial(refuse, three_items(15, wrap, flat=True))
        yield name, best_seconds(job, 1), best_seconds(job, 1)


TABLES = {
    "items": (["Functions", "First, s", "Again, s", "Peak, MB", "Cost from empty"], items_rows),
    "savings": (["Library", "Build, s", "Solve, s", "Whole, s", "Times faster"], savings_rows),
    "flat": (["Stocks", "Flat transitions", "Flat, s", "Split, s", "Times faster"], flat_rows),
    "refusal": (["Functions", "First, s", "Again, s"], refusal_rows),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        header, rows = TABLES[name]
        print_table(header, rows())
