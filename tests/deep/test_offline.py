"""Learning from a dataset. The logs share their shapes, so that few programs are compiled."""

from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import bellmark as bm
from bellmark.deep.networks.dataset_scaling import fit_scaling
from bellmark.deep.networks.input_scaling import Compressed
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.breadth import action_breadth
from bellmark.deep.replay.from_dataset import dataset_task, encode_dataset
from tests.store.stopping import crashing_at

CELLS = np.arange(5, dtype=np.float32)[:, None]
LEVELS = np.linspace(-0.9, 0.9, 7)
DOSES = Box(100, 300, (1,))


class Corridor(gymnasium.Env):
    """Action 1 moves right, and the fifth move pays 10. Action 0 pays 1. Both payments end it."""

    observation_space, action_space = Box(0, 5, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(5))
        return np.float32([self.cell]), {}

    def step(self, action):
        self.cell += int(action)
        reward = 10.0 * (self.cell == 5) if action else 1.0
        return np.float32([self.cell]), reward, reward > 0, False, {}


@cache
def corridor_log():
    return bm.Dataset.record(Corridor, steps=1000, seed=0)


@cache
def corridor_run():
    return bm.learn(corridor_log(), steps=2000, seed=0, discount=0.9, checkpoints=4)


def dosing_log(choose, reward, action_space=DOSES):
    """One step for each episode. The observation is a level from -1 to 1, in awkward units."""
    rng = np.random.default_rng(0)
    level = rng.uniform(-1, 1, 2000)
    dose = choose(level, rng)
    return bm.Dataset(
        observations=reading(level),
        actions=dose[:, None],
        rewards=5 + 1e-6 * reward(level, dose),
        next_observations=reading(level),
        terminated=np.ones(2000, bool),
        action_space=action_space,
    )


def reading(level):
    return 1e9 + level[:, None] / 100


def doses(run):
    return run.policy.batch(reading(LEVELS))[:, 0]


def test_iql_finds_the_best_policy_in_a_random_log():
    run = corridor_run()
    assert run.algorithm.name == "iql"
    assert run.curve["step"].to_list() == [500, 1000, 1500, 2000]
    assert run.curve["q_loss"][-1] < run.curve["q_loss"][0]
    # From cell 0 a random policy gets less by moving than by stopping: the gain takes five steps.
    assert run.policy.batch(CELLS).tolist() == [1] * 5
    assert run.q([4.0]) == pytest.approx({0: 1, 1: 10}, abs=0.3)
    # With an expectile of 0.7, V is 0.7 of the better Q-value and 0.3 of the other.
    assert run.q([3.0])[1] == pytest.approx(0.9 * (0.7 * 10 + 0.3 * 1), abs=0.4)


def test_iql_does_not_take_an_action_that_the_log_lacks(caplog):
    log = bm.Dataset.record(Corridor, lambda cell: int(cell[0] < 2), steps=500, seed=0)
    run = bm.learn(log, steps=400, seed=0, discount=0.9)
    assert run.policy.batch(CELLS).tolist() == [1, 1, 0, 0, 0]
    assert "IQL imitates it" in caplog.text


@pytest.mark.parametrize(("is_randomised", "breadth"), [(True, 1), (False, 0)])
def test_an_action_that_is_held_for_an_episode_can_still_be_random(is_randomised, breadth):
    ages, coins = np.random.default_rng(0).normal(size=(2, 100)).repeat(30, axis=1)
    log = bm.Dataset(
        observations=ages[:, None],
        actions=((coins if is_randomised else ages) > 0).astype(int),
        rewards=np.zeros(3000),
        next_observations=ages[:, None],
        terminated=np.arange(3000) % 30 == 29,
    )
    found = action_breadth(encode_dataset(log, dataset_task(log, 0.9)))
    assert found == pytest.approx(breadth, abs=0.15)


def test_iql_finds_the_best_dose_in_a_random_log_in_any_units():
    log = dosing_log(
        lambda level, rng: rng.uniform(100, 300, len(level)),
        lambda level, dose: -((dose - 200 - 80 * level) ** 2),
    )
    run = bm.learn(log, "iql", steps=1500, seed=0, discount=0.9)
    assert doses(run) == pytest.approx(200 + 80 * LEVELS, abs=12)
    assert run.q(reading(np.zeros(1))[0], action=[300]) == pytest.approx(5 - 0.01, abs=0.002)


def test_iql_stays_near_a_narrow_log_however_much_more_seems_to_pay():
    log = dosing_log(
        lambda level, rng: 200 + 50 * level + rng.normal(size=len(level)), lambda _, dose: dose
    )
    run = bm.learn(log, "iql", steps=1500, seed=0, discount=0.9)
    assert doses(run) == pytest.approx(200 + 50 * LEVELS, abs=4)


def test_bc_imitates_in_an_unbounded_space_and_is_saved(tmp_path):
    log = dosing_log(
        lambda level, _: 5e4 * level**2, lambda *_: -np.ones(2000), Box(-np.inf, np.inf)
    )
    run = bm.learn(log, bm.BC(), steps=1000, seed=0, discount=0.9)
    assert doses(run) == pytest.approx(5e4 * LEVELS**2, abs=1500)
    bm.save(run.policy, tmp_path / "policy")
    assert np.array_equal(bm.load(tmp_path / "policy").batch(reading(LEVELS))[:, 0], doses(run))
    with pytest.raises(bm.BellmarkError, match="learns no values"):
        run.value(reading(LEVELS)[0])


