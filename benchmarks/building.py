"""Building models, against the work that no builder can avoid.

    python -m benchmarks.building [pairs] [functions] [compiled] [memory]

pairs      `from_pairs`, with validation, in sweeps of value iteration written in plain SciPy: as
           listed, and with the rows in random order.
functions  `from_function` against the time spent inside the user's own plain function.
compiled   A million-state perishable inventory, plain and then with `numba.njit` on the same code.
           The compiled time includes compiling both the user's function and the search.
memory     The peak of a process that builds and solves a million states with 100 million
           transitions, the caller's arrays included.

Times are the best of a few runs, except that the million-state builds run once.
"""

import math
import multiprocessing
import resource
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial

import numba
import numpy as np
from scipy import sparse

import bellmark as bm
from benchmarks.models import SUITE, Pairs
from benchmarks.timing import best_seconds, print_table


def scipy_sweep(model: Pairs, firsts: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(model.reward + model.discount * (model.transition @ values), firsts)


def pairs_rows() -> Iterator[tuple[object, ...]]:
    for name, make in SUITE.items():
        model = make()
        repeats = 200 if len(model.state) < 10_000 else 5
        firsts = np.flatnonzero(np.diff(model.state, prepend=-1))
        rng = np.random.default_rng(0)
        values = rng.random(len(firsts))
        order = rng.permutation(len(model.state))
        unsorted = Pairs(*(column[order] for column in model[:4]), model.discount)
        assert np.array_equal(model.build().rows.first_pair, unsorted.build().rows.first_pair)
        sweep = best_seconds(partial(scipy_sweep, model, firsts, values), repeats)
        build = best_seconds(model.build, repeats)
        yield name, sweep, build, build / sweep, best_seconds(unsorted.build, repeats) / sweep


def poisson(mean: float, count: int) -> tuple[float, ...]:
    head = [math.exp(-mean) * mean**k / math.factorial(k) for k in range(count - 1)]
    return (*head, 1 - sum(head))


DEMAND = poisson(2.5, 5)


def perishable(stock, order):
    """Units by the days they have left. The oldest sell first, and are thrown away after today."""
    one, two, three, four, five, six = stock
    for demand in range(len(DEMAND)):
        unmet = max(demand - one, 0)
        left_two, unmet = max(two - unmet, 0), max(unmet - two, 0)
        left_three, unmet = max(three - unmet, 0), max(unmet - three, 0)
        left_four, unmet = max(four - unmet, 0), max(unmet - four, 0)
        cost = 3.0 * order + 7.0 * max(one - demand, 0) + 5.0 * unmet
        cost += 0.1 * (left_two + left_three + left_four)
        yield DEMAND[demand], (left_two, left_three, left_four, five, six, order), -cost


def shop(stock, order):
    for demand, chance in enumerate([0.2, 0.5, 0.3]):
        sold = min(stock + order, demand)
        yield chance, stock + order - sold, 5 * sold - 2 * order - 0.1 * stock


def walk(cell, move):
    x, y = cell
    yield 0.8, (min(max(x + move[0], 0), 199), min(max(y + move[1], 0), 199)), -1.0
    yield 0.2, cell, -1.0


def ring(place, step):
    return [(1.0, (place + step) % 200_000, 1.0)]


FUNCTIONS = {
    "perishable": (perishable, range(5), (0,) * 6),
    "shop": (shop, lambda stock: range(501 - stock), 0),
    "grid": (walk, [(0, 1), (1, 0), (0, -1), (-1, 0)], (0, 0)),
    "ring": (ring, [0, 1], 0),
}


def call_alone(outcomes, actions, states) -> None:
    """Do what the user's functions must do in any case, and discard the results."""
    discard = deque(maxlen=0).extend
    for state in states:
        for action in actions(state) if callable(actions) else actions:
            discard(outcomes(state, action))


def function_rows() -> Iterator[tuple[object, ...]]:
    for name, (outcomes, actions, start) in FUNCTIONS.items():
        build = partial(bm.from_function, outcomes, actions, start=start)
        mdp = build()
        alone = best_seconds(partial(call_alone, outcomes, actions, list(mdp.states)))
        whole = best_seconds(build)
        yield name, f"{len(mdp.rows.next_state):,}", alone, whole, whole / alone


def compiled_rows() -> Iterator[tuple[object, ...]]:
    built = {}

    def build(name, outcomes):
        built[name] = bm.from_function(outcomes, range(10), start=(0,) * 6).rows

    bm.from_function(numba.njit(shop), [0], start=0)  # Load Numba and bellmark's cached kernels.
    compiled = numba.njit(perishable)
    first = best_seconds(partial(build, "compiled", compiled), 1)
    again = best_seconds(partial(build, "compiled", compiled), 1)
    plain = best_seconds(partial(build, "plain", perishable), 1)
    assert all(map(np.array_equal, built["plain"], built["compiled"]))
    size = f"{built['plain'].state_count:,}", f"{len(built['plain'].next_state):,}"
    yield *size, plain, first, plain / first, again, plain / again


def build_and_solve(states: int = 1_000_000, actions: int = 10, branching: int = 10) -> float:
    rng = np.random.default_rng(0)
    pairs = states * actions
    chances = rng.random((pairs, branching))
    chances /= chances.sum(axis=1, keepdims=True)
    targets = rng.integers(states, size=pairs * branching, dtype=np.int32)
    edges = np.arange(0, pairs * branching + 1, branching, dtype=np.int32)
    transition = sparse.csr_array((chances.ravel(), targets, edges), (pairs, states))
    state, action = np.divmod(np.arange(pairs), actions)
    reward = rng.random(pairs)
    assert bm.solve(bm.from_pairs(state, action, transition, reward), discount=0.95).converged
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def memory_rows() -> Iterator[tuple[object, ...]]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield "1,000,000", "100,000,000", pool.apply(build_and_solve)


TABLES = {
    "memory": (["States", "Transitions", "Peak, GB"], memory_rows),
    "pairs": (["Model", "Sweep, s", "from_pairs, s", "Sweeps", "Sweeps, unsorted"], pairs_rows),
    "functions": (["Model", "Transitions", "Function, s", "Build, s", "Ratio"], function_rows),
    "compiled": (
        ["States", "Transitions", "Plain, s", "Compiled, s", "Ratio", "Again, s", "Ratio"],
        compiled_rows,
    ),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        header, rows = TABLES[name]
        print_table(header, rows())
