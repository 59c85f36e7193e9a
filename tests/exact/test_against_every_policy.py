"""Small random models against trying every deterministic policy, in exact fractions.

Set BELLMARK_MODELS to try more than the usual number.
"""

import math
import os
from fractions import Fraction

import pytest

import bellmark as bm
from tests.exact.enumeration import BOTH, SWINGS, Chain, chosen_pairs, policies, random_model

SEEDS = range(int(os.environ.get("BELLMARK_MODELS", "120")))
METHODS = ["auto", "policy-iteration", "auto", "value-iteration", "modified-policy-iteration"]


def check(solution, best, earned):
    bound = Fraction(solution.error_bound)
    for value, optimum, own in zip(solution.values, best, earned, strict=True):
        if abs(optimum) == math.inf:
            assert value == optimum == own
        else:
            assert abs(Fraction(value) - optimum) <= bound
            assert optimum - own <= bound


def best_of(valuations):
    return [
        max((value for value in values if value not in (SWINGS, BOTH)), default=-math.inf)
        for values in zip(*valuations, strict=True)
    ]


def check_discounted(mdp, chains, method):
    solution = bm.solve(mdp, discount=0.9, method=method)
    best = best_of(chain.discounted(0.9) for chain in chains)
    check(solution, best, Chain(mdp, chosen_pairs(solution)).discounted(0.9))
    return solution


def check_total(mdp, chains, method):
    totals = [chain.totals() for chain in chains]
    best = best_of(totals)
    seen = [(best[state], total) for values in totals for state, total in enumerate(values)]
    doubts = {(optimum, total) for optimum, total in seen if optimum < math.inf}
    must_refuse = (-math.inf, BOTH) in doubts or any(total == SWINGS for _, total in doubts)
    try:
        solution = bm.solve(mdp, discount=1, method=method)
    except bm.BellmarkError as refusal:
        solution, message = None, str(refusal)
    if solution is None:
        assert must_refuse or any(total == BOTH for _, total in doubts)
        assert "average=True" in message
    else:
        assert not must_refuse
        check(solution, best, Chain(mdp, chosen_pairs(solution)).totals())
    return solution


def check_average(mdp, chains, method):
    solution = bm.solve(mdp, average=True, method=method)
    own = Chain(mdp, chosen_pairs(solution))
    check(solution, best_of(chain.gains() for chain in chains), own.gains())
    if mdp.rows.probability.min() > 1e-3:
        assert solution.biases == pytest.approx([float(bias) for bias in own.biases()], abs=1e-3)
    return solution


@pytest.mark.filterwarnings("ignore::bellmark.ConvergenceWarning")
@pytest.mark.parametrize("rare", [False, True], ids=["plain", "rare-outcomes"])
def test_values_policy_and_bound_agree_with_every_policy_tried(rare):
    for seed in SEEDS:
        mdp = random_model(seed, rare)
        chains = [Chain(mdp, pairs) for pairs in policies(mdp)]
        for checked in (check_discounted, check_total, check_average):
            try:
                solution = checked(mdp, chains, METHODS[seed % len(METHODS)])
                assert solution is None or solution.converged or rare
            except AssertionError as failure:
                failure.add_note(f"seed {seed}, {checked.__name__}")
                raise
