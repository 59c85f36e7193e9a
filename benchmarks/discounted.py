"""`solve` on its defaults beside the fastest method of QuantEcon and mdpsolver.

    python -m benchmarks.discounted [GROUP or MODEL ...]

The groups are suite, shuffled, varied, held-out, scale and river.
A time is the solve call alone, after a warm-up, at tolerance 1e-6: the best of three runs, or of
twenty for both sides if the peer takes under 5 ms.
Needs `quantecon` and `mdpsolver`, whose newest versions need Python 3.12.
"""

import resource
import sys
from statistics import geometric_mean

import numpy as np
from scipy import sparse

import bellmark as bm
from benchmarks.models import HELD_OUT, SUITE, VARIED, Pairs, garnet, river_swim
from benchmarks.peers import DISCOUNTED, TOLERANCE, fastest_peer, repeats_for
from benchmarks.timing import best_seconds, print_table

GROUPS = {
    "suite": SUITE,
    "shuffled": {name: lambda make=make: make().shuffled() for name, make in SUITE.items()},
    "varied": VARIED,
    "held-out": HELD_OUT,
}


def race(models):
    ratios = []
    for name, make in models.items():
        model = make()
        peer = fastest_peer(model, DISCOUNTED)
        mdp = model.build()
        solution = bm.solve(mdp)
        assert solution.error_bound <= TOLERANCE
        # A loose check, since the peers' stopping rules prove less than they ask for.
        assert peer.values is None or np.allclose(solution.values, peer.values, atol=1e-3), name
        seconds = best_seconds(lambda mdp=mdp: bm.solve(mdp), repeats_for(peer.seconds))
        ratios.append(peer.seconds / seconds)
        yield name, f"{len(mdp.states):,}", peer.method, peer.seconds, seconds, ratios[-1]
    yield "geometric mean", "", "", "", "", geometric_mean(ratios)


def large_garnet(states: int) -> Pairs:
    """Return a random model with 100 transitions a state, made without temporary copies."""
    rng = np.random.default_rng(0)
    chances = rng.standard_exponential((10 * states, 10))
    chances /= chances.sum(axis=1, keepdims=True)
    targets = rng.integers(states, size=chances.size, dtype=np.int32)
    edges = np.arange(0, chances.size + 1, 10, dtype=np.int32)
    transition = sparse.csr_matrix((chances.ravel(), targets, edges), (10 * states, states))
    state, action = np.divmod(np.arange(10 * states), 10)
    return Pairs(state, action, transition, rng.random(10 * states), 0.99)


def scale():
    bm.solve(garnet(200, 5, 5, 0.95).build())
    before = None
    for states in (10_000, 100_000, 1_000_000):
        model = large_garnet(states)
        mdp = model.build()
        seconds = best_seconds(lambda mdp=mdp: bm.solve(mdp))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        yield f"{states:,}", seconds, seconds / before if before else "", peak
        before = seconds
        del model, mdp


def river():
    orders = {
        "natural": lambda model: model,
        "mirrored": Pairs.mirrored,
        "shuffled": Pairs.shuffled,
    }
    for name, reorder in orders.items():
        before = None
        for states in (10_000, 100_000, 1_000_000):
            mdp = reorder(river_swim(states, 0.9999)).build()
            solution = bm.solve(mdp)
            assert solution.error_bound <= TOLERANCE
            seconds = best_seconds(lambda mdp=mdp: bm.solve(mdp))
            growth = seconds / before if before else ""
            yield name, f"{states:,}", len(solution.history), seconds, growth
            before = seconds


if __name__ == "__main__":
    # The peak memory is the process's, so `scale` goes first.
    for name in sys.argv[1:] or ["scale", "river", *GROUPS]:
        print(f"{name}\n")
        if name == "scale":
            print_table(["States", "Solve, s", "Growth", "Peak memory, GB"], scale())
        elif name == "river":
            print_table(["Numbering", "States", "Iterations", "Solve, s", "Growth"], river())
        else:
            header = ["Model", "States", "Fastest peer", "Peer, s", "bellmark, s", "Ratio"]
            print_table(header, race(GROUPS.get(name) or {name: (SUITE | VARIED | HELD_OUT)[name]}))
