"""Exported networks choose, in onnxruntime, as their policies do."""

import sys

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

import bellmark as bm
from bellmark.core.learning.registry import algorithm_config
from bellmark.deep.alpha_zero.evaluator import ResNetEvaluator
from bellmark.deep.alpha_zero.network import ResNet
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.observations import Encoder
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.task import DeepTask
from bellmark.search.policy import GamePolicy

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

NUMBERS = spaces.Box(100, 300, (3,))
RANGE = spaces.Box(np.float32([2, -10]), np.float32([6, 0]))
COUNT = 200


def policy_for(algorithm, observations, actions, masked=False, network=None):
    """Return a policy with random weights and a normaliser that matters, without training."""
    task = DeepTask(
        encoder=Encoder(observations),
        actions=make_actions(actions),
        discount=0.9,
        masked=masked,
        network=network,
    )
    config = algorithm_config(algorithm)
    learner, random = config.learner(config.resolve(task), task), np.random.default_rng(0)
    state = learner.init(random)
    weights = learner.actor_weights(state.networks)
    weights += random.normal(0, 0.2 if len(weights) < 50_000 else 0.02, weights.shape)
    if state.normaliser is not None:
        seen = task.encoder.encode_each(samples(observations))
        state = state._replace(normaliser=state.normaliser.update(np, seen))
    return NetworkPolicy(learner, state)


def samples(space, count=COUNT):
    space.seed(1)
    return [space.sample() for _ in range(count)]


def batched(space, members):
    return concatenate(space, members, create_empty_array(space, len(members)))


@pytest.fixture
def exported(tmp_path):
    def session_for(policy):
        bm.export(policy, tmp_path / "policy.onnx")
        onnx.checker.check_model(tmp_path / "policy.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "policy.onnx")

    return session_for


def assert_same(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "actions"),
    [
        *((name, spaces.Discrete(3, start=5)) for name in ("dqn:duelling=true", "a2c", "trpo")),
        *((name, RANGE) for name in ("ppo", "ddpg", "td3", "d4pg", "sac")),
        ("ppo", spaces.MultiDiscrete([2, 4, 3], start=[1, 0, -1])),
        ("ppo", spaces.MultiBinary(3)),
        ("ppo", spaces.Box(0, 9, (2, 2), np.int32)),
        ("ppo", spaces.Box(-np.inf, np.inf, (2,))),
    ],
    ids=str,
)
def test_raw_observations_give_the_environments_own_actions(exported, algorithm, actions):
    policy, seen = policy_for(algorithm, NUMBERS, actions), np.array(samples(NUMBERS))
    session = exported(policy)
    (found,) = session.run(["action"], {"observation": seen})
    assert_same(found, policy.batch(seen))
    assert all(map(actions.contains, found))
    assert session.run(None, {"observation": seen[:1]})[0].shape == (1, *actions.shape)


def test_a_saved_run_is_exported(exported, tmp_path):
    run = bm.learn("CartPole-v1", "ppo", steps=2000, seed=0, out=tmp_path / "run")
    seen = np.random.default_rng(0).normal(0, 0.1, (COUNT, 4)).astype(np.float32)
    assert_same(
        exported(tmp_path / "run").run(None, {"observation": seen})[0], run.policy.batch(seen)
    )


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_each_key_and_the_mask_is_an_input(exported, algorithm):
    space = spaces.Dict(
        action=spaces.Discrete(4, start=-1),
        camera=spaces.Box(0, 255, (10, 10, 3), np.uint8),
        gauges=spaces.Dict(fuel=NUMBERS, lamps=spaces.MultiBinary(2)),
        pair=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 1, ())]),
    )
    policy, members = policy_for(algorithm, space, spaces.Discrete(5), True), samples(space)
    mask = np.random.default_rng(0).uniform(size=(COUNT, 5)) < 0.4
    mask[np.arange(COUNT), np.arange(COUNT) % 5] = True
    batch = batched(space, members)
    inputs = {
        "action": batch["action"],
        "camera": batch["camera"],
        "gauges.fuel": batch["gauges"]["fuel"],
        "gauges.lamps": batch["gauges"]["lamps"],
        "pair.0": batch["pair"][0],
        "pair.1": batch["pair"][1],
        "mask": mask,
    }
    (found,) = exported(policy).run(["action_"], inputs)
    assert_same(found, policy.batch(members, mask))
    assert mask[np.arange(COUNT), found].all()


