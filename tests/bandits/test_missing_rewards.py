"""A bandit with no `wait` that is not sent a reward for every decision."""

import warnings

import numpy as np
import pytest

import bellmark as bm
from bellmark.bandits.live import missing_rewards
from bellmark.core.learning.registry import built_in_algorithms

ALGORITHMS = built_in_algorithms("bandit")
RATES = {"poor": 0.1, "good": 0.4}


def report_clicks(bandits, decisions, amount=lambda _: 1):
    random, played = np.random.default_rng(0), []
    for step in range(decisions):
        decision = bandits[step % len(bandits)].decide([step % 3])
        played.append(decision.arm)
        if random.random() < RATES[decision.arm]:
            assert bandits[0].reward(decision.id, amount(random))
    return played


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_told_only_of_clicks_it_comes_to_prefer_the_better_arm(algorithm):
    bandit = bm.Bandit(RATES, algorithm, seed=0)
    assert report_clicks([bandit], 600)[-200:].count("good") > 160
    assert sum(bandit.choose([1]) == "good" for _ in range(20)) > 15
    assert bandit.to_frame([1])["mean"][1] == pytest.approx(0.4, abs=0.1)


def test_every_process_of_a_store_imputes_missing_rewards_and_so_does_a_restart(tmp_path):
    def opened():
        return bm.Bandit(RATES, "thompson", seed=0, store=tmp_path / "bandit.db")

    assert report_clicks([opened(), opened()], 300)[-100:].count("good") > 80
    restarted = opened()
    assert restarted.probabilities()["good"] > 0.9
    restarted.retire("good")
    restarted.add("new")
    assert list(restarted.probabilities()) == ["poor", "new"]


def test_others_can_use_the_store_while_a_policy_is_made_from_its_log(tmp_path, monkeypatch):
    bandit, other = (bm.Bandit(RATES, "thompson", 0, store=tmp_path / "bandit.db") for _ in "ab")
    report_clicks([bandit], 300)
    learn, seen = missing_rewards.learn_logged, []

    def learn_while_another_reads(*arguments):
        seen.append(other.arms)  # This takes the store's write lock.
        learn(*arguments)

    monkeypatch.setattr(missing_rewards, "learn_logged", learn_while_another_reads)
    means = bandit.policy().q()
    assert len(seen) == 270
    first = bandit.log().head(270).fill_null(0)
    assert means == pytest.approx({arm: first.filter(arm=arm)["reward"].mean() for arm in RATES})


def test_missing_rewards_that_are_reported_in_the_end_count_exactly_once():
    bandit = bm.Bandit(RATES, "thompson", seed=0)
    report_clicks([bandit], 300)
    for id, reward in bandit.log().select("id", "reward").rows():
        assert bandit.reward(id, 0) == (reward is None)
    log, told = bandit.log(), bm.Bandit(RATES, "thompson")
    told.update_many(log["arm"], log["reward"])
    assert bandit.probabilities() == told.probabilities()


def test_told_only_of_sales_it_says_what_is_missing():
    with pytest.warns(UserWarning, match="oldest decisions have no reward.*wait="):
        report_clicks([bm.Bandit(RATES, "gaussian-thompson", 0)], 130, lambda r: 5 + r.random())


def test_choices_that_are_in_no_log_cannot_be_counted_and_it_says_so():
    bandit = bm.Bandit(RATES, "thompson", seed=0)

    def play():
        for step in range(64):
            arm = bandit.choose()
            if step % 3 == 0:
                bandit.update(arm, 1)

    with pytest.warns(UserWarning, match="cannot tell its arms apart"):
        play()


@pytest.mark.parametrize("batch", [1, 50, 300])
def test_amounts_that_come_in_batches_are_learnt_as_they_are_with_no_warning(batch):
    bandit, random = bm.Bandit(RATES, "gaussian-thompson", seed=0), np.random.default_rng(0)
    with warnings.catch_warnings(action="error"):
        for _ in range(600 // batch):
            for decision in [bandit.decide() for _ in range(batch)]:
                bandit.reward(decision.id, 100 + RATES[decision.arm] + 0.1 * random.normal())
    assert bandit.to_frame()["mean"][1] == pytest.approx(100.4, abs=0.02)


def test_clicks_that_arrive_after_a_failure_was_imputed_are_counted():
    """Each click takes 100 decisions, which at first is longer than the newest tenth of the log."""
    bandit, random = bm.Bandit(RATES, "thompson", seed=0), np.random.default_rng(0)
    due = {}
    for step in range(2048):
        decision = bandit.decide()
        if random.random() < RATES[decision.arm]:
            due[step + 100] = decision.id
        if step in due:
            bandit.reward(due[step], 1)
    old, informed = bandit.log().head(int(0.9 * 2048)), bm.Bandit(RATES, "thompson")
    informed.update_many(old["arm"], old["reward"].fill_null(0))
    assert bandit.to_frame().equals(informed.to_frame())