def test_bc_learns_the_logged_probabilities():
    log = bm.Dataset.record(Corridor, lambda _: 0, steps=4000, exploration=0.4, seed=0)
    policy = bm.learn(log, "bc", steps=400, seed=0, discount=0.9).policy
    assert policy.probabilities([2.0]) == pytest.approx({0: 0.8, 1: 0.2}, abs=0.04)


def test_an_interrupted_run_resumes_exactly_without_its_dataset(tmp_path):
    options = dict(steps=2000, seed=0, discount=0.9, checkpoints=4)
    with crashing_at(700):
        bm.learn(corridor_log(), **options, out=tmp_path / "run", save_every=0)
    resumed, whole = bm.resume(tmp_path / "run"), corridor_run()
    assert resumed.curve.equals(whole.curve)
    np.testing.assert_equal(resumed.state.arrays(), whole.state.arrays())
    assert bm.load(tmp_path / "run").q([3.0]) == whole.q([3.0])


def test_a_policy_is_exported(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    bm.export(corridor_run().policy, tmp_path / "policy.onnx")
    session = runtime.InferenceSession(tmp_path / "policy.onnx")
    actions, *_ = session.run(None, {session.get_inputs()[0].name: CELLS})
    assert actions.tolist() == [1] * 5


def test_algorithms_are_compared_by_their_score_in_an_environment(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    log = bm.Dataset.record(Corridor, lambda _: 0, steps=2000, exploration=0.8, seed=0)
    options = dict(steps=1000, seeds=1, discount=0.9, checkpoints=1)
    comparison = bm.compare(log, ["bc", "iql"], **options, evaluation_environment=Corridor)
    assert comparison.to_frame()["score"].to_list() == [1, 10]


def test_a_dataset_fills_the_replay_and_is_not_needed_to_resume(tmp_path):
    config, log = bm.DQN(capacity=3000, updates_per_step=2), corridor_log()
    options = dict(steps=512, seed=0, discount=0.9, checkpoints=2, dataset=log)
    whole = bm.learn(Corridor, config, **options)
    # Without the dataset, these steps would all be warm-up.
    assert whole.q([0.0]) == pytest.approx({0: 1, 1: 10 * 0.9**4}, abs=0.5)
    stored = whole.state.train_state.state.replay_state.transitions
    logged = stored.reward[:1024].reshape(-1, 8).T.ravel()
    assert logged[:1000].tolist() == log.rewards.tolist()
    assert stored.valid.sum() == 1000 + 512
    with crashing_at(256):
        bm.learn(Corridor, config, **options, out=tmp_path / "run", save_every=0)
    resumed = bm.resume(tmp_path / "run", problem=Corridor)
    np.testing.assert_equal(resumed.state.arrays(), whole.state.arrays())


def test_an_online_learner_keeps_the_score_of_an_offline_policy():
    config = bm.DQN(capacity=3000, updates_per_step=2, warm_up=128, critic_warm_up=256)
    options = dict(steps=1024, seed=0, discount=0.9, checkpoints=8, evaluation_episodes=10)
    run = bm.learn(Corridor, config, **options, initial=corridor_run().policy)
    assert run.curve["score"].to_list() == [10] * 8


@pytest.mark.parametrize(
    ("problem", "algorithm", "options", "message"),
    [
        ("log", "dqn", {}, "Use iql or bc"),
        ("log", "iql", {"target": 5}, "evaluation_environment"),
        ("log", "iql", {"horizon": 5, "discount": None}, "not a horizon"),
        ("log", "iql", {"evaluation_environment": "CartPole-v1"}, "observations are"),
        ("log", "iql", {"dataset": "log"}, "takes no dataset"),
        (Corridor, "iql", {}, "learns from a fixed log"),
        (Corridor, "ppo", {"dataset": "log"}, "no replay buffer"),
        (Corridor, "dqn:capacity=10", {"dataset": "log"}, "1,000 steps"),
        ("CartPole-v1", "dqn", {"dataset": "log"}, "the dataset's observations"),
    ],
)
def test_what_cannot_work_is_refused(problem, algorithm, options, message):
    options = {name: corridor_log() if it == "log" else it for name, it in options.items()}
    problem = corridor_log() if problem == "log" else problem
    with pytest.raises(bm.BellmarkError, match=message):
        bm.learn(problem, algorithm, steps=20, **{"discount": 0.9} | options)


def test_scaling_tells_error_codes_from_a_controller_that_converges():
    rng = np.random.default_rng(0)
    coded = np.where(rng.random(4000) < 0.01, -9999, rng.normal(size=4000))
    converging = np.tile(np.exp(-np.arange(200) / 8), 20) * np.repeat(rng.normal(size=20), 200)
    log = Observation(np.stack([coded, converging], axis=1), None, (), None)
    scaling = fit_scaling(Compressed.start(2, 0, np.float64), log)
    inputs = np.array([[0, -1e-5], [1, 1e-5]])
    low, high = scaling.apply(np, log._replace(continuous=inputs)).continuous
    assert high[0] - low[0] > 0.5
    assert high[1] - low[1] < 0.01
