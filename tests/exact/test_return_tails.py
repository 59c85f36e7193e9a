"""Quantiles and CVaR of the return, against distributions that are known or enumerated."""

import math
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bellmark as bm
from bellmark.core.results.returns import Returns


def model(table, **options):
    return bm.from_function(lambda state, _: table[state], ["go"], start="a", **options)


BET = {"a": [(0.1, "a", -10), (0.9, "a", 1)]}


def test_the_bad_end_is_low_for_rewards_and_high_for_costs():
    # Two bets pay -20, -9 or 2, with probabilities 0.01, 0.18 and 0.81.
    gains = bm.evaluate(model(BET), horizon=2)
    assert [gains.quantile(p) for p in (0.01, 0.011, 0.19, 0.2, 1)] == [-20, -9, -9, 2, 2]
    assert gains.cvar(0.05) == pytest.approx((-20 * 0.01 - 9 * 0.04) / 0.05)
    assert gains.cvar(1) == pytest.approx(gains.mean)
    assert repr(pickle.loads(pickle.dumps(gains.quantile(0.01)))) == "-20 (exact)"
    costs = bm.evaluate(model(BET, minimize=True), horizon=2)
    assert (costs.quantile(0.05), costs.quantile(0.9)) == (2, -9)
    assert costs.cvar(0.9) == pytest.approx((2 * 0.81 - 9 * 0.09) / 0.9)


@pytest.mark.parametrize("discount", [1, 0.7])
def test_a_stochastic_policy_agrees_with_a_list_of_every_path(discount):
    rng = np.random.default_rng(1)
    moves, rewards = rng.dirichlet(np.ones(3), (3, 2)), rng.integers(-9, 9, (3, 2, 3)) / 10
    policy, final = rng.dirichlet(np.ones(2), 3), [0.3, 0, -2]
    paths = [(1.0, 0, 0.0)]
    for time in range(4):
        paths = [
            (p * policy[s, a] * moves[s, a, n], n, total + discount**time * rewards[s, a, n])
            for p, s, total in paths
            for a, n in np.ndindex(2, 3)
        ]
    totals, shares = np.array(sorted((it + discount**4 * final[s], p) for p, s, it in paths)).T
    mdp = bm.from_arrays(moves, rewards, start=0, final_reward=final, horizon=4, discount=discount)
    found = bm.evaluate(mdp, policy)
    for p in (0.001, 0.05, 0.6):
        within = np.diff(np.minimum(shares.cumsum(), p), prepend=0)
        assert found.quantile(p) == pytest.approx(totals[within > 0][-1])
        assert found.cvar(p) == pytest.approx(within @ totals / p)
        assert found.cvar(p).exact


def test_a_total_over_unboundedly_many_steps_is_exact():
    tries = model({"a": [(0.9, "a", 1), (0.1, "end", 1)]}, terminal="end", minimize=True)
    found = bm.evaluate(tries, discount=1)
    assert found.quantile(0.05) == stats.geom(0.1).ppf(0.95) == 29
    assert found.cvar(0.9**20) == pytest.approx(20 + 10)  # The wait has no memory.
    assert found.cvar(0.05).exact
    assert bm.evaluate(tries, discount=0.5).quantile(0.85) == pytest.approx(1.5)


def test_episodes_that_never_end():
    table = {"a": [(0.1, "trap", 0), (0.4, "rest", 3), (0.5, "rest", 5)], "rest": [(1, "rest", 0)]}
    found = bm.evaluate(model(table | {"trap": [(1, "trap", -1)]}), discount=1)
    assert [found.quantile(0.1), found.quantile(0.2), found.cvar(0.5)] == [-math.inf, 3, -math.inf]
    with pytest.raises(bm.BellmarkError, match="for ever"):
        bm.evaluate(model({"a": [(0.5, "a", 1), (0.5, "a", -1)]}), discount=1).cvar(0.1)


def test_a_discounted_return_is_simulated():
    # Fair bits at a discount of 1/2 add up to a uniform number from 0 to 2.
    found = bm.evaluate(model({"a": [(0.5, "a", 0), (0.5, "a", 1)]}, minimize=True), discount=0.5)
    for value, true in [(found.quantile(0.1), 1.8), (found.cvar(0.1), 1.9)]:
        assert (value.exact, value.episodes) == (False, 10_000)
        assert true - 0.03 < value.interval[0] < true < value.interval[1] < true + 0.03


@pytest.mark.parametrize("discount", [1, math.exp(-1)])
def test_continuous_time(discount):
    def events(stage, action):
        return [(2.0, stage + 1, 3.0 * stage)]

    mdp = bm.from_rates(events, ["go"], reward_rate=lambda *_: 1.0, start=0, terminal=2)
    time = stats.gamma(2, scale=0.5).ppf(0.1 if discount == 1 else 0.9)
    true = time + 3 if discount == 1 else 1 + 2 * math.exp(-time)
    low, high = bm.evaluate(mdp, discount=discount).quantile(0.1, episodes=20_000).interval
    assert true - 0.03 < low < true < high < true + 0.03


def test_a_simulated_evaluation_of_costs_keeps_its_bad_end(tmp_path):
    once = model({"a": [(0.2, "end", 9), (0.8, "end", 1)]}, terminal="end", minimize=True)
    bm.save(bm.evaluate(once, episodes=500, seed=0), tmp_path / "saved")
    found = bm.load(tmp_path / "saved")
    assert (found.quantile(0.1), found.cvar(0.1), found.cvar(0.1).exact) == (9, 9, False)
    assert found.cvar(1) == pytest.approx(found.mean)


def test_a_saved_evaluation_that_does_not_know_its_bad_end_refuses(tmp_path):
    sample = Path(__file__).parents[1] / "store/samples/format-1/evaluation-simulated"
    bm.save(bm.load(sample), tmp_path / "again")
    found = bm.load(tmp_path / "again")
    for tail in (found.quantile, found.cvar):
        with pytest.raises(bm.BellmarkError, match="rewards or costs"):
            tail(0.1)
    assert replace(found, minimize=True).quantile(1e-6) == found.returns.max()
    bm.save(replace(found, minimize=False), tmp_path / "rewards")
    assert bm.load(tmp_path / "rewards").quantile(1e-6) == found.returns.min()


@pytest.mark.parametrize("cost", [stats.norm(), stats.expon(), stats.lognorm(0.75)])
@pytest.mark.parametrize("episodes", [100, 300, 2000])
def test_intervals_cover(cost, episodes):
    quantile = cost.ppf(0.95)
    cvar = cost.expect(lb=quantile, conditional=True)
    covered = np.zeros(2)
    for sample in cost.rvs((300, episodes), random_state=0):
        returns = Returns.of_sample(sample, -1.0)
        found = [(returns.quantile(0.05), quantile), (returns.cvar(0.05), cvar)]
        covered += [it.interval[0] <= true <= it.interval[1] for it, true in found]
    assert (covered / 300 >= 0.925).all()  # 95%, less two standard errors


def test_what_has_no_tail_is_refused():
    with pytest.raises(bm.BellmarkError, match="horizon=52"):
        bm.evaluate(model(BET), average=True).cvar(0.05)
    with pytest.raises(bm.BellmarkError, match="bad tail"):
        bm.evaluate(model(BET), horizon=1).quantile(95)
