"""Recurrent PPO, on probes whose values are known by hand."""

from functools import cache

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import bellmark as bm
from bellmark.deep.algorithms.ppo import PPOLearner
from bellmark.deep.backend.portable import tree_map
from bellmark.deep.backend.programs import Program
from bellmark.deep.replay.transitions import flatten_batch
from tests.store.stopping import assert_same, broken

BLANK = WAIT = 2
WAITING, CHOOSING = [False, False, True], [True, True, False]
RECURRENT = bm.PPO(recurrent=True)
OPTIONS = {"steps": 15 * 1024, "seed": 0, "checkpoints": 2, "discount": 0.8}


class Cue(bm.Simulator):
    """A cue of 0 or 1 is shown once. After two steps of waiting, every action must repeat it.

    Each step pays the cue, less 1 for a mistake. So at best a cue is worth 5 times itself.
    """

    observation_space = action_space = Discrete(3)
    max_steps = 6

    def reset(self, xp, random):
        return random.integers(2) * xp.array([1, 0])  # the cue, and the time

    def observe(self, xp, state):
        return xp.where(state[1] == 0, state[0], BLANK)

    def action_mask(self, xp, state):
        return (xp.arange(3) == WAIT) == (state[1] < 2)

    def step(self, xp, state, action, random):
        is_mistake = (action != WAIT) & (action != state[0])
        return state + xp.array([0, 1]), 1.0 * state[0] - is_mistake, False


class RandomLimit(gymnasium.Wrapper):
    """Truncates at random, so that the critic is trained on the steps that it bootstraps from."""

    def step(self, action):
        *outcome, truncated, info = self.env.step(action)
        return *outcome, truncated or bool(self.np_random.random() < 0.3), info


PROBLEMS = {"fused": Cue(), "stepped": lambda: RandomLimit(bm.to_gymnasium(Cue(), max_steps=99))}
each_driver = pytest.mark.parametrize("driver", PROBLEMS)


@cache
def trained(driver):
    return bm.learn(PROBLEMS[driver], RECURRENT, **OPTIONS)


def episode_of(cue):
    return [(cue, WAITING), (BLANK, WAITING), *[(BLANK, CHOOSING)] * 4]


@each_driver
def test_a_cue_is_remembered_by_each_episode_alone(driver):
    policy = trained(driver).policy
    first, second = policy.episode(), policy.episode()
    in_turn = [(first(*a), second(*b)) for a, b in zip(episode_of(0), episode_of(1), strict=True)]
    assert in_turn == [(WAIT, WAIT)] * 2 + [(0, 1)] * 4
    for given in policy, first:  # Each episode gets a new memory, even from a used function.
        assert set(bm.evaluate(Cue(), given, episodes=20, seed=0).returns) == {0, 6}


def values(driver, cue):
    run = trained(driver)
    carry = run.policy.initial_state(1)
    for observation, mask in episode_of(cue):
        yield run.value(observation, carry=carry)
        _, carry = run.policy.act([observation], carry, mask=[mask])


@pytest.mark.parametrize("cue", [0, 1])
def test_a_time_limit_is_bootstrapped_with_the_memory_of_its_episode(cue):
    # A step is the last with probability 0.3. If that were an ending, a cue of 1 would be worth
    # 1 / (1 - 0.8 * 0.7) = 2.3. With a cleared memory, the cues would be worth 1.4 and 3.6.
    assert list(values("stepped", cue))[:4] == pytest.approx([5 * cue] * 4, abs=0.4)


def test_the_compiled_loop_keeps_the_memory_for_a_bootstrap_and_then_clears_it():
    # At the last step the cues would differ by 1 after an ending, or with a cleared memory. The gap
    # is not quite 5, since the critic never trains on the step after a fixed limit.
    (*_, low), (*_, high) = values("fused", 0), values("fused", 1)
    assert high - low > 3
    # Each environment has taken 960 steps, so its episode has just ended.
    assert not trained("fused").state.train_state.carry.any()


