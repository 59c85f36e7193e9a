"""Continuous time: `from_rates` and `solve`, against QuantEcon on the uniformised arrays.

    python -m benchmarks.rates [CASE ...]        # needs: quantecon

The model is two queues in series, whose first server breaks down. A time is the solve call alone,
after a warm-up, best of three. QuantEcon gets policy iteration, since the discount per tick is
close to 1. It has no average.
"""

import sys

import numba
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

import bellmark as bm
from bellmark.models.uniformisation import uniformised
from benchmarks.timing import best_seconds, print_table

DISCOUNT = 0.95
# Each queue's room, the rate of breakdowns, and the scale of the other rates.
CASES = {"small": (20, 0.01, 1.0), "large": (150, 0.01, 1.0), "stiff": (70, 1e-6, 1e3)}


def tandem(room: int, slow: float, fast: float) -> "bm.MDP":
    @numba.njit
    def events(state, helping):
        first, second, works = state
        yield 0.8 * fast, (min(first + 1, room), second, works), -5.0 * (first == room)
        if works and first > 0 and second < room:
            yield (1.0 + helping) * fast, (first - 1, second + 1, works), 0.0
        if second > 0:
            yield (2.0 - 0.9 * helping) * fast, (first, second - 1, works), 1.0
        yield (slow if works else 20 * slow), (first, second, 1 - works), -100.0 * works

    def reward_rate(state, helping):
        return -0.1 * state[0] - 0.2 * state[1] - helping

    return bm.from_rates(events, [0, 1], reward_rate=reward_rate, start=(0, 0, 1))


def measure(name: str) -> tuple[object, ...]:
    mdp = tandem(*CASES[name])
    best, average = bm.solve(mdp, discount=DISCOUNT), bm.solve(mdp, average=True)
    ticks = uniformised(mdp, best.objective)
    rows, count = ticks.rows, len(mdp.states)
    matrix = sparse.csr_matrix(
        (rows.probability, rows.next_state, rows.first_outcome),
        (len(rows.reward), count),
        copy=True,
    )
    state = np.repeat(np.arange(count), np.diff(rows.first_pair))
    action = ticks.pair_action.astype(int)
    peer = DiscreteDP(rows.reward.copy(), matrix, ticks.objective_for().discount, state, action)
    difference = np.abs(peer.solve("policy_iteration").v - best.values).max()
    return (
        name,
        f"{count:,}",
        best_seconds(lambda: peer.solve("policy_iteration")),
        best_seconds(lambda: bm.solve(mdp, discount=DISCOUNT)),
        float(difference),
        best_seconds(lambda: bm.solve(mdp, average=True)),
        max(best.error_bound, average.error_bound),
    )


if __name__ == "__main__":
    header = [
        "Case",
        "States",
        "QuantEcon, s",
        "Discounted, s",
        "Difference",
        "Average, s",
        "Bound",
    ]
    print_table(header, map(measure, sys.argv[1:] or CASES))
