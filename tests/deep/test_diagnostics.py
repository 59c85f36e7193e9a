"""The curve's diagnostics, schedules and `target_kl`, on problems whose answers are known."""

import math
from functools import partial

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import bellmark as bm
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.networks.model import Optimiser
from tests.deep.probes import Corridor, Endless, actions_for, learnt
from tests.store.stopping import assert_same, broken

ROUND = 1024  # PPO's steps between updates


class Reporting(Endless):
    """Its episodes are of five steps, and only the last says that it succeeded."""

    def reset(self, **options):
        return super().reset(**options)[0], {"is_success": False, "length": 0}

    def step(self, action):
        *result, truncated, _ = super().step(action)
        info = {"is_success": truncated, "length": self.time, "kl": 7.0, "name": "text"}
        return *result, truncated, info | {"luck": self.np_random.random()}


REPORTING = partial(Reporting, actions_for("ppo"))


def test_a_policy_that_does_not_move_keeps_its_entropy():
    last = learnt(REPORTING, "ppo:step_size=0", ROUND).curve.row(-1, named=True)
    assert last["entropy"] == pytest.approx(math.log(3), abs=0.01)  # nearly uniform
    assert last["kl"] == pytest.approx(0, abs=1e-6)
    assert last["clip_fraction"] == 0
    # The critic predicts one value everywhere, and the returns are scaled to a variance of 1.
    assert last["explained_variance"] == pytest.approx(0, abs=1e-3)
    assert last["value_loss"] == pytest.approx(1, abs=0.3)
    assert (last["is_success"], last["length"], last["info/kl"]) == (1, 5, 7)
    assert "name" not in last


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_reports_each_episodes_last_info(mode):
    envs = SyncVectorEnv([REPORTING] * 16, autoreset_mode=mode)
    last = learnt(envs, "ppo", ROUND).curve.row(-1, named=True)
    assert (last["is_success"], last["length"]) == (1, 5)
    assert not any(name.startswith(("_", "final")) for name in last)


def test_each_row_is_the_mean_since_the_previous_row_and_resumes_exactly(tmp_path):
    options = dict(steps=4 * ROUND, seed=0, discount=0.9)
    each, pairs = (bm.learn(REPORTING, "ppo", checkpoints=it, **options) for it in (4, 2))
    for name in ("entropy", "kl", "value_loss", "gradient_norm"):
        expected = each.columns[name].reshape(2, 2).mean(axis=1)
        np.testing.assert_allclose(pairs.columns[name], expected, rtol=1e-4)
    broken(REPORTING, "ppo", tmp_path, at=3 * ROUND, checkpoints=2, **options)
    assert_same(bm.resume(tmp_path, problem=REPORTING), pairs)


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_mean_q_is_in_the_units_of_the_rewards(algorithm):
    run = learnt(partial(Endless, actions_for(algorithm)), algorithm, checkpoints=12)
    assert math.isnan(run.columns["value_loss"][0])  # The warm-up has no updates.
    assert run.columns["mean_q"][-1] == pytest.approx(1 / (1 - 0.9), rel=0.1)


class Witness(bm.PPO.learner):
    """Records the settings that `update` is given, and counts how often it is traced."""

    diagnostics = ("clip", "entropy_bonus")
    traces = 0

    def update(self, networks, batch, learning_rate):
        Witness.traces += 1
        seen = {name: getattr(self.config, name) for name in ("clip", "entropy_bonus")}
        return super().update(self.optimiser.record(jnp, networks, **seen), batch, learning_rate)


class Witnessed(bm.PPO):
    learner = Witness


@pytest.mark.parametrize("problem", [REPORTING, Corridor(actions_for("ppo"))])
def test_schedules_reach_each_update_without_recompiling_and_kl_stops_epochs(problem, monkeypatch):
    monkeypatch.setattr(Witness, "traces", 0)
    config = Witnessed(
        clip=bm.Schedule(0.4, 0.1, 2 * ROUND, "geometric"),
        entropy_bonus=bm.Schedule(0.3, 0, 3 * ROUND),
        target_kl=bm.Schedule(1e-9, 100, ROUND),  # Any epoch exceeds the first, and none the last.
    )
    columns = learnt(problem, config, 4 * ROUND, checkpoints=4).columns
    np.testing.assert_allclose(columns["clip"], [0.4, 0.2, 0.1, 0.1], rtol=1e-5)
    np.testing.assert_allclose(columns["entropy_bonus"], [0.3, 0.2, 0.1, 0], atol=1e-6)
    assert columns["epochs"].tolist() == [1, 8, 8, 8]
    assert Witness.traces == 1


def test_a_clipping_schedule_that_reaches_0_turns_clipping_off():
    optimiser = Optimiser("adam", 1e-8, max_grad_norm=jnp.float32(0))
    start = optimiser.start(np.ones(1, np.float32))
    stepped, _ = optimiser.gradient_step(start, lambda weights: (5 * weights.sum(), None), 0.25)
    assert stepped.weights == pytest.approx(0.75, abs=1e-4)  # Adam's first step is the rate.


def test_the_clip_range_may_fall_to_0_over_steps_in_scientific_notation():
    assert bm.PPO(clip=bm.Schedule(0.2, 0, 1e5)).clip == bm.Schedule.from_text("0.2:0:1e5")
    assert str(bm.Schedule(0.2, 0, 1e5)) == "0.2:0:100000"


def test_a_setting_that_fixes_a_shape_takes_no_schedule():
    with pytest.raises(bm.BellmarkError, match=r"batch_size .* cannot change during a run.* clip"):
        bm.learn("CartPole-v1", "ppo:batch_size=64:256:1000", steps=1)
