"""`improve` changes a baseline only where a log supports it."""

import numpy as np
import polars as pl
import pytest

import bellmark as bm

OBJECTIVES = [{"discount": 0.9}, {"discount": 1}, {"average": True}, {"horizon": 3}]


def log_of(*groups, money="reward"):
    """Each group is a state, an action, a mean reward, a next state and an even number of rows."""
    rows = [
        (state, action, mean + (-1.0) ** row, following)
        for state, action, mean, following, count in groups
        for row in range(count)
    ]
    return pl.DataFrame(rows, ["state", "action", money, "next_state"], orient="row")


def shop(money="reward", last="a"):
    """In "a", "new" clearly beats "old". In "b", "lucky" looks best on two rows."""
    sign = 1 if money == "reward" else -1
    return log_of(
        ("a", "old", sign * 1, "b", 3000),
        ("a", "new", sign * 3, "b", 1000),
        ("b", "old", sign * 1, last, 398),
        ("b", "lucky", sign * 5, last, 2),
        money=money,
    )


@pytest.fixture(scope="module")
def model():
    return bm.from_logs(shop(), start="a", discount=0.9)


@pytest.mark.parametrize("money", ["reward", "cost"])
@pytest.mark.parametrize(
    ("objective", "visits"), [*zip(OBJECTIVES, [1 / (1 - 0.81), 1, 1 / 2, 2], strict=True)]
)
def test_only_the_supported_decision_changes(objective, visits, money):
    ends = {"terminal": ["end"]} if objective == {"discount": 1} else {}
    mdp = bm.from_logs(shop(money, "end" if ends else "a"), start="a", **ends)
    better = bm.improve(mdp, **objective)
    assert better.policy("a") == "new"
    assert better.policy("b") == pytest.approx({"old": 0.995, "lucky": 0.005})
    gain = 0.75 * 2 * visits  # Three visits in four gain 2.
    assert better.improvement == pytest.approx(gain, rel=1e-4)
    assert 0.8 * gain < better.interval[0] < gain < better.interval[1] < 1.2 * gain
    columns = ["state", "baseline_action", "action", "baseline_count", "count", "advantage"]
    assert better.changes[columns].rows() == [("a", "old", "new", 3000, 1000, pytest.approx(2))]


def test_without_a_start_states_count_as_often_as_they_were_logged():
    better = bm.improve(bm.from_logs(shop()), horizon=1)
    assert better.improvement == pytest.approx(1.5 * 4000 / 4400)


def test_a_baseline_that_cannot_be_beaten_is_kept(model):
    better = bm.improve(model, {"a": "new", "b": "old"})
    assert (better.improvement, better.interval, better.changes.height) == (0, (0, 0), 0)
    assert better.baseline_value == pytest.approx((3 + 0.9 * 1) / (1 - 0.81))


def test_every_form_of_baseline_gives_the_same_result(model):
    table = pl.DataFrame({"state": ["a", "b"], "action": ["old", "old"]})
    forms = [lambda state: "old", ["old", "old"], table, np.eye(3)[[0, 0]]]
    for baseline in forms:
        assert bm.improve(model, baseline).improvement == pytest.approx(2 / 0.19, rel=1e-4)


def test_what_the_log_lacks_is_left_as_it_is_and_handed_over(model, tmp_path):
    table = pl.DataFrame({"state": ["a", "b", "c"], "action": ["old", "wait", "stop"]})
    better = bm.improve(model, table)
    assert better.unlogged == ["b"]
    bm.save(better, tmp_path / "saved")
    loaded = bm.load(tmp_path / "saved")
    assert (loaded.interval, repr(loaded)) == (better.interval, repr(better))
    assert loaded.changes.equals(better.changes)
    bm.export(tmp_path / "saved", tmp_path / "policy.csv")
    steps = [
        ("a", "old", 1, "b"),
        ("a", "new", 3, "b"),
        ("b", "wait", 0, "c"),
        ("b", "old", 1, "a"),
    ]
    steps += [("c", "stop", 7, "c"), ("c", "old", 0, "c")]
    frame = pl.DataFrame(steps, ["state", "action", "reward", "next_state"], orient="row")
    truth = bm.from_table(frame.with_columns(probability=1.0), start="a", horizon=3)
    for form in (better, loaded, tmp_path / "saved", tmp_path / "policy.csv"):
        assert bm.evaluate(truth, form).mean == pytest.approx(3 + 0 + 7)


def test_a_function_still_answers_for_states_outside_the_log(model):
    assert bm.improve(model, lambda state: "old").policy("elsewhere") == "old"


