"""Timing other libraries' solvers, each in a process that is stopped once it cannot win."""

import multiprocessing
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from benchmarks.models import Pairs, garnet

TOLERANCE = 1e-6
QUICK_REPEATS = 20
# Takes a model, does the building that is not timed, and returns the call that is.
Peer = Callable[[Any], Callable[[], Any]]


class Timing(NamedTuple):
    seconds: float
    method: str
    values: Any


def repeats_for(seconds: float) -> int:
    """Return how often to time a call. A quick one needs more runs to warm the caches."""
    return QUICK_REPEATS if seconds < 0.005 else 3


def quantecon_problem(model: Pairs):
    from quantecon.markov import DiscreteDP

    return DiscreteDP(model.reward, model.transition, model.discount, model.state, model.action)


def quantecon(method: str, model: Pairs):
    problem = quantecon_problem(model)
    return lambda: problem.solve(method, epsilon=TOLERANCE, max_iter=10**9).v


def mdpsolver(model: Pairs, **settings):
    import mdpsolver

    def nest(items, edges):
        return [items[first:stop] for first, stop in pairwise(edges.tolist())]

    matrix = model.transition
    first_pair = np.searchsorted(model.state, np.arange(matrix.shape[1] + 1))
    solver = mdpsolver.model()
    solver.mdp(
        discount=model.discount,
        rewards=nest(model.reward.tolist(), first_pair),
        tranMatProbs=nest(nest(matrix.data.tolist(), matrix.indptr), first_pair),
        tranMatColumns=nest(nest(matrix.indices.tolist(), matrix.indptr), first_pair),
    )

    def solve():
        solver.solve(tolerance=TOLERANCE, **settings)
        return solver.getValueVector()

    return solve


DISCOUNTED: dict[str, Peer] = {
    "QuantEcon mpi": partial(quantecon, "mpi"),
    "QuantEcon pi": partial(quantecon, "pi"),
    "mdpsolver mpi": partial(mdpsolver, algorithm="mpi"),
    "QuantEcon vi": partial(quantecon, "vi"),
}


def fastest_peer(model, peers: Mapping[str, Peer], warm_up=None, limit: float = 20.0) -> Timing:
    """Return the best run of the quickest peer, or `limit` if none ends within it."""
    context = multiprocessing.get_context("spawn")
    best = Timing(limit, "none finished", None)
    for method, peer in peers.items():
        results, sender = context.Pipe(duplex=False)
        small = garnet(50, 3, 3, 0.9) if warm_up is None else warm_up
        worker = context.Process(target=_run, args=(peer, small, model, sender))
        worker.start()
        sender.close()
        for run in range(1, QUICK_REPEATS + 1):
            results.recv()
            if not results.poll(1.2 * best.seconds + 0.1):
                break
            seconds, values = results.recv()
            if seconds < best.seconds:
                best = Timing(seconds, method, values)
            if run >= repeats_for(seconds):
                break
        worker.kill()
        worker.join()
    return best


def _run(peer: Peer, warm_up, model, sender) -> None:
    peer(warm_up)()
    while True:
        solve = peer(model)  # Built afresh, because mdpsolver would resume from its last answer.
        sender.send("built")
        began = time.perf_counter()
        values = solve()
        sender.send((time.perf_counter() - began, values))