def test_a_mask_inside_the_observation_needs_no_other(exported):
    space = spaces.Dict(action_mask=spaces.MultiBinary(3), level=spaces.Discrete(7))
    session = exported(policy_for("ppo", space, spaces.Discrete(3), masked=True))
    only = np.eye(3, dtype=np.int8)
    assert session.run(None, {"action_mask": only, "level": np.arange(3)})[0].tolist() == [0, 1, 2]


def test_a_stack_of_frames(exported):
    space = spaces.Box(0, 255, (4, 40, 44), np.uint8)
    policy, seen = policy_for("ppo:hidden=16", space, RANGE), np.array(samples(space, 5))
    assert_same(exported(policy).run(None, {"observation": seen})[0], policy.batch(seen))


def test_rounding_to_32_bits_leaves_no_action_outside_its_range(exported):
    actions = spaces.Box(-0.1, 0.1, (1,), np.float64)
    policy = policy_for("ppo", NUMBERS, actions)
    (found,) = exported(policy).run(None, {"observation": np.array(samples(NUMBERS))})
    assert 0.0999 < np.abs(found.astype(float)).max() <= 0.1


def test_a_games_network(exported):
    resnet, random = (
        ResNet(3, 4, 2, 13, 1, 8, 2, cell_targets=1, global_targets=1),
        np.random.default_rng(1),
    )
    weights = random.normal(0, 0.1, len(resnet.initial_weights(random))).astype(np.float32)
    network = ResNetEvaluator(resnet, weights)
    planes = random.uniform(size=(32, 3, 4, 2)).astype("f4")
    session = exported(GamePolicy(network, "a game", None))
    logits, values = network(planes.reshape(32, 12, 2))
    assert_same(session.run(["logits"], {"planes": planes})[0], logits)
    assert_same(session.run(["value"], {"planes": planes})[0], values.astype("f4"))


class Borrowed(bm.Network):
    def init(self, random, example, outputs):
        import equinox as eqx

        keys = jax.random.split(jax.random.key(0))
        return eqx.nn.Sequential(
            [
                eqx.nn.Conv2d(3, 2, 3, padding=1, key=keys[0]),
                eqx.nn.MaxPool2d(2, 2),
                eqx.nn.AvgPool2d(2, 2),
                eqx.nn.Lambda(jax.numpy.ravel),
                eqx.nn.LayerNorm(8),
                eqx.nn.Lambda(lambda x: jax.nn.softmax(x) + jax.nn.gelu(x) + jax.nn.softplus(x)),
                eqx.nn.Lambda(lambda x: jax.nn.relu(x) + jax.nn.elu(x) + jax.nn.silu(x)),
                eqx.nn.Linear(8, outputs, key=keys[1]),
            ]
        )

    def apply(self, xp, parameters, features):
        return jax.vmap(parameters)(features.images[0].transpose(0, 3, 1, 2))


def test_the_users_own_network(exported):
    pytest.importorskip("equinox")
    space = spaces.Box(0, 255, (8, 8, 3), np.uint8)
    policy, seen = policy_for("ddpg", space, RANGE, network=Borrowed()), samples(space, 128)
    assert_same(exported(policy).run(None, {"observation": np.array(seen)})[0], policy.batch(seen))