def test_a_change_may_hold_only_at_some_times(tmp_path):
    log = log_of(
        ("poor", "work", 1, "poor", 2000),
        ("poor", "invest", 0, "rich", 2000),
        ("rich", "work", 5, "rich", 2000),
    )
    better = bm.improve(bm.from_logs(log, start="poor"), lambda state: "work", horizon=3)
    assert better.changes["time", "last_time", "action"].rows() == [(0, 1, "invest")]
    assert better.improvement == pytest.approx(10 - 3)
    bm.save(better, tmp_path / "saved")
    policy = bm.load(tmp_path / "saved").policy
    assert [policy("poor", time=time) for time in range(3)] == ["invest", "invest", "work"]
    with pytest.raises(bm.BellmarkError, match="depends on the time"):
        policy("poor")


def test_under_an_average_a_better_gain_is_worth_any_single_cost():
    log = log_of(
        ("fork", "left", 50, "low", 500),
        ("fork", "right", 0, "high", 500),
        ("low", "stay", 1, "low", 500),
        ("high", "stay", 2, "high", 500),
    )
    better = bm.improve(bm.from_logs(log, start="fork"), average=True)
    assert better.policy("fork") == "right"
    assert better.improvement == pytest.approx(0.5, rel=1e-3)


def test_a_total_is_not_made_endless():
    log = log_of(("a", "loop", 2, "a", 500), ("a", "leave", 0, "end", 500))
    mdp = bm.from_logs(log, terminal=["end"], discount=1)
    assert bm.improve(mdp).changes.is_empty()
    with pytest.raises(bm.BellmarkError, match="no finite total"):
        bm.improve(mdp, {"a": "loop"})


def test_a_chain_of_changes_counts_its_one_doubt_once():
    """Swimming pays only in the last state, where it was tried 40 times."""
    groups, moves = [], np.zeros((6, 6))
    rewards = [-0.05] * 5 + [2]
    for state, tries in enumerate([400] * 5 + [40]):
        down, up = max(state - 1, 0), min(state + 1, 5)
        groups.append((state, "rest", 0.05, down, 400))
        for following, tenths in [(down, 1), (state, 3), (up, 6)]:
            groups.append((state, "swim", rewards[state], following, tries * tenths // 10))
            moves[state, following] += tenths / 10
    better = bm.improve(bm.from_logs(log_of(*groups), start=0, discount=0.95), lambda state: "rest")
    assert [better.policy(state) for state in range(6)] == ["swim"] * 6
    gain = np.linalg.solve(np.eye(6) - 0.95 * moves, rewards)[0] - 0.05 / (1 - 0.95)
    assert 0 < better.interval[0] < gain < better.interval[1]


def test_a_loss_seen_anywhere_makes_a_rare_action_suspect():
    calm = log_of(("a", "old", 1, "a", 2000), ("a", "new", 3, "a", 60), ("b", "old", 0, "a", 50))
    loss = pl.DataFrame({"state": "b", "action": "old", "reward": -200.0, "next_state": "a"})
    for log, action in [(calm, "new"), (pl.concat([calm, loss]), "old")]:
        better = bm.improve(bm.from_logs(log, discount=0.5), lambda state: "old")
        assert better.policy("a") == action


@pytest.mark.parametrize("edge", [-0.01, 0.35])
def test_changes_rarely_harm_and_intervals_cover(edge):
    """Twenty states are equally likely, and in each "new" is really better by `edge`."""
    rng, harmed, missed, changed = np.random.default_rng(0), 0, 0, 0
    for _ in range(20):
        state, action, following = rng.integers([20, 2, 20], size=(8000, 3)).T
        reward = edge * action + rng.normal(size=8000)
        log = pl.DataFrame(
            {"state": state, "action": action, "reward": reward, "next_state": following}
        )
        mdp = bm.from_logs(log, start=dict.fromkeys(range(20), 0.05), horizon=1)
        better = bm.improve(mdp, lambda state: 0)
        gain, (low, high) = edge * better.changed_states / 20, better.interval
        harmed, missed = harmed + (gain < 0), missed + (not low <= gain <= high)
        changed += gain > 0
    assert harmed <= 1
    assert missed <= 1
    assert changed >= 10 * (edge > 0)


def test_bad_input_is_explained(model):
    with pytest.raises(bm.BellmarkError, match="from_logs"):
        bm.improve(bm.solve(model))
    with pytest.raises(bm.BellmarkError, match="confidence"):
        bm.improve(model, confidence=95)
    with pytest.raises(bm.BellmarkError, match="no action for state 'b'"):
        bm.improve(model, {"a": "old"})
    with pytest.raises(bm.BellmarkError, match="needs a horizon"):
        bm.improve(model, lambda state, time: "old")
    with pytest.warns(UserWarning, match="Did you mean 'old'"):
        bm.improve(model, {"a": "olde", "b": "old"})


def test_resample_takes_any_policy(model):
    support = bm.resample(model, lambda state: "old", resamples=40)
    assert support.interval[0] < support.mean == pytest.approx(10)
    assert support.survival("a") == 0
    assert bm.resample(bm.improve(model), resamples=40).count("a") == 1000
