"""Dict and Tuple actions, and networks that read an observation by key."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

import bellmark as bm
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.model import FlatModule
from bellmark.deep.networks.observations import Encoder
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.task import DeepTask
from bellmark.plotting.run_policy import plot_run_policy
from tests.deep.probes import LEFT, RIGHT, Probe, learnt
from tests.store.stopping import assert_same, broken

CONTROLS = spaces.Dict(
    {
        "gear": spaces.Discrete(3, start=1),
        "arm": spaces.Tuple([spaces.Box(2, 6, (1,)), spaces.MultiBinary(2)]),
    }
)
MASK = {"gear": np.int8([1, 1, 0]), "arm": (None, np.int8([1, 1, 1, 1]))}


class Machine(Probe):
    """Every control should be low at LEFT and high at RIGHT, but third gear is forbidden."""

    starts = (-1, 1)

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"action_mask": MASK}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": MASK}

    def outcome(self, action):
        assert self.action_space.contains(action)
        assert action["gear"] != 3
        (reach,), switches = action["arm"]
        return (
            self.side,
            self.side * float(action["gear"] + reach / 2 + switches.sum()),
            True,
            False,
        )


def test_ppo_learns_resumes_and_exports_discrete_and_continuous_parts_together(tmp_path):
    make, options = partial(Machine, CONTROLS), dict(steps=6_000, seed=0, checkpoints=2)
    whole = bm.learn(make, "ppo", **options)
    broken(make, "ppo", tmp_path / "run", at=3_500, **options)
    assert_same(bm.resume(tmp_path / "run", problem=make), whole)

    policy = bm.load(tmp_path / "run").policy
    low, high = policy(LEFT, mask=MASK), policy(RIGHT, mask=MASK)
    assert CONTROLS.contains(low)
    assert (low["gear"], [*low["arm"][1]], high["gear"], [*high["arm"][1]]) == (
        1,
        [0, 0],
        2,
        [1, 1],
    )
    assert low["arm"][0] < 2.5 < 5.5 < high["arm"][0]
    assert bm.evaluate(make, policy, episodes=4, seed=0).returns.max() > 6.7  # 2 + 6 / 2 + 2

    masks = np.array([[1, 1, 1, 1, 1, 1, 0], [1, 1, 1, 1, 1, 0, 0]], bool)  # The keys are sorted.
    batch = policy.batch([RIGHT, RIGHT], mask=masks)
    assert batch["gear"].tolist() == [2, 1]
    assert policy.batch([], mask=masks[:0])["arm"][0].shape == (0, 1)
    runtime = pytest.importorskip("onnxruntime")
    bm.export(policy, tmp_path / "policy.onnx")
    found = runtime.InferenceSession(tmp_path / "policy.onnx").run(
        ["action.gear", "action.arm.0", "action.arm.1"],
        {"observation": np.float32([RIGHT, RIGHT]), "mask": masks},
    )
    for exported, expected in zip(found, (batch["gear"], *batch["arm"]), strict=True):
        np.testing.assert_allclose(exported, expected, rtol=1e-5)

    vector = gymnasium.vector.SyncVectorEnv([make] * 16)
    assert bm.learn(vector, "ppo", steps=1_024, seed=0).policy.needs_mask


def test_a_hybrid_distribution_is_the_product_of_its_parts():
    actions = make_actions(spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.Discrete(2)]))
    old = actions.distribution(np, np.array([[*np.log([0.25, 0.75]), 0.5]]), None, np.log([2.0]))
    new = actions.distribution(np, np.zeros((1, 3)), None, np.log([2.0]))
    choice, number = stats.bernoulli(0.75), stats.norm(0.5, 2)
    log_prob = actions.log_prob(np, old, np.array([[1, 0.1]]))
    assert log_prob == pytest.approx([choice.logpmf(1) + number.logpdf(0.1)])
    assert actions.entropy(np, old) == pytest.approx([choice.entropy() + number.entropy()])
    kl = stats.entropy([0.25, 0.75], [0.5, 0.5]) + 0.5**2 / (2 * 2**2)
    assert actions.kl_divergence(np, old, new) == pytest.approx([kl])


def test_a_dict_of_boxes_is_scaled_part_by_part():
    space = spaces.Dict({"crates": spaces.Box(0, 9, (2,), np.int64), "speed": spaces.Box(2, 6, ())})
    actions = make_actions(space)
    batch = actions.to_space(np, np.float32([[-1, 0.3, 0.5]]))
    assert (batch["crates"].tolist(), batch["speed"].tolist()) == ([[0, 6]], [5])
    assert actions.from_space({"speed": 3, "crates": [9, 0]}).tolist() == [[1, -1, -0.5]]
    bm.SAC().check_actions(actions)


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_off_policy_learners_refuse_a_mix_and_name_those_that_take_it(algorithm):
    with pytest.raises(bm.BellmarkError, match=r"the actions are Dict.*Use PPO, A2C or TRPO\."):
        learnt(partial(Machine, CONTROLS), algorithm)


def test_a_network_sees_each_part_by_its_key():
    class Spy(bm.Network):
        runs_in_numpy = True

        def init(self, random, example, outputs):
            return np.zeros(example.parts["arm"][1].shape[1:])

        def apply(self, xp, weights, features):
            self.seen = features
            return xp.zeros((1, 1))

    parts = dict(camera=spaces.Box(0, 255, (3, 8, 8), np.uint8), day=spaces.Discrete(3, start=1))
    arm = spaces.Tuple([spaces.MultiDiscrete([2, 2]), spaces.Box(0, 9, (2, 2))])
    encoder = Encoder(spaces.Dict(parts | {"arm": arm, "fuel": spaces.Box(0, 9, ())}))
    shown = dict(camera=np.full((3, 8, 8), 255), day=2, arm=([1, 0], [[1, 2], [3, 4]]), fuel=5)
    module = FlatModule(spy := Spy(), encoder, [1], action_size=1)
    actor = module.bind(np, module.init(np.random.default_rng(0)))
    actor.apply(encoder.encode_each([shown]), np.float32([[0.5]]))

    seen = spy.seen.parts
    assert [part.tolist() for part in seen["arm"]] == [[[0, 1, 1, 0]], [[[1, 2], [3, 4]]]]
    assert (seen["day"].tolist(), seen["fuel"].tolist()) == ([[0, 1, 0]], [[5]])
    np.testing.assert_allclose(seen["camera"], np.ones((1, 8, 8, 3)))
    assert spy.seen.action.tolist() == [[0.5]]


class Gauges(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, keys):
        self.observation_space = spaces.Dict([(key, spaces.Box(0, 1, (1,))) for key in keys])

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


def test_a_network_is_not_given_its_columns_in_another_order():
    first, second = Gauges("ab"), Gauges("ba")
    assert first.observation_space == second.observation_space
    dqn, options = bm.DQN(round_steps=4, capacity=8), dict(steps=4, discount=0.9)
    run = bm.learn(first, dqn, **options)
    for given in {"initial": run}, {"evaluation_environment": first}:
        with pytest.raises(bm.BellmarkError, match="order of their keys"):
            bm.learn(second, dqn, **options, **given)
    with pytest.raises(bm.BellmarkError, match="same spaces"):
        bm.learn(second, run, steps=4)
    assert bm.learn(Gauges("ab"), run, steps=4).steps == 8


@pytest.mark.parametrize(
    ("actions", "algorithm"),
    [(CONTROLS, bm.PPO()), (spaces.Discrete(2), bm.PPO(recurrent=True))],
)
def test_a_report_draws_no_slice_of_a_policy_with_parts_or_memory(actions, algorithm):
    task = DeepTask(
        encoder=Encoder(spaces.Box(-1, 1, (2,))), actions=make_actions(actions), discount=1
    )
    learner = algorithm.learner(algorithm.resolve(task), task)
    policy = NetworkPolicy(learner, learner.init(np.random.default_rng(0)))
    assert plot_run_policy(replace(bm.Run.not_started(algorithm, 0), policy=policy)) is None
