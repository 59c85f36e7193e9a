from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import bellmark as bm
from tests.exact.enumeration import model_of


class Fuse(gym.Env):
    """Pays 1 a step for 1 or 20 steps, whichever was drawn. Only action 6 is allowed."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(2, start=5)
    closed = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([1, 20])
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, action - 5.0, self.left == 0, False, {}

    def action_masks(self):
        return [False, True]

    def close(self):
        self.closed = True


def test_the_interval_covers_the_truth_with_no_bias_to_short_episodes():
    found = [bm.evaluate(Fuse, {0: 6}, episodes=30, seed=seed) for seed in range(150)]
    assert np.mean([each.mean for each in found]) == pytest.approx(10.5, abs=0.5)
    assert 0.9 <= np.mean([each.interval[0] <= 10.5 <= each.interval[1] for each in found]) < 1


def test_a_seed_fixes_the_result_and_the_callers_environment_stays_open():
    env = Fuse()
    first = bm.evaluate(env, lambda state: {5: 0.5, 6: 0.5})
    again = bm.evaluate(env, np.array([[0.5, 0.5]]), seed=first.seed)
    assert first.to_frame().equals(again.to_frame())
    assert len(first.returns) == 100
    assert not env.closed


def test_a_mask_goes_to_a_policy_that_takes_one():
    found = bm.evaluate(Fuse, lambda state, mask: 5 + mask.argmax(), seed=0)
    assert found.returns.tolist() == found.lengths.tolist()
    # Taxi's table allows a wrong drop-off, which costs 10, but its mask does not.
    taxi = bm.evaluate("Taxi-v4", lambda state, mask: np.flatnonzero(mask)[-1], horizon=1, seed=0)
    assert taxi.mean == -1
    assert bm.evaluate("FrozenLake-v1", lambda state, mask: 0, horizon=100).regret > 0.744


def test_each_objective():
    def returns(**objective):
        return sorted(set(bm.evaluate(Fuse, [6], seed=0, **objective).returns))

    assert returns() == [1, 20]
    assert returns(horizon=3) == [1, 3]
    assert returns(discount=0.5) == [1, 2 - 0.5**19]
    assert returns(average=True) == [1]


def test_a_policy_that_never_ends_is_capped_and_that_is_reported():
    with pytest.warns(UserWarning, match="2 of 2 episodes had not ended after 10,000 steps"):
        found = bm.evaluate("CliffWalking-v1", lambda state: 0, episodes=2, seed=0)
    assert (found.mean, found.capped) == (-10_000, 2)
    assert "2 stopped at 10,000 steps" in repr(found)


@pytest.mark.filterwarnings("error")
def test_an_environments_own_time_limit_is_no_cap():
    found = bm.evaluate("Taxi-v4", lambda state: 0, episodes=2, seed=0)
    assert (found.mean, found.capped) == (-200, 0)


def test_frozen_lake_by_trial_agrees_with_its_table():
    lake = bm.from_gymnasium("FrozenLake-v1")
    best = bm.solve(lake, horizon=100)
    for policy in (best.policy, best.to_frame()):
        low, high = bm.evaluate("FrozenLake-v1", policy, episodes=300, seed=1).interval
        assert low < 0.744190 < high < low + 0.11
    assert bm.evaluate("FrozenLake-v1", best.policy, horizon=100).regret == 0
    steady = bm.solve(lake, discount=0.99).policy
    low, high = bm.evaluate(lake, steady, episodes=100_000, seed=0).interval
    assert low < bm.evaluate(lake, steady, horizon=100).mean < high < low + 0.006


def test_no_wins_in_a_few_episodes_is_not_certainty():
    found = bm.evaluate("FrozenLake-v1", lambda state: 0, episodes=20, seed=0)
    assert found.interval == pytest.approx((0, 1 - 0.025 ** (1 / 20)))


def test_an_environment_with_a_false_table_is_simulated():
    env = gym.wrappers.TransformReward(gym.make("Taxi-v4"), lambda reward: 2 * reward)
    found = bm.evaluate(env, lambda state: 0, horizon=3, seed=0)
    assert found.mean == -6
    assert not hasattr(found, "regret")
    with pytest.raises(bm.BellmarkError, match="was simulated"):
        found.value(0)


def test_continuous_actions_and_a_file_for_tuple_observations(tmp_path):
    assert -2000 < bm.evaluate("Pendulum-v1", lambda state: 0.0, episodes=2, seed=0).mean < -500
    cells = [(total, card, ace) for total in range(32) for card in range(11) for ace in (0, 1)]
    rows = [f'"{cell}",{int(cell[0] < 17)}' for cell in cells]
    (tmp_path / "rule.csv").write_text("\n".join(["state,action", *rows]))
    by_file = bm.evaluate("Blackjack-v1", tmp_path / "rule.csv", seed=0)
    assert by_file.mean == bm.evaluate("Blackjack-v1", lambda s: int(s[0] < 17), seed=0).mean


def test_a_models_own_policy_acts_in_its_environment():
    model = model_of({1: {1: [(1, 0, 3)]}, 0: {1: [(1, 9, 0)], 0: [(1, 9, 4)]}}, start=1)
    env = bm.to_gymnasium(model)
    assert bm.evaluate(env, bm.solve(model, discount=1).policy, seed=0).mean == 7
    assert bm.evaluate(env, bm.solve(model, discount=1), discount=0.5).mean == 5
    with pytest.raises(bm.BellmarkError, match=r"state 0.*not legal"):
        bm.evaluate(env, lambda position: 1, seed=0)


@pytest.mark.parametrize(
    ("problem", "policy", "keywords", "message"),
    [
        (Fuse, lambda state: 0, {}, "state 0 the policy takes 0"),
        (Fuse, lambda state: 5.5, {}, "takes 5.5"),
        (Fuse, {}, {}, "state 0 the policy gives no action"),
        (Fuse, [5, 5], {}, "each of the 1 states"),
        (Fuse, 3, {}, "Give a function"),
        (Fuse, [5], {"episodes": 0}, "episodes is 0"),
        (Fuse, [5], {"seed": -1}, "seed"),
        ("Pendulum-v1", lambda state: np.nan, {}, "takes nan"),
        ("CartPole-v1", "rule.csv", {}, "no such file"),
        ("CartPole-v1", Path(__file__).parents[2] / "examples/machine.csv", {}, "as a function"),
        (
            lambda: gym.wrappers.TransformReward(Fuse(), lambda _: np.nan),
            [5],
            {},
            "the reward nan at step 1",
        ),
    ],
)
def test_bad_input_is_refused(problem, policy, keywords, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.evaluate(problem, policy, **keywords)
