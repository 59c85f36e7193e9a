"""One suite that every deep algorithm passes."""

from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box

import bellmark as bm
from tests.deep.probes import (
    ALGORITHMS,
    CONTINUOUS,
    DISCRETE,
    LEFT,
    RIGHT,
    Corridor,
    Delayed,
    Endless,
    Masked,
    Matching,
    actions_for,
    learnt,
    tilt,
)

every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


def run_in(probe, algorithm, **options):
    if algorithm == "sac":  # Its values include the entropy bonus.
        options["algorithm"] = "sac:temperature=1e-4"
    return learnt(partial(probe, actions_for(algorithm)), **{"algorithm": algorithm} | options)


def assert_matches(policy, space):
    assert tilt(policy(LEFT), space) < -0.9
    assert tilt(policy(RIGHT), space) > 0.9


@every_algorithm
def test_a_time_limit_is_not_a_termination(algorithm):
    # 1 / (1 - 0.9) = 10. Ending at the limit would give about 2.6.
    steps = 8_000 if algorithm == "sac" else None  # It is still rising at the usual count.
    assert run_in(Endless, algorithm, steps=steps).value(LEFT) == pytest.approx(10, abs=0.3)


@every_algorithm
def test_values_are_discounted_and_both_flags_at_once_are_a_termination(algorithm):
    run = run_in(Delayed, algorithm)
    assert [run.value(LEFT), run.value(RIGHT)] == pytest.approx([0.9, 1], abs=0.03)


@every_algorithm
def test_actions_stay_in_the_space_and_reach_both_ends_of_it(algorithm):
    run = run_in(Matching, algorithm)
    assert_matches(run.policy, actions_for(algorithm))
    assert run.value(RIGHT) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("algorithm", ["a2c", "ppo", "trpo"])
def test_a_gaussian_policy_reaches_both_ends_of_a_box(algorithm):
    space = Box(2, 6, (1,))
    assert_matches(learnt(partial(Matching, space), algorithm, 15_000).policy, space)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo", "d4pg", "sac"])
@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_the_scale_of_rewards_does_not_matter(algorithm, size):
    probe = type("Scaled", (Matching,), {"size": size})
    run = learnt(partial(probe, actions_for(algorithm)), algorithm, 3_000)
    assert_matches(run.policy, actions_for(algorithm))


@every_algorithm
def test_the_compiled_driver_learns_a_simulator(algorithm):
    space = actions_for(algorithm)
    run = learnt(Corridor(space), algorithm, evaluation_episodes=4)
    assert_matches(run.policy, space)
    assert [run.value([0.0]), run.value(LEFT)] == pytest.approx([1, 1.9], abs=0.12)
    assert run.columns["score"][-1] > 1.9


@pytest.mark.parametrize(
    "settings",
    [
        "double=false,duelling=false,lookahead=1,target_rate=1,target_interval=50",
        "priority_exponent=0.6,layer_norm=true,capacity=1000",
    ],
)
def test_dqn_learns_every_action_value_with_any_options(settings):
    run = learnt(partial(Matching, actions_for("dqn")), f"dqn:{settings}")
    assert run.q(LEFT) == pytest.approx({5: 1, 6: 0, 7: -1}, abs=0.05)


def test_the_atoms_reach_a_reward_that_follows_a_cost():
    class Loan(Delayed):
        def outcome(self, action):
            return (1, -1.0, False, False) if self.side < 0 else (-1, 1.5, True, False)

    run = learnt(partial(Loan, actions_for("d4pg")), "d4pg", 3_000)
    assert [run.value(LEFT), run.value(RIGHT)] == pytest.approx([0.35, 1.5], abs=0.05)


def test_a_critic_values_any_action_in_a_box():
    run = run_in(Matching, "td3")
    assert run.q(RIGHT, action=[5.0]) == pytest.approx(0.5, abs=0.05)
    with pytest.raises(bm.BellmarkError, match="action="):
        run.q(RIGHT)
    with pytest.raises(bm.BellmarkError, match="is not in Box"):
        run.q(RIGHT, action=[3.0, 4.0])


@pytest.mark.parametrize("algorithm", DISCRETE)
@pytest.mark.parametrize("way", ["info", "method"])
def test_masks_are_honoured_and_then_required(algorithm, way):
    policy = learnt(partial(Masked, way), algorithm, 4_000).policy
    assert policy(LEFT, mask=[1, 1, 1]) == 2
    assert policy.batch([LEFT, LEFT], mask=[[1, 1, 0], [1, 0, 0]]).tolist() == [1, 0]
    with pytest.raises(bm.BellmarkError, match="trained with action masks"):
        policy(LEFT)
    with pytest.raises(bm.BellmarkError, match="allows no action"):
        policy(LEFT, mask=[0, 0, 0])


def test_a_mask_in_the_observation_is_honoured():
    run = learnt(partial(Masked, "key"), "dqn", 3_000)
    observation = {"seen": LEFT, "action_mask": np.int8([1, 1, 0])}
    assert run.policy(observation) == 1
    assert list(run.q(observation)) == [0, 1]


@pytest.mark.parametrize("algorithm", ["ppo:round_steps=129,copies=1", "a2c", "trpo"])
def test_a_leftover_sample_and_advantages_of_zero_leave_the_weights_finite(algorithm):
    class Idle(Endless):
        def outcome(self, action):
            return -1, 0.0, False, False

    run = learnt(partial(Idle, actions_for("ppo")), algorithm, 2_000)
    assert np.isfinite(run.state.train_state.state.networks.weights).all()
    assert run.value(LEFT) == pytest.approx(0, abs=1e-6)


@every_algorithm
def test_every_setting_has_a_value_under_either_preset(algorithm):
    probe = partial(Endless, actions_for(algorithm))
    small = "round_steps=32,warm_up=100" if algorithm in ["dqn", *CONTINUOUS] else None
    for preset in "auto", "paper":
        settings = learnt(
            probe, f"{algorithm}:preset={preset},{small or 'round_steps=32'}", 1
        ).state.settings
        unset = {name for name, value in vars(settings).items() if value is None}
        # These are for screens, memory and hindsight, which this run does not have.
        unused = {"image_encoder", "memory_size", "sequence_length", "hindsight_probability"}
        assert unset <= {"lowest_value", "highest_value", *unused}
        assert settings.round_steps == 32
        assert settings.normalise_returns == (preset == "auto")
