"""Evaluating a policy on a dataset."""

import math

import numpy as np
import polars as pl
import pytest

import bellmark as bm


def from_columns(state, action, reward, after, ended=False, **more):
    """Make a dataset from arrays of shape [episodes, steps]."""
    shape = np.shape(reward)
    return bm.Dataset(
        observations=np.reshape(state, (-1, *np.shape(state)[2:])),
        actions=np.reshape(action, (-1, *np.shape(action)[2:])),
        rewards=np.ravel(reward),
        next_observations=np.reshape(after, (-1, *np.shape(after)[2:])),
        terminated=np.broadcast_to(ended, shape).ravel(),
        truncated=np.broadcast_to(np.arange(shape[1]) == shape[1] - 1, shape).ravel(),
        **more,
    )


def switches(episodes=40, seed=0):
    """The action is the next state. State 1 pays 1, and action 1 costs 1/4."""
    action = np.random.default_rng(seed).integers(2, size=(episodes, 10))
    state = np.column_stack([np.zeros(episodes, int), action[:, :-1]])
    return from_columns(state, action, state - action / 4, action)


def drifts(spread=1.0):
    """The next position is half the last plus the push, and the reward is the position."""
    rng = np.random.default_rng(0)
    push, position = spread * rng.uniform(-1, 1, (300, 10, 1)), np.zeros((300, 11, 1))
    position[:, 0, 0] = np.linspace(-1, 1, 300)
    for time in range(10):
        position[:, time + 1] = position[:, time] / 2 + push[:, time]
    return from_columns(position[:, :-1], push, position[:, :-1, 0], position[:, 1:])


def ageing():
    """The age rises by 1 at each step, and is the reward."""
    age = np.linspace(0, 1, 40)[:, None, None] + np.arange(10)[:, None]
    return from_columns(age, np.zeros((40, 10), int), age[..., 0], age + 1)


@pytest.mark.parametrize(
    ("policy", "objective", "value"),
    [
        (lambda _: 1, {}, 9 - 10 / 4),  # The log's time limit is the horizon.
        ([1, 1], {"horizon": 3}, 2 - 3 / 4),
        ({0: 1, 1: 1}, {"discount": 0.9}, 9 - 10 / 4),  # A time limit is not an ending.
        ({0: 1, 1: 0}, {"discount": 0.5}, (-1 / 4 + 1 / 2) / (1 - 1 / 4)),
        (lambda _: {0: 0.25, 1: 0.75}, {"discount": 0.5}, 3 / 4 - 2 * 3 / 16),
    ],
)
def test_a_table_gives_the_value_worked_by_hand(policy, objective, value):
    found = bm.evaluate(switches(), policy, **objective)
    assert found.mean == pytest.approx(value, abs=1e-5)
    assert found.interval[0] < value < found.interval[1]
    assert (found.doubt, found.uncovered) == (None, 0)


def test_the_logs_own_return_is_for_the_same_objective():
    log = switches()
    found = bm.evaluate(log, [1, 1], discount=0.5, horizon=2)
    assert found.logged_return == pytest.approx((log.rewards[::10] + log.rewards[1::10] / 2).mean())


def test_a_panel_is_evaluated_over_the_months_that_all_its_units_have():
    # A tenth of the customers leave in the last month, in which those who stay have no step.
    unit, month = np.divmod(np.arange(400), 4)
    panel = {
        "unit": unit,
        "time": month,
        "state": month,
        "action": 0 * unit,
        "reward": 0 * unit + 1,
    }
    log = bm.Dataset.from_table(pl.DataFrame(panel | {"done": (month == 3) & (unit < 10)}))
    found = bm.evaluate(log, lambda _: 0)
    assert (found.objective.horizon, found.mean) == (3, pytest.approx(3))
    assert not log.terminated.any()  # Otherwise all who reach that month would seem to leave.


def test_unmarked_time_limits_are_inferred_but_gaps_hide_the_logs_return():
    log = drifts()

    def unmarked(rows):
        names = "observations", "actions", "rewards", "next_observations", "terminated"
        return bm.Dataset(**{name: getattr(log, name)[rows] for name in names})

    np.testing.assert_array_equal(unmarked(slice(None)).truncated, log.truncated)
    gapped = unmarked(np.random.default_rng(0).random(3_000) < 0.7)
    assert not gapped.truncated.any()
    assert math.isnan(bm.evaluate(gapped, lambda _: [0]).logged_return)


def test_one_long_episode_gives_a_discounted_value_but_no_total():
    action = np.random.default_rng(0).integers(2, size=(1, 1_000))
    state = np.column_stack([[0], action[:, :-1]])
    log = from_columns(state, action, state - action / 4, action)
    assert bm.evaluate(log, [1, 1], discount=0.9).mean == pytest.approx(6.5, abs=1e-5)
    assert "needs 10 episodes" in bm.evaluate(log, [1, 1]).doubt


def test_one_step_episodes_give_about_students_interval():
    reward = np.random.default_rng(0).normal(3, 2, (2_000, 1))
    zeros = np.zeros((2_000, 1), int)
    found = bm.evaluate(from_columns(zeros, zeros, reward, zeros, True), lambda _: 0)
    margin = 1.96 * reward.std() / 2_000**0.5
    assert found.interval == pytest.approx(reward.mean() + np.array([-1, 1]) * margin, abs=0.003)