class Linear(bm.Network):
    runs_in_numpy = True

    def __init__(self, change):
        self.change = change

    def init(self, random, example, outputs):
        return random.normal(size=(example.vector.shape[1], outputs))

    def apply(self, xp, parameters, features):
        return self.change(xp, features.vector) @ parameters


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda xp, rows: xp.sort(rows, axis=1), "uses JAX's sort"),
        (lambda xp, rows: rows - rows.mean(axis=0), "chose differently"),
    ],
)
def test_a_network_that_cannot_be_matched_is_not_written(tmp_path, change, message):
    policy = policy_for("ddpg", NUMBERS, RANGE, network=Linear(change))
    with pytest.raises(bm.BellmarkError, match=message):
        bm.export(policy, tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


class Skewed(Linear):
    """Its last output is 0.1% larger in JAX than in NumPy."""

    def apply(self, xp, parameters, features):
        return features.vector @ parameters * np.float32([1, 1 if xp is np else 1.001])


@pytest.mark.parametrize(
    ("low", "high"), [([-1000, -1], [1000, 1]), ([-1, -1e-6], [1, 1e-6]), ([-1, 100], [1, 102])]
)
def test_the_check_has_a_tolerance_for_each_dimension(tmp_path, low, high):
    actions = spaces.Box(np.float32(low), np.float32(high))
    bm.export(policy_for("ddpg", NUMBERS, actions), tmp_path / "sound.onnx")
    with pytest.raises(bm.BellmarkError, match="chose differently"):
        bm.export(policy_for("ddpg", NUMBERS, actions, network=Skewed(None)), tmp_path / "a.onnx")


def as_on_a_gpu(operand):
    """Round a batch to TF32 unless full precision is asked for. The graph is traced on one row."""
    if len(operand) == 1 or jax.default_matmul_precision.value == "highest":
        return operand
    return jax.lax.reduce_precision(operand, exponent_bits=8, mantissa_bits=10)


def test_tf32_does_not_fail_the_check_of_a_games_network(exported, monkeypatch):
    convolve = jax.lax.conv_general_dilated
    monkeypatch.setattr(
        jax.lax,
        "conv_general_dilated",
        lambda signal, *rest, **named: convolve(as_on_a_gpu(signal), *rest, **named),
    )
    resnet, random = ResNet(3, 3, 2, 9, 1, 6, 2), np.random.default_rng(1)
    weights = random.normal(0, 0.3, len(resnet.initial_weights(random))).astype(np.float32)
    session = exported(GamePolicy(ResNetEvaluator(resnet, weights), "a game", None))
    assert session.run(["logits"], {"planes": np.ones((1, 3, 3, 2), "f4")})[0].shape == (1, 9)


def test_tf32_does_not_fail_the_check_of_a_compiled_policy(exported):
    network = Linear(lambda xp, rows: as_on_a_gpu(rows))
    network.runs_in_numpy = False
    policy = policy_for("ddpg", NUMBERS, RANGE, network=network)
    seen = np.array(samples(NUMBERS, 128))
    rounded = policy.batch(seen)  # This compiles a program of the size that the check uses.
    (found,) = exported(policy).run(None, {"observation": seen})
    assert 1e-4 < np.abs(found - rounded).max() < 0.1


@pytest.mark.parametrize(
    ("low", "kind", "taken"),
    [(1e3, "f8", "f4"), (1.7e9, "f8", "f8"), (1.7e9, "i8", "i8"), (1.7e9, "i4", "i4")],
)
def test_an_input_is_float64_only_where_float32_would_lose_it(exported, low, kind, taken):
    space = spaces.Dict(
        action_mask=spaces.Box(0, 1, (3,), np.int64), time=spaces.Box(low, low + 9, (2,), kind)
    )
    policy, batch = (
        policy_for("ppo", space, spaces.Discrete(3), True),
        batched(space, samples(space)),
    )
    batch["action_mask"][:, 0] = 1
    batch["time"] = batch["time"].astype(taken)
    assert_same(exported(policy).run(None, batch)[0], policy.batch(batch))


def test_refusals_give_the_remedy(tmp_path, monkeypatch):
    policy = policy_for("ppo", gymnasium.make("CartPole-v1").observation_space, RANGE)
    with pytest.raises(bm.BellmarkError, match=r"ends in \.onnx"):
        bm.export(policy, tmp_path / "policy.csv")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(bm.BellmarkError, match=r'pip install "bellmark\[onnx\]"'):
        bm.export(policy, tmp_path / "policy.onnx")
