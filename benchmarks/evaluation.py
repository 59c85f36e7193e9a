"""Policy evaluation beside QuantEcon's `evaluate_policy`. Needs the package quantecon.

    python -m benchmarks.evaluation [MODEL ...]

Each side is given a model that is already built and the same array of actions: first an optimal
policy, then one drawn at random. bellmark checks the policy and proves its values to 1e-6;
QuantEcon solves the linear system directly, in its sparse form and, where that fits, its dense one,
and the quicker counts. A peer that is not done in CAP_SECONDS is stopped and counted as taking that
long, which understates the ratio. The models are the suite's unless others are named.
"""

import multiprocessing
import statistics
import sys
import time

import numpy as np
from quantecon.markov import DiscreteDP

import bellmark as bm
from benchmarks.models import SUITE, VARIED, Pairs
from benchmarks.timing import best_seconds, print_table

CAP_SECONDS = 8.0
MOST_DENSE_ENTRIES = 2e7


def peer_forms(model: Pairs) -> list[DiscreteDP]:
    forms = [model.transition]
    if np.prod(model.transition.shape) <= MOST_DENSE_ENTRIES:
        forms.append(model.transition.toarray())
    peers = [DiscreteDP(model.reward, q, model.discount, model.state, model.action) for q in forms]
    for peer in peers:
        peer.RQ_sigma(peer.a_indices[peer.a_indptr[:-1]])  # Compiles its kernel.
    return peers


def time_peer(peers, policy, pipe):
    """Send the values and the best time so far after each run."""
    best = np.inf
    for peer in peers:
        for run in range(1, 21):
            began = time.perf_counter()
            values = peer.evaluate_policy(policy)
            best = min(best, time.perf_counter() - began)
            pipe.send((best, values))
            if run * best > 1:
                break
    pipe.send(None)


def capped_peer(peers, policy):
    """Return the peer's seconds and values, or the cap and None."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=time_peer, args=(peers, policy, theirs))
    process.start()
    result = (CAP_SECONDS, None)
    while ours.poll(CAP_SECONDS) and (sent := ours.recv()):
        result = sent
    process.kill()
    process.join()
    return result


def measure(names, ratios):
    for name in names:
        model = (SUITE | VARIED)[name]()
        mdp, peers = model.build(), peer_forms(model)
        first_pair = np.searchsorted(model.state, np.arange(len(mdp.states) + 1))
        drawn = np.random.default_rng(0).integers(first_pair[:-1], first_pair[1:])
        for kind, pairs in [("optimal", bm.solve(mdp).pairs), ("random", drawn)]:
            policy = model.action[pairs]
            found = bm.evaluate(mdp, policy)
            repeats = 20 if len(policy) < 5000 else 3
            seconds = best_seconds(lambda: bm.evaluate(mdp, policy), repeats)  # noqa: B023
            peer_seconds, values = capped_peer(peers, policy)
            if values is None:  # The Bellman equation stands in for the missing answer.
                later = model.discount * (model.transition[pairs] @ found.values)
                values = model.reward[pairs] + later
            assert np.abs(values - found.values).max() <= 2 * max(found.error_bound, 1e-6)
            ratios.append(peer_seconds / seconds)
            mark = "over " if peer_seconds == CAP_SECONDS else ""
            peer, ratio = f"{mark}{peer_seconds:.3g}", f"{mark}{ratios[-1]:.1f}"
            yield name, kind, seconds, found.error_bound, peer, ratio


def main():
    ratios = []
    header = ["Model", "Policy", "bellmark, s", "Proved to", "QuantEcon, s", "Ratio"]
    print_table(header, measure(sys.argv[1:] or SUITE, ratios))
    print(f"Geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
