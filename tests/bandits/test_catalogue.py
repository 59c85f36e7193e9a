"""Arms with features and changing offers, in simulation and in logs."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bellmark as bm

VISITORS = [{"likes": "pop", "age": 20}, {"likes": "jazz", "age": 60}]
ITEMS = {at: {"genre": ["pop", "jazz"][at % 2], "price": at % 3} for at in range(12)}
OFFERS = [range(first, first + 4) for first in range(9)]


def rate(visitor, item):
    return 0.7 if visitor["likes"] == item["genre"] else 0.1


def shop(**options):
    return bm.bernoulli_arms(
        rate, contexts=VISITORS, features=ITEMS, offers=OFFERS, period=50, **options
    )


def test_simulation_learns_a_changing_catalogue_and_evaluation_is_exact():
    problem = shop()
    run = bm.learn(problem, steps=450, seed=0, checkpoints=3)
    assert run.algorithm == bm.LogisticBandit()
    assert run.curve["regret"][-1] < 0.03
    assert problem.best_mean == bm.evaluate(problem, run).mean == pytest.approx(0.7)
    assert run.policy(VISITORS[1], {"new": {"genre": "jazz"}, "other": {"genre": "pop"}}) == "new"
    # The first arm on offer has the visitor's genre half of the time.
    assert bm.evaluate(problem, lambda _, arms: min(arms)).mean == pytest.approx(0.4)


def test_regret_in_a_ranking_is_against_the_best_arms_on_offer():
    problem = bm.gaussian_arms([1, 2, 4, 8], noise=0, offers=[[0, 1, 2]], count=2)
    curve = bm.compare(
        problem, ["epsilon-greedy:exploration_rate=1"], seeds=2, steps=300
    ).to_frame()
    assert problem.best_mean == 3
    assert curve["regret"].item() == pytest.approx(3 - curve["mean_reward"].item())


@pytest.mark.parametrize("algorithm", ["logistic", "thompson"])
def test_a_run_on_a_catalogue_is_saved_and_resumes_exactly(algorithm, tmp_path):
    whole = bm.learn(shop(count=2), algorithm, steps=120, seed=1, checkpoints=2)
    bm.learn(shop(count=2), algorithm, steps=60, seed=1, checkpoints=1, out=tmp_path)
    resumed = bm.resume(tmp_path, steps=120)
    assert resumed.curve["total_regret"][-1] == pytest.approx(whole.curve["total_regret"][-1])
    assert bm.load(tmp_path).q(VISITORS[0]) == pytest.approx(whole.q(VISITORS[0]), nan_ok=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offers": [[0], []]}, "Offer 1 has 0 arms"),
        ({"offers": [[0, 7]]}, "7"),
        ({"contexts": [{"x": 1}, {"x": "a"}]}, "Row 1 .*'x'"),
        ({"features": {0: {}, 1: {"x": np.inf}}}, "'x' of arm 1"),
        ({"features": {0: {}}}, "each of the arms"),
    ],
)
def test_a_bad_catalogue_is_refused(options, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.bernoulli_arms([0.1, 0.2], **options)


@pytest.fixture(scope="module")
def logs():
    """Two logs of random rankings, in which the second position gets half the clicks."""
    bandit = bm.Bandit(None, "epsilon-greedy:exploration_rate=1", seed=0)
    random = np.random.default_rng(0)
    for step in range(900):
        visitor, offer = VISITORS[step % 2], {at: ITEMS[at] for at in OFFERS[step % 9]}
        for position, (id, arm, _) in enumerate(bandit.decide(visitor, offer, count=2), 1):
            bandit.reward(id, random.random() < rate(visitor, ITEMS[arm]) / position)
    return bandit.log()[:600], bandit.log()[600:]


def ideal(context, arms):
    return sorted(arms, key=lambda arm: -rate(context, arms[arm]))


def test_a_policy_is_fitted_and_evaluated_on_each_rows_offer_and_position(logs):
    policy = bm.fit_logs(logs[0])
    assert np.mean(
        np.reshape([*policy.q(VISITORS[0], ITEMS).values()], (6, 2)), axis=0
    ) == pytest.approx([0.7, 0.1], abs=0.1)
    for target in policy, ideal:
        result = bm.evaluate_logs(logs[1], target)
        assert result.supported
        assert result.interval[0] < (0.7 + 0.35) / 2 < result.interval[1] < result.interval[0] + 0.2


def test_a_bandit_that_has_not_learnt_has_a_weight_of_1_on_its_own_log():
    bandit = bm.Bandit(None, "logistic:scale=20", seed=0)
    bandit.update_many([0, 1, 2], [1, 0, 0], VISITORS[:1] * 3, [ITEMS[at] for at in range(3)])
    for step in range(30):
        bandit.decide(VISITORS[step % 2], {at: ITEMS[at] for at in OFFERS[step % 9]}, count=3)
    log = bandit.log().with_columns(reward=pl.col("position") == 1)
    result = bm.evaluate_logs(log, bandit)
    assert result.effective_sample_size == pytest.approx(90)
    assert result.inverse_propensity.mean == pytest.approx(1 / 3)


def test_files_give_what_dataframes_do_and_a_live_bandit_can_start_from_a_log(logs, tmp_path):
    for name, log in zip(("train", "test"), logs, strict=True):
        log.write_csv(tmp_path / f"{name}.csv")
    expected = bm.evaluate_logs(logs[1], bm.fit_logs(logs[0])).mean
    bandit = bm.Bandit(None, "logistic", store=tmp_path / "bandit.db")
    bm.save(bm.fit_logs(tmp_path / "train.csv", bandit), tmp_path / "policy")
    for policy in bm.load(tmp_path / "policy"), bandit.policy():
        assert bm.evaluate_logs(tmp_path / "test.csv", policy).mean == pytest.approx(expected)
    assert sorted(bandit.arms) == list(ITEMS)


def test_a_table_gives_the_features_of_arms_that_the_log_never_shows(logs, tmp_path):
    log = logs[0].filter(pl.col("arm") < 8).drop("offer", "probability")
    items = pl.DataFrame([{"item_id": arm, **features} for arm, features in ITEMS.items()])
    items.write_csv(path := tmp_path / "items.csv")
    assert bm.fit_logs(log, arms=items)(VISITORS[1], [10, 11]) == 11
    assert bm.fit_logs(log, arms=path)(VISITORS[1], ["10", "11"]) == "11"
    from_text = bm.fit_logs(log, arms=path)
    assert from_text.q(VISITORS[1], [1])[1] == from_text.q(VISITORS[1])["1"]
    assert from_text.q(VISITORS[1], {1: ITEMS[1]})[1] == from_text.q(VISITORS[1])["1"]
    for bad, message in [
        (items[1:], "row .*the arm 0 is not among"),
        (pl.concat([items, items[3]]), "the arm 3 has a row already"),
        (items.with_columns(price=1 / pl.col("price")), "the price is inf"),
    ]:
        with pytest.raises(bm.BellmarkError, match=message):
            bm.fit_logs(log, arms=bad)


def test_a_row_of_totals_is_not_an_arm(tmp_path):
    (path := tmp_path / "items.csv").write_text("arm,kind,price\na,x,2.5\nb,y,4\nTotal,,6.5\n")
    log = pl.DataFrame({"arm": ["a", "b"], "reward": [0, 1]})
    assert set(bm.fit_logs(log, arms=path).q({})) == {"a", "b"}


def test_mistakes_with_a_fitted_policy_or_a_ranking_are_pointed_out(logs):
    with pytest.warns(UserWarning, match=r"knows none of the features \['like'\]"):
        bm.fit_logs(logs[0])({"like": "pop"})
    with pytest.raises(bm.BellmarkError, match="ranks an arm twice"):
        bm.evaluate_logs(logs[1], lambda _, arms: [min(arms)] * 2)


def test_a_long_log_fits_as_one_batch_would_and_a_bad_row_leaves_a_bandit_unchanged():
    rng = np.random.default_rng(0)
    arm, reward, age = rng.integers(3, size=700), rng.integers(2, size=700), rng.random(700)
    log = pl.DataFrame({"arm": arm, "reward": reward, "age": age, "city": [None] * 699 + ["rare"]})
    visitor, bandit = {"age": 0.5, "city": "rare"}, bm.Bandit(None, "logistic")
    bad = log.with_columns(age=log["age"].clone().scatter([600], np.inf))
    for algorithm in None, bandit:
        with pytest.raises(bm.BellmarkError, match=r"row 60[01]\b.*'age' of the context is inf"):
            bm.fit_logs(bad, algorithm, context=list(visitor))
    assert not bandit.arms
    in_parts, whole = (bm.fit_logs(log, it, context=list(visitor)) for it in (None, bandit))
    assert in_parts.q(visitor) == whole.q(visitor)


def test_a_bad_row_of_a_log_is_named():
    log = pl.DataFrame({"arm": ["a", "b"], "reward": [0, 1], "age": [30.0, np.inf]})
    with pytest.raises(bm.BellmarkError, match=r"row .*'age' of the context is inf"):
        bm.fit_logs(log, context="age")
    with pytest.raises(bm.BellmarkError, match=r"row .*offer is '{a, b}'"):
        bm.fit_logs(log.with_columns(offer=pl.lit("{a, b}")))


@pytest.mark.parametrize("position", [[1.0, 1.5], [1, 2]])
def test_other_uses_of_offer_position_and_arms_keep_their_meaning(position):
    log = pl.DataFrame({"offer": ["10% off", "gift"], "reward": [0, 1], "position": position})
    log = log.with_columns(probability=0.5)
    bandit = bm.Bandit(["10% off", "gift"], "epsilon-greedy:exploration_rate=0")
    bandit.update_many(bandit.arms, [0, 1])
    for policy in bandit, lambda _, arms=("gift",): arms[0]:
        for table, columns in (log, {"offer": "arm"}), (log.with_columns(arm="offer"), None):
            assert bm.evaluate_logs(table, policy, columns=columns).self_normalised.mean == 1


def test_fixed_arms_are_ranked_in_a_bandits_log():
    logging, greedy = (bm.Bandit(2, f"epsilon-greedy:exploration_rate={it}", 0) for it in (1, 0))
    greedy.update_many([0, 1], [0, 1])
    for _ in range(20):
        for id, arm, _ in logging.decide(count=2):
            logging.reward(id, arm)
    assert bm.evaluate_logs(logging, greedy).self_normalised.mean == 0.5


def test_a_bandits_own_categories_may_look_like_numbers():
    bandit = bm.Bandit(None, "logistic")
    for code in *map(str, range(100, 120)), "unknown":
        bandit.reward(bandit.decide({"postcode": code}, ["a"]).id, 1)
    assert bm.evaluate_logs(bandit, lambda context: "a").rows == 21


def test_the_manual_evaluates_a_policy_on_the_open_bandit_dataset(
    shared_data, tmp_path, monkeypatch
):
    for path in (shared_data / "obd").glob("*.csv"):
        shutil.copy(path, tmp_path / path.name.replace("_men_first1450", ""))
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "bandit-logs.md").read_text(encoding="utf-8")
    exec(page.split("```py\n")[1].split("```")[0], names := {})
    users, policy, result = names["users"], names["policy"], names["result"]

    log = pl.read_csv("random.csv")
    shown = [
        policy({name: row[name] for name in users}, count=3)[row["position"] - 1]
        for row in log.iter_rows(named=True)
    ]
    matched = log.filter(pl.col("item_id").cast(str) == pl.Series(shown))
    assert result.effective_sample_size == pytest.approx(len(matched))
    assert result.inverse_propensity.mean == pytest.approx(34 * matched["click"].sum() / len(log))
    assert len(policy.q()) == 34
