"""Finite horizons: `solve` against QuantEcon's `backward_induction`.

    python -m benchmarks.horizon [MODEL ...]        # needs: quantecon

Each model of the suite keeps its discount and is solved for 100 steps, and those with under a
million transitions for 1,000 too. A time is the solve call alone, after a warm-up, best of three
(of twenty for the quickest). Values are compared at the start and halfway.
"""

import sys
from collections.abc import Iterator
from statistics import geometric_mean

import numpy as np
from quantecon.markov import DiscreteDP, backward_induction

import bellmark as bm
from benchmarks.models import SUITE, VARIED, Pairs
from benchmarks.timing import best_seconds, print_table


def measure(model: Pairs, horizon: int) -> tuple[float, float, float]:
    peer = DiscreteDP(model.reward, model.transition, model.discount, model.state, model.action)
    mdp = model.build()

    def ours() -> "bm.Solution":
        return bm.solve(mdp, discount=model.discount, horizon=horizon)

    solution, (values, _) = ours(), backward_induction(peer, horizon)
    for time in (0, horizon // 2):
        np.testing.assert_allclose(solution.values_at(time), values[time], rtol=0, atol=1e-6)
    del values
    repeats = 20 if model.transition.nnz * horizon < 10_000_000 else 3
    peer_seconds = best_seconds(lambda: backward_induction(peer, horizon), repeats)
    return peer_seconds, best_seconds(ours, repeats), solution.error_bound


def rows(names: list[str]) -> Iterator[tuple[object, ...]]:
    ratios = []
    for name in names:
        model = {**SUITE, **VARIED}[name]()
        for horizon in (100, 1000) if model.transition.nnz < 1_000_000 else (100,):
            peer, ours, bound = measure(model, horizon)
            ratios.append(peer / ours)
            yield name, horizon, peer, ours, ratios[-1], bound
    yield "geometric mean", "", "", "", geometric_mean(ratios), ""


if __name__ == "__main__":
    header = ["Model", "Horizon", "QuantEcon, s", "bellmark, s", "Ratio", "Error bound"]
    print_table(header, rows(sys.argv[1:] or list(SUITE)))
