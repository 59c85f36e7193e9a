from copy import deepcopy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import bellmark as bm
from bellmark.tabular.drivers import on_environment
from tests.tabular.worlds import OneShot, Script


def learnt(env, algorithm="q-learning", steps=2_000, **options):
    return bm.learn(env, algorithm, steps=steps, seed=0, discount=0.9, **options)


def test_an_id_is_stepped_and_its_policy_is_exactly_optimal():
    run = learnt("CliffWalking-v1", steps=30_000)
    assert run.value(36) == pytest.approx(-7.4581, abs=0.01)
    assert bm.evaluate(bm.from_gymnasium("CliffWalking-v1", discount=0.9), run.policy).regret == 0
    assert bm.evaluate("CliffWalking-v1", run.policy, episodes=2).mean == -13
    assert run.curve.columns == ["step", "episodes", "mean_reward", "mean_return"]


def test_a_seed_fixes_the_environment_too_whatever_the_checkpoints():
    first, second = (learnt("FrozenLake-v1", checkpoints=count) for count in (1, 17))
    assert first.curve["episodes"][-1] == second.curve["episodes"][-1]
    assert [first.q(state) for state in range(16)] == [second.q(state) for state in range(16)]


def test_actions_and_observations_that_start_above_zero():
    env = OneShot(
        spaces.Discrete(2, start=-4), spaces.Discrete(3, start=5), lambda o, a: a == o + 10
    )
    assert learnt(env).policy.batch([-4, -3, 99]) == [6, 7, 5]
    assert set(env.taken) == {5, 6, 7}


def test_a_box_of_actions_is_used_from_end_to_end():
    env = OneShot(spaces.Discrete(1), spaces.Box(2, 6, (1,)), lambda _, a: -abs(a[0] - 5))
    assert learnt(env).policy(0).tolist() == [5]
    assert all(map(env.action_space.contains, env.taken))
    assert (np.min(env.taken), np.max(env.taken)) == (2, 6)


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([2, 3], start=[1, 4]),
        spaces.MultiDiscrete([2, 3], start=[126, 4], dtype=np.int8),
        spaces.MultiBinary(2),
        spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2, start=3)]),
    ],
    ids=str,
)
def test_compound_actions(space):
    env = OneShot(spaces.Discrete(1), space, lambda _, action: action[0] - action[1])
    best = learnt(env).policy(0)
    assert all(map(space.contains, env.taken))
    assert best[0] - best[1] == max(action[0] - action[1] for action in env.taken)


@pytest.mark.parametrize(
    ("space", "part"),
    [
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]), 1),
        (spaces.MultiDiscrete([3, 2]), 1),
        (spaces.Box(0, 1, (2, 2), np.int8), (1, 0)),
        (spaces.Dict(lamp=spaces.Discrete(2), dials=spaces.MultiBinary(2)), "lamp"),
    ],
    ids=str,
)
def test_compound_observations(space, part):
    policy = learnt(OneShot(space, spaces.Discrete(2), lambda o, a: a == o[part])).policy
    observations = [space.sample() for _ in range(20)]
    assert policy.batch(observations) == [observation[part] for observation in observations]


class Counter(gymnasium.Env):
    """Counts to 3 in one array, which it edits in place."""

    action_space = spaces.Discrete(1)

    def __init__(self, dtype):
        self.observation_space, self._count = spaces.Box(0, 3, (1,), dtype), np.zeros(1, dtype)

    def reset(self, *, seed=None, options=None):
        self._count[0] = 0
        return self._count, {}

    def step(self, action):
        self._count += 1
        return self._count, 1, self._count[0] == 3, False, {}


@pytest.mark.parametrize(("dtype", "features"), [(np.int64, None), (np.float32, bm.Bins(4))])
def test_an_observation_that_is_edited_in_place(dtype, features):
    run = learnt(Counter(dtype), features=features)
    assert [run.value([count]) for count in range(3)] == pytest.approx([2.71, 1.9, 1])


class PlainCounter(Counter):
    """Counts 0, 10, 20, 30 in Python's own integers."""

    def __init__(self):
        super().__init__(np.int64)
        self.observation_space = spaces.Box(0, 30, (), np.int64)

    def reset(self, *, seed=None, options=None):
        return int(super().reset()[0][0]), {}

    def step(self, action):
        count, *rest = super().step(action)
        return 10 * int(count[0]), *rest


def test_a_plain_integer_goes_into_its_bin():
    run = learnt(PlainCounter(), features=bm.Bins(4))
    assert [run.value(count) for count in (0, 10, 20)] == pytest.approx([2.71, 1.9, 1])