class Unequal(gymnasium.Env):
    """Episodes of random lengths, which end in both ways."""

    observation_space, action_space = Box(-1, 1, (2,)), MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[::4]

    def step(self, action):
        seen = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return seen, 0.0, bool(seen[0] > 0.8), bool(seen[1] > 0.8), {}


@pytest.mark.parametrize("mode", [None, AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_training_recalls_what_acting_did_and_nothing_of_other_episodes(mode):
    seen = []

    class Watching(PPOLearner):
        def learn(self, xp, state, rollout, rng, iterations):
            self.rollout = rollout
            return super().learn(xp, state, rollout, rng, iterations)

        def optimise(self, xp, networks, batch, rng, learning_rate):
            seen.append((self, networks.weights, batch))
            return networks, np.float32(0)

    class Watched(bm.PPO):
        learner = Watching

    problem = mode and SyncVectorEnv([Unequal] * 3, autoreset_mode=mode)
    settings = dict(copies=3, round_steps=60, sequence_length=8, normalise_observations=False)
    run = bm.learn(
        problem or Unequal, Watched(recurrent=True, **settings), **OPTIONS | {"steps": 99}
    )
    assert run.steps == 2 * 3 * 21  # 20 steps are rounded up to three sequences of 7.
    learner, weights, batch = seen[-1]
    steps = flatten_batch(learner.rollout)
    steps = tree_map(lambda part: part[steps.valid], steps)
    assert 5 < (steps.elapsed == 0).sum() < 30
    np.testing.assert_array_equal(steps.carry.any(axis=1), steps.elapsed > 0)
    unrolled = Program(lambda *inputs: learner.bind(*inputs)[1])(np, weights, batch)
    single = learner.memory.to_steps(batch)
    acted, _ = learner.actor.bind(np, weights).recall(single.observation, single.carry)
    np.testing.assert_allclose(unrolled.observation.continuous, acted.continuous, atol=1e-5)


@each_driver
def test_a_run_resumes_in_mid_episode_and_its_policy_is_saved(driver, tmp_path, caplog):
    problem, whole = PROBLEMS[driver], trained(driver)
    broken(problem, RECURRENT, tmp_path, at=7_000, **OPTIONS)
    assert_same(bm.resume(tmp_path, problem=problem), whole)
    policies = bm.load(tmp_path).policy, whole.policy
    carries = [it.act([1], it.initial_state(1), mask=[WAITING])[1] for it in policies]
    np.testing.assert_array_equal(*carries)
    assert not caplog.text


def test_a_call_without_the_memory_is_refused():
    run = trained("stepped")
    policy, inputs = run.policy, {"mask": CHOOSING}
    for call in policy, policy.probabilities, policy.sample, run.value:
        with pytest.raises(bm.BellmarkError, match="has memory"):
            call(BLANK, **inputs)
    with pytest.raises(bm.BellmarkError, match=r"policy\.episode\(\)"):
        policy.batch([BLANK], mask=[CHOOSING])
    for carry in None, policy.initial_state(2):
        with pytest.raises(bm.BellmarkError, match=r"initial_state\(1\)"):
            policy.act([BLANK], carry, mask=[CHOOSING])


def test_a_fresh_run_starts_from_a_policy_with_memory():
    initial, options = trained("stepped").policy, OPTIONS | {"steps": 1_024}
    run = bm.learn(PROBLEMS["stepped"], "ppo:critic_warm_up=512", **options, initial=initial)
    assert set(bm.evaluate(Cue(), run, episodes=10, seed=0).returns) == {0, 6}
    assert bm.evaluate(Cue(), run, episodes=10, seed=0, sample=True).returns.max() == 6
    with pytest.raises(bm.BellmarkError, match="Fine-tune it with ppo"):
        bm.learn(PROBLEMS["stepped"], "a2c", **options, initial=initial)


def test_onnx_takes_and_returns_the_memory(tmp_path):
    bm.export(trained("fused"), tmp_path / "cue.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "cue.onnx")
    memory, taken = np.zeros((2, session.get_inputs()[-1].shape[1]), np.float32), []
    for both in zip(episode_of(0), episode_of(1), strict=True):
        observation, mask = map(np.array, zip(*both, strict=True))
        inputs = {"observation": observation, "mask": mask, "memory": memory}
        action, memory = session.run(["action", "next_memory"], inputs)
        taken.append(action.tolist())
    assert taken == [[WAIT, WAIT]] * 2 + [[0, 1]] * 4


class Flash(gymnasium.Env):
    """A bright or dark image is shown once, and then both parts of the action must tell which."""

    observation_space = Dict(image=Box(0, 255, (8, 8, 1), np.uint8), time=Discrete(3))
    action_space = Dict(side=Discrete(2), level=Box(-1, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.shown(self.cue, 0), {}

    def step(self, action):
        self.time += 1
        reward = (action["side"] == self.cue) + action["level"][0] * (2 * self.cue - 1)
        return self.shown(0, self.time), float(reward) * (self.time == 2), self.time == 2, False, {}

    @staticmethod
    def shown(cue, time):
        return {"image": np.full((8, 8, 1), 255 * cue, np.uint8), "time": time}


class Brightness(bm.Network):
    def init(self, random, example, outputs):
        return random.normal(size=outputs)

    def apply(self, xp, weights, features):
        return features.parts["image"].mean(axis=(1, 2)) * weights


@pytest.mark.parametrize("network", [None, Brightness()])
def test_images_dicts_and_custom_networks_are_remembered(network, tmp_path):
    small = dict(round_steps=256, sequence_length=4, memory_size=16, shared=network is None)
    config = bm.PPO(recurrent=True, actor_pace=None if network is None else 2, **small)
    run = bm.learn(Flash, config, **OPTIONS | {"steps": 3_000}, network=network)
    for cue in 0, 1:
        act = run.policy.episode()
        act(Flash.shown(cue, 0))
        action = act(Flash.shown(0, 1))
        assert (action["side"], action["level"][0] > 0) == (cue, cue)
    if network is None:
        bm.export(run, tmp_path / "flash.onnx")  # It raises unless onnxruntime agrees.


def test_the_curve_is_scored_against_the_optimum_of_a_hidden_model():
    # A look pays nothing and shows the side. The next step shows nothing, and then the right door
    # pays 1 and the wrong one -1. So the optimum is 0.8 ** 2, and without memory it is 0.
    def outcomes(state, action):
        side, time = state
        yield 1, (side, time + 1), (1 if action == side else -1) * (time == 2)

    def observe(action, state):
        yield 1, state[0] if state[1] == 1 else "dark"

    start = {("left", 0): 0.5, ("right", 0): 0.5}
    doors = bm.from_function(outcomes, lambda it: ["left", "right"] * (it[1] < 3), start=start)
    hidden = bm.partially_observed(doors, observe)
    run = bm.learn(hidden, RECURRENT, **OPTIONS | {"steps": 4_000})
    assert run.curve["regret_bound"][-1] == pytest.approx(0, abs=1e-3)
    assert bm.evaluate(hidden, run, discount=0.8).mean == pytest.approx(0.64)
    act = run.policy.episode()
    assert [act(seen) for seen in (None, "right", "dark")][-1] == "right"
    assert bm.evaluate(hidden, act, discount=0.8).mean == pytest.approx(0.64)
    untrained = bm.learn(hidden, bm.PPO(recurrent=True, step_size=0), **OPTIONS | {"steps": 1})
    lost = 0.64 - bm.evaluate(hidden, untrained, discount=0.8, seed=0).mean
    assert 0.5 < lost <= untrained.curve["regret_bound"][-1] < lost + 0.3


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bm.PPO(memory_size=8), "Add recurrent=True"),
        (lambda: bm.PPO(recurrent=True, memory_size=7), "even number"),
        (lambda: bm.A2C(recurrent=True), "in the config of PPO"),
        (lambda: bm.learn("CartPole-v1", "RecurrentPPO", steps=1), "mean 'ppo:recurrent=true'"),
        (lambda: bm.learn("inventory", RECURRENT, steps=1), "needs no memory"),
    ],
)
def test_settings_that_cannot_work_are_refused(attempt, message):
    with pytest.raises(bm.BellmarkError, match=message):
        attempt()
