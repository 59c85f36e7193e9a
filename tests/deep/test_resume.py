"""A deep run that is stopped and resumed equals an uninterrupted one."""

from functools import partial

import gymnasium
import numpy as np
import pytest

import bellmark as bm
from tests.deep.probes import ALGORITHMS, LEFT, RIGHT, Corridor, Probe, actions_for, tilt
from tests.store.stopping import assert_same, assert_same_state, broken

OPTIONS = {"steps": 4_096, "seed": 0, "checkpoints": 3, "discount": 0.9}


class Wandering(Probe):
    starts = (-1, 1)

    def outcome(self, action):
        reward = self.side * float(tilt(action, self.action_space))
        return self.np_random.uniform(-1, 1), reward, False, self.time == 7


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_learner_resumes_in_mid_episode(algorithm, tmp_path, caplog):
    make, options = partial(Wandering, actions_for(algorithm)), OPTIONS | {"steps": 2_048}
    options["evaluation_episodes"] = 2
    whole = bm.learn(make, algorithm, **options)
    broken(make, algorithm, tmp_path, at=1_400, **options)
    assert_same(bm.resume(tmp_path, problem=make), whole)
    loaded = bm.load(tmp_path)
    assert_same(loaded, whole)
    np.testing.assert_array_equal(*(run.policy.batch([LEFT, RIGHT]) for run in (loaded, whole)))
    assert loaded.value(LEFT) == whole.value(LEFT)
    assert not caplog.text


class Flicker(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (10, 10), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[::4]

    def step(self, action):
        screen = self.np_random.integers(256, size=(10, 10), dtype=np.uint8)
        info = {"action_mask": np.arange(3) != screen[0, 0] % 3}
        return screen, float(action), screen[0, 1] < 9, False, info


def test_stacked_frames_masks_and_priorities_resume_from_a_replay_that_has_wrapped(tmp_path):
    def make():
        return gymnasium.wrappers.FrameStackObservation(Flicker(), 2)

    small = dict(hidden=(4,), copies=2, round_steps=32, batch_size=8, capacity=256)
    dqn, options = bm.DQN(**small, priority_exponent=0.5, warm_up=64), OPTIONS | {"steps": 900}
    broken(make, dqn, tmp_path, at=500, **options)
    assert_same(bm.resume(tmp_path, problem=make), bm.learn(make, dqn, **options))


def test_a_compiled_run_resumes(tmp_path):
    problem = Corridor(actions_for("dqn"))
    broken(problem, "dqn", tmp_path, at=1_500, **OPTIONS)
    assert_same(bm.resume(tmp_path, problem=problem), bm.learn(problem, "dqn", **OPTIONS))


def test_a_named_environment_is_remade_and_an_extended_run_is_identical(tmp_path, caplog):
    bm.learn("CartPole-v1", "ppo", **OPTIONS | {"steps": 2_000}, out=tmp_path)
    assert_same_state(bm.resume(tmp_path, steps=4_096), bm.learn("CartPole-v1", "ppo", **OPTIONS))
    assert not caplog.text


def test_a_vector_environment_resumes_with_its_wrappers_statistics(tmp_path, caplog):
    def make():
        copies = gymnasium.vector.SyncVectorEnv([partial(Wandering, actions_for("ppo"))] * 8)
        return gymnasium.wrappers.vector.NormalizeReward(copies)

    broken(make, "ppo", tmp_path, at=1_500, **OPTIONS)
    assert_same(bm.resume(tmp_path, problem=make), bm.learn(make, "ppo", **OPTIONS))
    assert not caplog.text


def test_a_policy_opens_without_the_replay_which_only_resuming_needs(tmp_path):
    make = partial(Wandering, actions_for("dqn"))
    run = bm.learn(make, "dqn", **OPTIONS | {"steps": 1_024}, out=tmp_path)
    replay = tmp_path / "replay.safetensors"
    assert replay.stat().st_size < 100 * run.steps  # not the million rows that there is room for
    replay.unlink()
    assert bm.load(tmp_path).q(LEFT) == run.q(LEFT)
    with pytest.raises(bm.BellmarkError, match=r"replay\.safetensors is missing"):
        bm.resume(tmp_path, steps=2_048, problem=make)


class Linear(bm.Network):
    runs_in_numpy = True

    def init(self, random, example, outputs):
        return random.normal(size=(example.vector.shape[1], outputs))

    def apply(self, xp, parameters, features):
        return features.vector @ parameters


def test_a_users_network_is_given_again(tmp_path):
    make, options = partial(Wandering, actions_for("a2c")), OPTIONS | {"network": Linear()}
    stopped = broken(make, "a2c", tmp_path, at=1_500, **options)
    with pytest.raises(bm.BellmarkError, match="network="):
        stopped.policy(LEFT)
    with pytest.raises(bm.BellmarkError, match="network="):
        bm.resume(tmp_path, problem=make)
    with pytest.raises(bm.BellmarkError, match="Give an instance"):
        bm.load(tmp_path, network=Linear)
    run = bm.resume(tmp_path, problem=make, network=Linear())
    assert_same(run, bm.learn(make, "a2c", **options))
    assert bm.load(tmp_path, network=Linear()).value(LEFT) == run.value(LEFT)


def test_a_refused_run_leaves_no_folder(tmp_path):
    with pytest.raises(bm.BellmarkError, match="SAC takes"):
        bm.learn("CartPole-v1", "sac", **OPTIONS, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())
