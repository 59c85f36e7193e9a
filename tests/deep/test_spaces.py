from functools import partial

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import bellmark as bm
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.convolution import convolve
from bellmark.deep.networks.observations import Encoder
from bellmark.deep.task import DeepTask
from tests.deep.probes import LEFT, Endless, Matching, learnt


class Hidden(gymnasium.Env):
    """Pays for naming which of two observations it shows."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, shown):
        self.observation_space, self.shown = space, shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.secret = int(self.np_random.integers(2))
        return self.shown[self.secret], {}

    def step(self, action):
        return self.shown[self.secret], float(action == self.secret), True, False, {}


def picture(shape, corner):
    image = np.zeros(shape, np.uint8)
    image[(slice(3) if corner else slice(-3, None),) * len(shape)] = 255
    return image


def nested(number):
    return {"far": np.float32([1e6]), "inner": (4, np.int8([1, 0]), np.array([1, number]))}


NESTED = spaces.Dict(
    far=spaces.Box(0, np.inf, (1,)),
    inner=spaces.Tuple(
        [spaces.Discrete(2, start=3), spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]
    ),
)
SEEN = spaces.Dict(camera=spaces.Box(0, 255, (3, 8, 8), np.uint8), speed=spaces.Box(0, 1, (1,)))
OBSERVATIONS = {
    "discrete": (spaces.Discrete(3, start=-1), [-1, 1]),
    "nested": (NESTED, [nested(0), nested(2)]),
    "image and number": (SEEN, [{"camera": picture((3, 8, 8), n), "speed": [0.5]} for n in (0, 1)]),
    "screen": (spaces.Box(0, 255, (36, 40), np.uint8), [picture((36, 40), n) for n in (0, 1)]),
}


@pytest.mark.parametrize("kind", OBSERVATIONS)
def test_every_kind_of_observation_reaches_the_network(kind):
    space, shown = OBSERVATIONS[kind]
    algorithm = bm.DQN(warm_up=100, hidden=(32,), step_size=1e-3, batch_size=32)
    policy = learnt(partial(Hidden, space, shown), algorithm, 1_200).policy
    assert [policy(observation) for observation in shown] == [0, 1]
    assert policy.batch(shown).tolist() == [0, 1]
    batch = gymnasium.vector.utils.create_empty_array(space, 2)
    assert policy.batch(gymnasium.vector.utils.concatenate(space, shown, batch)).tolist() == [0, 1]


def test_several_choices_at_once_with_masks():
    class Dials(Endless):
        def action_masks(self):
            return [1, 1, 1, 1, 0]

        def outcome(self, action):
            assert self.action_space.contains(action)
            assert action[1] != 12
            return -1, float(action[1] - action[0]), True, False

    space = spaces.MultiDiscrete([2, 3], start=[1, 10])
    policy = learnt(partial(Dials, space), "ppo", 4_000).policy
    assert policy(LEFT, mask=[1, 1, 1, 1, 0]).tolist() == [1, 11]
    assert policy(LEFT, mask=([0, 1], [1, 0, 0])).tolist() == [2, 10]


@pytest.mark.parametrize(
    ("algorithm", "space", "advice"),
    [
        ("dqn", spaces.Box(0, 1, (1,)), "Use SAC"),
        ("dqn", spaces.MultiDiscrete([2, 2]), "Use PPO"),
        ("sac", spaces.Discrete(2), "Use DQN"),
        ("td3", spaces.Box(-np.inf, np.inf, (1,)), "finite bounds.*Use PPO"),
        ("ppo", spaces.Text(3), "no algorithm takes"),
    ],
)
def test_actions_that_are_unsupported_name_an_algorithm_that_takes_them(algorithm, space, advice):
    with pytest.raises(bm.BellmarkError, match=advice):
        learnt(partial(Matching, space), algorithm)


def test_observations_of_no_fixed_size_are_refused():
    with pytest.raises(bm.BellmarkError, match=r"Text at \['name'\]"):
        learnt(partial(Hidden, spaces.Dict(name=spaces.Text(5)), None), "ppo")


@pytest.mark.parametrize(
    ("observation", "message"),
    [([1.0, 2.0], "not one"), ({"a": 1}, "not one"), ([np.nan], "NaN")],
)
def test_a_policy_refuses_what_is_not_an_observation(observation, message):
    policy = learnt(partial(Matching, spaces.Discrete(3, start=5)), "dqn", 1).policy
    with pytest.raises(bm.BellmarkError, match=message):
        policy(observation)


@pytest.mark.parametrize(
    ("space", "shown"),
    [
        (spaces.Box(0, 1, (2,)), [0.5]),
        (NESTED, {"far": [1.0]}),
        (spaces.Box(0, 255, (3, 8, 8), np.uint8), np.zeros((8, 8, 3), np.uint8)),
    ],
)
def test_an_environment_with_observations_outside_its_space_is_refused(space, shown):
    with pytest.raises(bm.BellmarkError, match="not one"):
        learnt(partial(Hidden, space, [shown] * 2), "ppo")
    with pytest.raises(bm.BellmarkError, match="not one"):
        Encoder(space).encode(np, *Encoder(space).batched([shown]))


@pytest.mark.parametrize(
    ("shape", "seen"),
    [
        ((8, 8, 12), (8, 8, 12)),
        ((12, 8, 8), (8, 8, 12)),
        ((3, 20, 10), (20, 10, 3)),
        ((10, 20, 3), (10, 20, 3)),
    ],
)
def test_channels_are_found_at_either_end(shape, seen):
    encoder = Encoder(spaces.Box(0, 1, shape))
    assert encoder.features(np, encoder.blank(1)).images[0].shape[1:] == seen


def test_a_mask_in_the_observation_may_be_a_tuple():
    parts = spaces.Tuple([spaces.MultiBinary(2), spaces.MultiBinary(3)])
    shown = [{"action_mask": ([1, 0], [0, 1, 1])}, {"action_mask": ([0, 1], [1, 0, 0])}]
    masks = Encoder(spaces.Dict(action_mask=parts)).encode_each(shown).mask
    assert masks.tolist() == [[1, 0, 0, 1, 1], [0, 1, 1, 0, 0]]


def test_a_compiled_loop_marks_a_discrete_value_that_is_outside_its_space():
    encode = partial(Encoder(spaces.MultiDiscrete([2, 2])).encode, jax.numpy, count=1)
    assert jax.jit(encode)(np.array([2, 1])).discrete.tolist() == [[-1, 3]]


@pytest.mark.parametrize(("window", "stride"), [(8, 4), (3, 1)])
def test_a_convolution_and_its_gradients_are_those_of_jax(window, stride):
    random = np.random.default_rng(0)
    image, kernel = (
        random.normal(size=shape).astype(np.float32)
        for shape in [(2, 14, 19, 3), (window, window, 3, 5)]
    )

    def reference(image, kernel):
        layout = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(
            image, kernel, (stride, stride), "VALID", dimension_numbers=layout
        )

    def with_gradients(convolve):
        result, backward = jax.vjp(convolve, image, kernel)
        return result, *backward(result)

    own = partial(convolve, jax.numpy, stride=stride)
    found, expected = jax.jit(lambda: (with_gradients(own), with_gradients(reference)))()
    for first, second in zip(found, expected, strict=True):
        np.testing.assert_allclose(first, second, atol=1e-3)
    np.testing.assert_allclose(convolve(np, image, kernel, stride), expected[0], atol=1e-3)


def test_the_users_network_learns_from_images():
    class Flat(bm.Network):
        runs_in_numpy = True

        def init(self, random, example, outputs):
            return np.zeros((example.images[0].size, outputs))

        def apply(self, xp, parameters, features):
            return features.images[0].reshape(len(features.vector), -1) @ parameters

    space, shown = OBSERVATIONS["image and number"]
    run = learnt(partial(Hidden, space, shown), "dqn:warm_up=100", 1_000, network=Flat())
    assert run.policy.batch(shown).tolist() == [0, 1]


def test_the_default_replay_buffer_shrinks_for_large_observations():
    def capacity(space, **kind):
        task = DeepTask(encoder=Encoder(space), actions=make_actions(Hidden.action_space), **kind)
        return bm.DQN().resolve(task).capacity

    screens = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    assert capacity(spaces.Box(0, 1, (2**14,)), discount=1) == 2**32 // (2 * 4 * 2**14)
    assert capacity(screens, discount=1, stacked=True) == 500_000
    assert capacity(screens, discount=1, compiled=True) == 2**32 // (2 * 4 * 84 * 84)
