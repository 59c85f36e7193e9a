import numpy as np
import pytest

import bellmark as bm
from bellmark.bandits import simulation
from bellmark.core.learning.registry import built_in_algorithms
from bellmark.training.trainers import bandit as bandit_runs

ALGORITHMS = [it for it in built_in_algorithms("bandit") if it.has_rule]
BANNERS = bm.bernoulli_arms({"red": 0.2, "green": 0.7, "blue": 0.4})
USERS = np.random.default_rng(0).uniform(-1, 1, (200, 2))
OFFERS = bm.gaussian_arms(
    {"a": lambda user: user[0], "b": lambda user: -user[0], "c": 0.3 + USERS[:, 1]},
    noise=0.5,
    contexts=USERS,
)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_loses_little_on_bernoulli_arms(algorithm):
    final = bm.compare(BANNERS, [algorithm], seeds=50, steps=3000, checkpoints=3).to_frame()
    assert final["regret"].item() < 0.1  # Playing at random loses 0.27.
    assert final["mean_reward"].item() == pytest.approx(0.7 - final["regret"].item(), abs=0.01)


def test_regret_is_exact():
    # UCB1 begins with each arm once, whatever they pay.
    curve = bm.learn(BANNERS, "ucb1", steps=3, seed=0).curve
    assert sorted(curve["regret"]) == pytest.approx([0, 0.3, 0.5])
    assert curve["total_regret"][-1] == pytest.approx(0.8)


def test_a_run_knows_the_best_arm_and_its_mean():
    run = bm.learn(
        bm.gaussian_arms([-500, -300, -900], noise=200), "gaussian-thompson", steps=5000, seed=0
    )
    assert run.policy() == 1
    assert run.q()[1] == run.value() == pytest.approx(-300, abs=10)


@pytest.mark.parametrize("name", ["linucb", "linear-thompson"])
def test_contexts_help_the_algorithms_that_use_them(name):
    run, blind = (
        bm.learn(OFFERS, one, steps=5000, seed=0, checkpoints=5) for one in (name, "ucb1")
    )
    assert run.curve["regret"][-1] < 0.02 < 0.3 < blind.curve["regret"][-1]
    assert run.policy.batch([[1, 0], [-1, 0], [0, 1]]) == ["a", "b", "c"]
    assert run.q([0, 0.5])["c"] == pytest.approx(0.8, abs=0.1)
    with pytest.raises(bm.BellmarkError, match="length 1"):
        run.policy([1])


def test_a_seed_fixes_a_run_however_the_work_is_divided(monkeypatch):
    def rewards():
        result = bm.compare(OFFERS, ["linear-thompson"], seeds=5, steps=100, checkpoints=7)
        return result.results["linear-thompson"]["mean_reward"].tolist()

    usual = rewards()
    monkeypatch.setenv("BELLMARK_THREADS", "3")
    monkeypatch.setattr(simulation, "_WORK_AT_ONCE", 500)
    monkeypatch.setattr(bandit_runs, "_NUMBERS_AT_ONCE", 100)
    alone = bm.learn(OFFERS, "linear-thompson", steps=100, seed=3, checkpoints=7)
    assert rewards() == usual
    assert alone.curve["mean_reward"].to_list() == usual[3] != usual[4]


def test_a_run_that_is_continued_is_the_unbroken_run():
    whole = bm.learn(BANNERS, "thompson", steps=200, seed=0, checkpoints=4)
    half = bm.learn(BANNERS, "thompson", steps=100, seed=0, checkpoints=2)
    for _ in range(2):
        again = bm.learn(BANNERS, half, steps=100, checkpoints=2)
        assert again.curve.to_numpy() == pytest.approx(whole.curve.to_numpy())
    with pytest.raises(bm.BellmarkError, match="same arms"):
        bm.learn("casino-a", half, steps=100)


def casino_study(name):
    tried = {
        epsilon: bm.EpsilonGreedyBandit(exploration_rate=epsilon) for epsilon in (0, 0.1, 0.3, 0.6)
    }
    results = bm.compare(name, tried, seeds=1000, steps=250, checkpoints=250).results
    return {epsilon: results[str(epsilon)]["mean_reward"].mean(axis=0) for epsilon in tried}


def test_in_casino_a_more_exploring_leads_early_and_less_leads_later():
    reward = casino_study("casino-a")
    assert max(reward, key=lambda epsilon: reward[epsilon][:50].mean()) == 0.3
    assert max(reward, key=lambda epsilon: reward[epsilon][200:].mean()) == 0.1


def test_in_casino_b_rare_wins_take_more_exploring_to_find():
    reward = casino_study("casino-b")
    assert max(reward, key=lambda epsilon: reward[epsilon].mean()) == 0.3
    casino = bm.problem("casino-b")
    assert bm.learn(casino, "gaussian-thompson", steps=20_000, seed=0).policy() == 2
    assert casino.best_mean == pytest.approx(0.3 * 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.bernoulli_arms({"a": 1.5}), "chance of arm 'a' is 1.5"),
        (lambda: bm.bernoulli_arms({}), "no arms"),
        (lambda: bm.bernoulli_arms([0.1, 0.2], payouts=[1]), "one payout, or one for each"),
        (lambda: bm.gaussian_arms([0, np.nan]), "mean of arm 1 is nan"),
        (lambda: bm.gaussian_arms([0], noise=-1), "noise of arm 0 is -1"),
        (lambda: bm.gaussian_arms({"a": [1, 2]}), "mean of arm 'a' must be a number"),
        (lambda: bm.gaussian_arms({"a": lambda user: user[0]}), "give `contexts`"),
        (lambda: bm.gaussian_arms([0], contexts=[1, 2]), "must be a table"),
        (lambda: bm.learn("casino-b", "thompson", steps=9), "from 0 to 1, but arm 0"),
        (lambda: bm.learn(BANNERS, "sarsa", steps=9), "no algorithm 'sarsa'"),
        (lambda: bm.learn(BANNERS, "ucb1", steps=9, discount=0.9), "takes no discount"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(bm.BellmarkError, match=message):
        call()


def test_a_policy_is_evaluated_exactly():
    # Machine 2 pays 0.3 * 5, the best there is, and machine 7 pays 0.9 * 0.6.
    assert bm.evaluate("casino-b", 7).regret == pytest.approx(1.5 - 0.54)
    assert bm.evaluate("casino-b", {2: 0.5, 7: 0.5}).mean == pytest.approx((1.5 + 0.54) / 2)
    assert bm.evaluate("casino-a", bm.learn("casino-a", steps=500, seed=0)).regret == 0
    with pytest.raises(bm.BellmarkError, match="9"):
        bm.evaluate("casino-a", 9)


def test_a_policy_is_evaluated_over_the_contexts_as_often_as_they_occur():
    arms = bm.gaussian_arms({"own": lambda x: x[0], "fixed": 1}, contexts=[[0], [0], [4]])
    result = bm.evaluate(arms, "own")
    assert (result.mean, result.regret) == pytest.approx((4 / 3, 2 / 3))
    assert bm.evaluate(arms, lambda x: "own" if x[0] else "fixed").regret == 0
    assert bm.evaluate(arms, bm.learn(arms, steps=500, seed=0).policy).regret == 0
