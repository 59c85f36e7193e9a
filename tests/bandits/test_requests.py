"""Named features, the arms on offer, and rankings, in a live bandit."""

import itertools
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bellmark as bm
from bellmark.bandits.components.ranking import Ranking
from bellmark.bandits.features.arm_index import ArmIndex
from bellmark.bandits.features.table import SparseTable
from bellmark.bandits.live.logged_requests import read_offer
from bellmark.core.learning.registry import built_in_algorithms

WITH_FEATURES = ["logistic", "linucb", "linear-thompson"]
GENRES = {"young": "pop", "old": "jazz"}


def play(bandits, steps, unit=1.0, origin=0.0, pay=1.0):
    """Every item is new. Each group likes one genre, and only the rich like a high price."""
    random, played = np.random.default_rng(0), []
    for step in range(steps):
        group, wealth = ["young", "old"][step % 2], random.uniform(-1, 1)
        prices, genres = random.uniform(-1, 1, 6), random.choice(["pop", "jazz"], 6)
        rates = expit(3 * (genres == GENRES[group]) + 3 * wealth * prices - 2)
        offer = {
            (step, at): {"genre": genres[at], "price": origin + unit * prices[at]}
            for at in range(6)
        }
        context = {"group": group, "wealth": origin + wealth / unit}
        id, (_, at), _ = bandits[step % len(bandits)].decide(context, offer)
        bandits[step // 2 % len(bandits)].reward(id, pay * (random.random() < rates[at]))
        played.append(rates.max() - rates[at])
    return np.array(played)


@pytest.mark.parametrize("algorithm", WITH_FEATURES)
def test_a_new_arm_is_judged_by_how_its_features_suit_the_context(algorithm):
    bandit = bm.Bandit(None, algorithm, seed=0)
    assert play([bandit], 600)[-200:].mean() < 0.04  # Playing at random loses 0.34.
    offer = {"cheap": {"genre": "pop", "price": -1}, "dear": {"genre": "pop", "price": 1}}
    assert bandit.probabilities({"group": "young", "wealth": 1}, offer)["dear"] > 0.9
    assert bandit.probabilities({"group": "young", "wealth": -1}, offer)["cheap"] > 0.9


@pytest.mark.parametrize(("algorithm", "pay"), [("logistic", 1), ("linear-thompson", 1e6)])
def test_the_choices_are_the_same_in_any_units(algorithm, pay):
    plain = play([bm.Bandit(None, algorithm, seed=0)], 150)
    odd = play([bm.Bandit(None, algorithm, seed=0)], 150, unit=1e4, origin=300, pay=pay)
    assert odd.tolist() == plain.tolist()


def test_a_tag_that_is_true_or_absent_is_learnt():
    bandit, contexts = bm.Bandit(None, "logistic"), [{"member": True}, {}] * 2
    bandit.update_many([*"aabb"] * 40, [1, 0, 0, 1] * 40, contexts * 40)
    assert [bandit.policy()(context) for context in contexts[:2]] == ["a", "b"]


@pytest.mark.parametrize("bad", [np.nan, 10**400, "old", [1]], ids=["nan", "huge", "text", "list"])
def test_a_context_of_numbers_is_checked_every_time(bad):
    bandit = bm.Bandit(None, "logistic")
    for age in 30, 40, 50:
        bandit.decide({"age": age}, ["a"])
    with pytest.raises(bm.BellmarkError, match="'age' of the context"):
        bandit.decide({"age": bad}, ["a"])


def test_a_policy_needs_the_features_that_its_bandit_learnt_from():
    bandit, offer = bm.Bandit(None, "logistic"), {"a": {"kind": "poor"}, "b": {"kind": "good"}}
    bandit.update_many("xy", [0, 1], features=offer.values())
    assert bandit.policy(offer)() == bandit.policy()(None, offer) == "b"
    with pytest.raises(bm.BellmarkError, match="those on offer"):
        bandit.policy()()
    assert bandit.to_frame().rows() == [("x", 1, 0), ("y", 1, 1)]


def test_one_reward_moves_the_linear_model_as_bayes_rule_does():
    # After a first reward of 10, the intercept has variance 4 * 2 / 6 and each arm's prior is 1.
    bandit = bm.Bandit(None, bm.LinUCB(scale=1, penalty=1))
    bandit.update_many(["a", "b"], [10, 20])
    shared, total = 4 / 3, 4 / 3 + 1 + 1
    found = bandit.to_frame(arms=["b", "new"])
    assert found["score"].to_list() == pytest.approx(
        [10 + 10 * (shared + 1) / total, 10 + 10 * shared / total]
    )
    assert found["margin"].to_list() == pytest.approx([(1 - 1 / total) ** 0.5, 1])


def test_the_logistic_model_learns_rare_rates_and_discounts_low_positions():
    random, bandit = np.random.default_rng(0), bm.Bandit(None, "logistic")
    arms = random.integers(2, size=20_000)
    positions = 1 + (random.random(len(arms)) < np.where(arms, 0.9, 0.1))
    clicks = random.random(len(arms)) < expit(-3 + 0.5 * arms - 1.5 * (positions - 1))
    bandit.update_many(arms, clicks, positions=positions)
    found = bandit.to_frame(arms=[0, 1])
    assert found["mean"][0] > found["mean"][1]
    assert found["score"].to_list() == pytest.approx(expit([-3, -2.5]), rel=0.2)


@pytest.mark.parametrize("algorithm", built_in_algorithms("bandit"))
def test_every_algorithm_finds_the_best_of_the_arms_on_offer(algorithm):
    rates = {"a": 0.1, "b": 0.2, "c": 0.7, "d": 0.9}
    bandit, random, played = bm.Bandit(None, algorithm, seed=0), np.random.default_rng(0), []
    for step in range(400):
        offer = ["abc", "dab"][step % 2]
        id, arm, _ = bandit.decide({"device": "phone"}, list(offer))
        bandit.reward(id, random.random() < rates[arm])
        assert arm in offer
        played.append(arm)
    assert sum(arm in "cd" for arm in played[-200:]) > 150
    assert bandit.to_frame()["pulls"].sum() == 400


def test_fixed_arms_take_named_features_and_a_shorter_offer():
    bandit = bm.Bandit(["a", "b", "c"], "linucb", seed=0)
    for device in ["phone", "desk"] * 40:
        arm = bandit.choose({"device": device})
        bandit.update(arm, arm == {"phone": "a", "desk": "b"}[device], {"device": device})
    assert [bandit.choose({"device": it}) for it in ("phone", "desk")] == ["a", "b"]
    bandit.retire("b")
    assert bandit.probabilities({"device": "desk"}, ["b", "c"]) == {"c": 1}
    with pytest.raises(bm.BellmarkError, match="no arm 'z'"):
        bandit.decide({}, ["a", "z"])


@pytest.mark.parametrize("seed", range(5))
def test_a_rankings_probabilities_are_those_of_all_its_draws(seed, monkeypatch):
    weights = np.random.default_rng(seed).random(5) ** 3
    ranking = Ranking(lambda some: weights[some] / weights[some].sum(), 5, 3 + seed % 3)
    expected = np.zeros_like(ranking.probabilities())
    for places in itertools.product(*(range(5 - shown) for shown in range(len(expected)))):
        forced, probabilities = iter(places), []

        def draw(distribution, _, forced=forced, probabilities=probabilities):
            probabilities.append(distribution[place := next(forced)])
            return place

        monkeypatch.setattr("bellmark.bandits.components.ranking.draw_once", draw)
        drawn = ranking.draw(None)
        expected[range(len(drawn)), drawn] += np.prod(probabilities)
    assert ranking.probabilities() == pytest.approx(expected, abs=1e-14)
    assert expected[0] == pytest.approx(weights / weights.sum())


def test_each_position_logs_how_often_its_arm_is_there():
    bandit = bm.Bandit(None, "epsilon-greedy:exploration_rate=0.4", seed=0)
    bandit.update_many("abcd", [4, 3, 2, 1])
    stated, seen = bandit.probabilities(arms=list("dcba"), count=2), Counter()
    for _ in range(1500):
        top = bandit.decide(arms=list("dcba"), count=2)
        assert top[0].arm != top[1].arm
        for position, (_, arm, probability) in enumerate(top):
            assert probability == stated[position][arm]
            seen[position, arm] += 1 / 1500
    assert seen == pytest.approx({key: stated[key[0]][key[1]] for key in seen}, abs=0.03)
    # b is second if a was first and then b leads, or if c or d was first and b is drawn behind a.
    assert stated[1]["b"] == pytest.approx(0.7 * (0.6 + 0.4 / 3) + 0.2 * 0.4 / 3)
    assert bandit.log()["position"][:4].to_list() == [1, 2, 1, 2]


def test_the_log_keeps_a_request_as_it_was_made():
    bandit, context, offer = bm.Bandit(None, "logistic"), {"age": 30}, {"a": {"price": 1}}
    first = bandit.decide(context, offer)
    context["age"], offer["a"]["price"] = np.int64(40), np.float32(2)
    second = bandit.decide(context, offer)
    assert [bandit.reward(first.id, 1), bandit.reward(first.id, 0)] == [True, False]
    assert bandit.log().select("context.age", "offer", "reward").rows() == [
        (30, '{"arms":["a"],"features":[{"price":1}]}', 1),
        (40, '{"arms":["a"],"features":[{"price":2.0}]}', None),
    ]
    assert [bandit.reward(first.id, 0), bandit.reward(second.id, 0)] == [False, True]


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return [*connection.iterdump(), *connection.execute("PRAGMA user_version")]


BOTH = {"a": {}, "b": {}}


def decide(context=None, arms=BOTH, **options):
    return lambda bandit: bandit.decide(context, arms, **options)


BAD_CALLS = {
    "no arms": decide({"fresh": 1}, []),
    "those on offer": decide({}, None),
    "arms is a DataFrame": decide({}, pd.DataFrame({"price": [1, 2]})),
    "'a' is listed twice": decide({}, ["a", "a"]),
    "Give a list": decide({}, "ab"),
    "cannot be stored": decide({"fresh": 1}, {object(): {}}),
    "'age' of the context is 'old', but earlier it was a number": decide({"new": 1, "age": "old"}),
    "'genre' of arm 'b' is 3, but earlier it was a category": decide({}, {"b": {"genre": 3}}),
    "'size' of arm 'b' is 'L', but": decide({}, {"a": {"size": 1}, "b": {"size": "L"}}),
    "'age' of the context is nan": decide({"age": float("nan")}),
    "'price' of arm 'a' is .*inf": decide({}, {"a": {"price": np.float32("inf")}}),
    "'age' of the context is 1000": decide({"age": 10**400}),
    "'tags' of the context is .*a number, text": decide({"tags": ["x"]}),
    "Name each feature with text": decide({1: 2}),
    "is None. Name each": decide({(1, 2): None}),
    "learns from arms' features": decide({"fresh": 1}, ["a", "b"]),
    "features of arm 'a' are 3": decide({}, {"a": 3}),
    "contexts are dicts": decide([1, 2]),
    "count is 3": decide({"fresh": 1}, count=3),
    "count is 0": decide({}, count=0),
    "features=": lambda bandit: bandit.update("a", 1, {"age": 1}),
    "Position 1 .*'x' of the context": lambda bandit: bandit.update_many(
        "yz", [1, 1], [{"x": 1}, {"x": "one"}], [{}, {}]
    ),
}


def test_bad_input_is_named_and_leaves_the_store_as_it_was(tmp_path):
    bandit = bm.Bandit(None, "logistic", store=(path := tmp_path / "bandit.db"))
    bandit.reward(bandit.decide({"age": 30}, {"a": {"genre": "pop", "price": 1}}).id, 1)
    before, learnt = dump(path), bandit.snapshot()[0].metadata
    for message, call in BAD_CALLS.items():
        with pytest.raises(bm.BellmarkError, match=message):
            call(bandit)
        assert (dump(path), bandit.snapshot()[0].metadata) == (before, learnt)


@pytest.mark.parametrize("algorithm", ["logistic", "thompson"])
def test_openings_of_a_store_learn_what_one_bandit_does(algorithm, tmp_path, monkeypatch):
    monkeypatch.setattr("bellmark.bandits.live.feature_sync._SLACK", 0)
    path, alone = tmp_path / "bandit.db", bm.Bandit(None, algorithm)
    idle, *shared = [bm.Bandit(None, algorithm, seed=0, store=path) for _ in range(3)]
    play(shared, 120)
    for arm, row in zip(shared[0].arms, shared[0].log().iter_rows(named=True), strict=True):
        context = {name: row[f"context.{name}"] for name in ("group", "wealth")}
        alone.update(arm, row["reward"], context, read_offer(row["offer"])[arm])
    request = {"group": "old", "wealth": 0.5}, {alone.arms[5]: {"genre": "jazz"}, "x": {"price": 1}}
    bm.save(idle, tmp_path / "saved")
    for bandit in (
        *shared,
        idle,
        bm.Bandit(None, algorithm, store=path),
        bm.load(tmp_path / "saved"),
    ):
        assert bandit.to_frame(*request).equals(alone.to_frame(*request))
        assert bandit.log().equals(idle.log())
    with pytest.raises(bm.BellmarkError, match="no fixed arms"):
        bm.Bandit(["a"], algorithm, store=path)


def test_a_stores_journal_and_work_do_not_grow_with_the_rewards_or_the_arms(tmp_path):
    bandit = bm.Bandit(None, "logistic", seed=0, store=(path := tmp_path / "bandit.db"))
    context = {f"x{at}": str(at) for at in range(200)}

    def instructions():
        steps, connection = [], bandit._database._connection
        connection.set_progress_handler(lambda: steps.append(1), 1)
        bandit.reward(bandit.decide({}, range(100)).id, 1)
        connection.set_progress_handler(None, 1)
        return len(steps)

    for _ in range(60):
        bandit.update(0, 1, context)
    with closing(sqlite3.connect(path)) as connection:
        (size,) = connection.execute("SELECT sum(length(records)) / 40 FROM weights").fetchone()
    assert size < 12_000  # The rewards wrote 24,000 records.
    early = instructions()
    bandit.update_many(range(3000), [0] * 3000)
    assert instructions() < 1.2 * early


def test_a_store_keeps_format_1_until_it_is_given_features(tmp_path):
    first, second = (bm.Bandit(["a", "c"], "linucb", store=tmp_path / "b.db") for _ in range(2))
    assert dump(tmp_path / "b.db")[-1] == (1,)
    assert second.reward(first.decide({"device": "phone"}, ["c"]).id, 5)
    assert dump(tmp_path / "b.db")[-1] == (2,)
    assert first.to_frame({"device": "phone"})["score"].to_list() == [5, 5]


def test_told_only_of_clicks_it_still_learns_from_features():
    bandit, random, played = bm.Bandit(None, "logistic", seed=0), np.random.default_rng(0), []
    for step in range(400):
        id, arm, _ = bandit.decide(
            None, {2 * step: {"kind": "poor"}, 2 * step + 1: {"kind": "good"}}
        )
        played.append(arm % 2)
        if random.random() < (0.1, 0.5)[arm % 2]:
            bandit.reward(id, 1)
    assert np.mean(played[-150:]) > 0.9
    rates = bandit.policy({"new": {"kind": "poor"}, "other": {"kind": "good"}}).q()
    assert rates["new"] < 0.3 < rates["other"] < 0.7


def test_the_index_of_a_large_catalogue_finds_what_a_list_does():
    index, known = ArmIndex(), []
    for new in range(12_000), ["a", (1, "b"), -1], [-2]:  # -1 and -2 have the same hash.
        known += new
        offer = [*known[-3:], 0, 5.0, "new", 12_000]
        found = index.find(offer, known, {arm: at for at, arm in enumerate(known)})
        assert found.tolist() == [known.index(arm) if arm in known else -1 for arm in offer]


def test_the_sparse_table_holds_what_a_dict_does():
    random, table, expected = np.random.default_rng(0), SparseTable(), {}
    for _ in range(20):
        keys, rows = (
            random.integers(1, 40, 50) << 31 | random.integers(1, 9),
            random.random((50, 4)),
        )
        table.put(keys, rows)
        expected |= zip(keys.tolist(), rows.tolist(), strict=True)
    assert table.size == len(expected)
    assert table.get(np.array([*expected, 5])).tolist() == [*expected.values(), [0] * 4]