class Menu(gymnasium.Env):
    """One observation, in which a different action is forbidden each time. Action n pays n."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._mask = np.arange(3) != self.np_random.integers(3)
        return 0, {}

    def action_masks(self):
        return self._mask

    def step(self, action):
        assert self._mask[action]
        return 0, action, True, False, {}


def test_a_mask_may_change_from_visit_to_visit():
    run = learnt(Menu())
    assert run.q(0) == {0: 0, 1: 1, 2: 2}
    assert run.policy.batch([0, 0], mask=[[1, 1, 0], [1, 0, 1]]) == [1, 2]
    assert run.policy("never seen", mask=[0, 1, 1]) == 1
    with pytest.raises(bm.BellmarkError, match="each of the 3 actions"):
        run.policy(0, mask=[1, 1])


@pytest.mark.parametrize(
    ("counts", "mask", "best"),
    [
        ([2, 2], [1, 0, 1, 1], [3, 1]),
        ([2, 3], [0, 1, 1, 1, 0], [4, 1]),
        ([2, 3], ([0, 1], [1, 1, 0]), [4, 1]),
    ],
)
def test_a_mask_of_several_choices_has_the_entries_of_each_in_turn(counts, mask, best):
    env = OneShot(
        spaces.Discrete(1), spaces.MultiDiscrete(counts, start=[3, 0]), lambda _, a: sum(a)
    )
    env.action_masks = lambda: mask
    assert learnt(env).policy(0, mask=mask).tolist() == best
    assert {tuple(action) for action in env.taken} == {(best[0], 0), (best[0], 1)}


@pytest.mark.parametrize("features", [None, bm.Bins(8), bm.Tiles(4, tilings=16)], ids=str)
def test_the_whole_of_a_box_of_observations_is_told_apart(features):
    env = OneShot(
        spaces.Box(2, 6, (1,)), spaces.Discrete(4), lambda o, a: a == min(int(o[0]) - 2, 3)
    )
    policy = learnt(env, steps=5_000, features=features).policy
    assert policy.batch([[-50], [2], [2.5], [3.5], [4.5], [5.5], [6], [50]]) == [
        0,
        0,
        0,
        1,
        2,
        3,
        3,
        3,
    ]


def test_tiles_generalise_by_their_overlap():
    # Tiles are 1 wide, so a point 1/4 away shares 3 of 4, and one 1/2 away shares 2.
    features = bm.Tiles(4, tilings=4, low=0, high=4)
    agent = bm.Agent(["go"], bm.QLearning(step_size=1), features=features)
    agent.observe([2.1], "go", 8, terminated=True)
    assert [agent.value([x]) for x in (2.1, 2.35, 1.6, 3.1)] == [8, 6, 4, 0]


def test_an_observation_finds_its_cell_however_it_is_held():
    agent = bm.Agent(["go"], bm.QLearning(step_size=1), features=bm.Bins(4, low=[0, 0], high=4))
    agent.observe([0.5, 2.5], "go", 8, terminated=True)
    table = np.array([[0.5, 3.5], [2.5, 1.5]], np.float32)
    forms = table[:, 0], table[:, :1], table[:, 0].copy(), table[:, 0].astype(">f4")
    assert [agent.value(form) for form in (*forms, table[0])] == [8, 8, 8, 8, 0]
    for wrong in table, table.ravel(), np.float32([1, np.nan]):
        with pytest.raises(bm.BellmarkError, match="must be 2 numbers"):
            agent.value(wrong)


def test_a_part_without_bounds_is_still_told_apart():
    env = OneShot(
        spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2), lambda o, a: a == (o[0] > 0)
    )
    assert learnt(env).policy.batch([[-2], [-0.5], [0.5], [2]]) == [0, 0, 1, 1]


def test_tile_coding_drives_the_mountain_car():
    algorithm = bm.SarsaLambda()
    run = bm.learn("MountainCar-v0", algorithm, steps=40_000, seed=0, discount=1)
    assert bm.evaluate("MountainCar-v0", run.policy, episodes=10, seed=0).mean > -180


def test_an_environment_that_never_ends_is_learnt_for_its_average():
    env = bm.to_gymnasium(bm.problem("recycling-robot"))
    run = bm.learn(env, "q-learning", steps=20_000, seed=0, average=True)
    best = bm.solve(env.mdp, average=True)
    assert run.policy.batch([0, 1]) == best.policy.choices.tolist()


def test_a_run_continues_in_a_changed_environment():
    first = learnt(Script([0, (1, 4, "terminated")]), bm.QLearning(step_size=0.5), steps=1)
    second = bm.learn(Script([0, (1, 10, "terminated")]), first, steps=1)
    assert (first.value(0), second.value(0)) == (2, 6)
    assert second.curve.rows() == [(1, 1, 4, 4), (2, 2, 10, 10)]


def test_a_wrapper_that_resets_by_itself_joins_no_episodes():
    env = gymnasium.wrappers.Autoreset(Script([0, (1, 1, "truncated")], [5, (6, 7, "terminated")]))
    run = learnt(env, steps=100)
    assert (run.value(0), run.value(1), run.value(5)) == (1, 0, 7)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_is_refused(mode):
    with pytest.raises(bm.BellmarkError, match="cannot take a vector environment"):
        learnt(SyncVectorEnv([Menu] * 2, autoreset_mode=mode))


@pytest.mark.parametrize("reward", [float("nan"), float("inf"), None])
def test_a_reward_that_is_no_number_is_refused(reward):
    with pytest.raises(bm.BellmarkError, match=f"reward {reward} for action 0 at step 2"):
        learnt(Script([0, (1, 1), (2, reward)]))


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        (spaces.Box(0, 255, (84, 84), np.uint8), spaces.Discrete(2), "cannot list observations"),
        (spaces.Box(0, 1, (50,)), spaces.Discrete(2), "50 numbers need more than"),
        (spaces.Tuple([spaces.Box(0, 1)]), spaces.Discrete(2), "FlattenObservation"),
        (spaces.Discrete(2), spaces.Box(-1, 1, (17,)), "more than the 100,000 actions"),
        (spaces.Discrete(2), spaces.Box(0, np.inf), "cannot list the actions"),
    ],
)
def test_spaces_that_no_table_can_hold_are_refused(observations, actions, message):
    with pytest.raises(bm.BellmarkError, match=message):
        learnt(OneShot(observations, actions, lambda *_: 0))


def test_the_table_is_not_copied_at_each_evaluation_point(monkeypatch):
    copies = []
    monkeypatch.setattr(on_environment, "deepcopy", lambda it: copies.append(it) or deepcopy(it))
    bm.learn("MountainCar-v0", "q-learning", steps=50, checkpoints=50, discount=0.9, seed=0)
    assert len(copies) == 1  # for the final policy
