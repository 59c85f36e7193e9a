from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import bellmark as bm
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
def test_every_kind_of_observation_is_seen(kind):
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
def test_actions_that_do_not_suit_name_an_algorithm_that_takes_them(algorithm, space, advice):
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