def test_intervals_allow_for_a_policy_that_was_chosen_on_the_log():
    # Twenty actions are all worth 5. The best-looking one seems worth about 5.6.
    held, zeros = 0, np.zeros((200, 1), int)
    action = np.arange(200)[:, None] % 20
    for seed in range(40):
        reward = np.random.default_rng(seed).normal(5, 1, (200, 1))
        lucky = reward.reshape(10, 20).mean(axis=0).argmax()
        found = bm.evaluate(from_columns(zeros, action, reward, zeros, True), [lucky])
        held += found.doubt is None and found.interval[0] < 5 < found.interval[1]
    assert held >= 36


def test_a_rare_loss_elsewhere_widens_the_interval_of_an_action_that_has_shown_none():
    # Both actions lose 20 once in 50 steps, so both are worth 9.6. The second has been lucky.
    action, zeros = (np.arange(1_050)[:, None] >= 1_000).astype(int), np.zeros((1_050, 1), int)
    reward = 10 - 20 * (np.arange(1_050)[:, None] % 50 == 0) * (1 - action)
    found = bm.evaluate(from_columns(zeros, action, reward, zeros, True), [1])
    assert found.mean == pytest.approx(10)
    assert 8.5 < found.interval[0] < 9.2  # As for two such losses in its 50 steps.


@pytest.mark.parametrize(("unknown", "is_refused"), [(10, False), (100, True)])
def test_the_share_of_episodes_that_leave_a_table_is_counted(unknown, is_refused):
    state, zeros = (np.arange(400)[:, None] < unknown).astype(int), np.zeros((400, 1), int)
    found = bm.evaluate(from_columns(state, zeros, zeros + 1 + state, zeros, True), [0, 1])
    assert found.uncovered == pytest.approx(unknown / 400)
    assert math.isnan(found.mean) == is_refused


def test_measurements_give_the_value_worked_by_hand():
    # From a mean of 0, a push of 0.3 puts the mean position at 0.6 (1 - 1 / 2^t).
    value = 0.6 * (10 - 2 + 2 / 2**10)
    found = bm.evaluate(drifts(), lambda _: [0.3])
    assert found.mean == pytest.approx(value, abs=0.05)
    assert value - 1 < found.interval[0] < value < found.interval[1] < value + 1
    assert found.uncovered < 0.02


def test_numbers_that_are_only_noise_do_not_blur_the_estimate():
    # The policy holds the position at 0, where the reward has its peak of 1.
    rng = np.random.default_rng(0)
    state = rng.uniform(-1, 1, (200, 11, 4))
    reward = 1 - abs(state[:, :-1, 0])
    state[:, 0, 0], reward[:, 0] = 0, 1
    log = from_columns(state[:, :-1], state[:, 1:, :1], reward, state[:, 1:])
    assert bm.evaluate(log, lambda _: [0.0]).mean == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize(
    ("log", "policy", "objective", "reason"),
    [
        (
            drifts(spread=0.1),
            lambda _: [0.8],
            {},
            "leaves what the log covers in 100% of its steps",
        ),
        (switches(), [2, 2], {}, "leaves what the log covers in 100% of its episodes"),
        (switches(episodes=9), [1, 1], {}, "needs 10 episodes and 200 steps, and it has 9 and 90"),
        (ageing(), lambda _: 0, {"horizon": 20}, "leaves what the log covers in 50%"),
        (drifts(), lambda _: [0.3], {"horizon": 100}, "go on past the 10 steps"),
    ],
)
def test_words_replace_a_number_that_the_log_cannot_give(log, policy, objective, reason):
    found = bm.evaluate(log, policy, **objective)
    assert reason in found.doubt
    assert math.isnan(found.mean)
    assert found.interval == (-math.inf, math.inf)
    assert repr(found).startswith(f"The log cannot tell how good this policy is: {found.doubt}")
    assert found.to_frame().row(0)[:5] == (found.caveat, str(found.objective), None, None, None)


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ([1, 1], {"average": True}, "no long-run average"),
        ([1, 1], {"episodes": 5}, "leave out episodes"),
        (lambda _, time: 0, {}, "the observation alone"),
        (lambda _: "left", {}, "must give an action in Discrete"),
    ],
)
def test_a_bad_request_is_refused(policy, options, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.evaluate(switches(), policy, **options)


def test_a_table_is_evaluated_in_its_own_labels_and_costs(tmp_path):
    log, names = switches(), np.array(["off", "on"])
    columns = {"lamp": log.observations, "next_lamp": log.next_observations, "action": log.actions}
    table = pl.DataFrame({name: names[it] for name, it in columns.items()})
    table.with_columns(cost=-log.rewards, truncated=log.truncated).write_csv(tmp_path / "log.csv")
    found = bm.evaluate(tmp_path / "log.csv", {"off": "on", "on": "on"})
    assert (found.mean, found.logged_return) == pytest.approx((-6.5, -log.returns().mean()))
    assert found.interval[0] < -6.5 < found.interval[1]
    assert "Estimated cost: -6.5" in repr(found)
    bm.save(found, tmp_path / "saved")
    assert repr(bm.load(tmp_path / "saved")) == repr(found)
    bm.report(found, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.index("and not tested") < page.index("Estimated cost")
