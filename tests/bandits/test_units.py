"""The defaults work whatever the units of rewards and contexts."""

import numpy as np
import pytest

import bellmark as bm
from bellmark.core.learning.registry import built_in_algorithms

ALGORITHMS = [it for it in built_in_algorithms("bandit") if it.has_rule]
RATES = np.array([0.2, 0.7, 0.4])
RARE = bm.bernoulli_arms([0.02] * 9 + [0.03])


def regret(problem, algorithm, steps):
    result = bm.compare(problem, [algorithm], seeds=10, steps=steps, checkpoints=1)
    return result.to_frame()["regret"].item()


def accepted(algorithms, units):
    """`thompson` refuses rewards outside 0 to 1."""
    return [
        (algorithm, *unit)
        for algorithm in algorithms
        for unit in units
        if algorithm is not bm.Thompson or 0 <= unit[1] < sum(unit) <= 1
    ]


@pytest.mark.parametrize(
    ("algorithm", "factor", "shift"),
    accepted(ALGORITHMS, [(1e-3, 0), (1e4, 0), (1e-3, 0.5), (1, 1e6), (50, -1000)]),
)
def test_a_live_bandit_finds_the_best_arm_in_any_units(algorithm, factor, shift):
    random, played = np.random.default_rng(0), []
    for seed in range(5):
        bandit = bm.Bandit(3, algorithm, seed)
        for context, draw in random.random((500, 2)):
            played.append(arm := bandit.choose(context))
            bandit.update(arm, shift + factor * (draw < RATES[arm]), context)
    assert 0.7 - RATES[played].mean() < 0.09  # Playing at random loses 0.27.


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rare_payoffs_are_learnt(algorithm):
    # Playing at random loses 0.009. An algorithm that forgets must keep trying every arm.
    assert regret(RARE, algorithm, 100_000) < (0.006 if algorithm is bm.DiscountedUCB else 0.004)


@pytest.mark.parametrize("factor", [1e-3, 1e4])
@pytest.mark.parametrize("noise", [0, 0.3])
def test_discounted_ucb_notices_an_idle_arm_that_has_improved(factor, noise):
    bandit, random = bm.Bandit(2, "discounted-ucb", seed=0), np.random.default_rng(0)
    for means in [0.5, 0.1], [0.5, 0.9]:
        played = []
        for draw in random.normal(0, noise, 3000):
            played.append(arm := bandit.choose())
            bandit.update(arm, factor * (means[arm] + draw))
        assert played[-1000:].count(np.argmax(means)) > 900


def test_the_default_algorithm_suits_small_amounts():
    assert bm.learn(bm.bernoulli_arms(RATES), steps=1).algorithm == bm.Thompson()
    amounts = bm.gaussian_arms(0.5 + 1e-3 * RATES, noise=1e-3)
    assert bm.learn(amounts, steps=1).algorithm == bm.GaussianThompson()


@pytest.mark.parametrize("algorithm", ["linucb", "linear-thompson"])
def test_linear_bandits_lose_the_same_in_any_units(algorithm):
    random = np.random.default_rng(0)
    visitors = np.c_[random.normal(size=(200, 2)), np.eye(3)[random.integers(3, size=200)]]
    means = random.normal(size=(4, 5)) @ visitors.T

    def lost(contexts, factor=1, shift=0):
        problem = bm.gaussian_arms(shift + factor * means, noise=factor / 2, contexts=contexts)
        return regret(problem, algorithm, 2000) / factor

    plain = lost(visitors)
    assert plain < 0.1 * (means.max(axis=0) - means).mean()
    odd = np.c_[visitors * [1e-6, 1e6, 1e3, -1, 1e-3] + [0, 0, 1.7e9, 5, 1], np.full(200, 9.81)]
    for found in lost(odd), lost(visitors, 1e-3, -7), lost(odd, 1e4, 1e7):
        assert found == pytest.approx(plain, rel=0.15)


def test_the_automatic_penalty_is_a_ridge_on_each_features_spread():
    # Each feature's second value is its furthest from the first, so the spreads are 8 and 3000.
    random = np.random.default_rng(0)
    contexts = np.r_[[[1, 0], [9, 3000]], random.random((20, 2)) * [5, 1000]]
    rewards, bandit = random.normal(size=22), bm.Bandit(1, bm.LinUCB(scale=2))
    bandit.update_many([0] * 22, rewards, contexts)
    design, point = np.c_[contexts, np.ones(22)], np.array([3, -500, 1])
    solved = np.linalg.solve(design.T @ design + np.diag([4**2, 1500**2, 0]), point)
    found = bandit.to_frame(point[:2]).select("score", "margin").row(0)
    assert found == pytest.approx((solved @ design.T @ rewards, 2 * np.sqrt(solved @ point)))
