"""`initial=`, the best policy and the evaluation environment, with tabular learners."""

import json

import gymnasium
import numpy as np
import pytest

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem
from bellmark.cli.output.run import print_run


class Lever(gymnasium.Env):
    """One step, in which action 1 pays `prize` and action 0 pays 1."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self, prize=2.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.prize if action else 1.0, True, False, {}


@pytest.fixture(scope="module")
def trained():
    return bm.learn("gridworld", "q-learning", steps=200_000, discount=0.95, seed=0)


@pytest.mark.parametrize("name", ["q-learning", "sarsa", "double-q-learning", "monte-carlo"])
def test_a_table_survives_its_first_updates(trained, name):
    run = bm.learn("gridworld", name, steps=300, discount=0.95, seed=5, initial=trained)
    assert (run.steps, run.seed, run.algorithm.name) == (300, 5, name)
    assert np.allclose(run.estimates.tables[0], trained.estimates.tables[0], atol=0.15)


def test_dyna_q_plus_starts_both_of_its_tables_from_the_initial_one():
    trained = bm.learn(Lever, steps=1000, discount=0.9, seed=0)
    tuned = bm.learn(Lever, "dyna-q-plus", steps=1, discount=0.9, seed=0, initial=trained)
    assert tuned.q(0) == pytest.approx({0: 1, 1: 2})


def test_a_table_adapts_to_a_changed_problem(tmp_path):
    bm.save(bm.learn(Lever, steps=5000, discount=0.9, seed=0).policy, tmp_path / "lever")
    options = dict(discount=0.5, seed=1, initial=tmp_path / "lever")
    assert bm.learn(Lever(0.0), steps=1, **options).q(0) == pytest.approx({0: 1, 1: 2}, abs=0.1)
    assert bm.learn(Lever(0.0), steps=3000, **options).policy(0) == 0


def test_exploration_follows_the_visits_to_all_of_a_states_actions():
    options = dict(steps=1000, discount=0.9, checkpoints=1)
    first = bm.learn(Lever, "sarsa:exploration_rate=0.01", seed=0, **options)
    tuned = bm.learn(Lever, "sarsa", seed=1, initial=first, **options)
    # Epsilon is sqrt(3 * 2 / visits), so about 0.064, and half of the random actions lose 1.
    assert tuned.columns["mean_reward"][0] == pytest.approx(2 - 0.032, abs=0.015)


@pytest.mark.parametrize(
    ("problem", "algorithm", "message"),
    [
        ("gridworld", "reinforce", "holds action values, but that of reinforce"),
        ("cliff", "sarsa", "same states and legal actions"),
        ("Taxi-v4", "sarsa", "cannot start from a run of q-learning"),
        ("casino-a", "ucb1", "takes no initial"),
    ],
)
def test_a_table_that_means_something_else_is_refused(trained, problem, algorithm, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.learn(problem, algorithm, steps=10, initial=trained)


def test_the_best_policy_is_kept_through_a_resume(tmp_path):
    options = dict(discount=0.95, seed=3, keep_best=True, steps=2000, checkpoints=20)
    jumpy, out = bm.QLearning(step_size=0.9), tmp_path / "run"
    whole = bm.learn("gridworld", jumpy, **options)
    scores = whole.columns["score"]
    assert whole.best.score == scores.max() > scores[-1]
    assert whole.best.step == whole.columns["step"][scores == scores.max()][-1]

    bm.learn("gridworld", jumpy, out=out, callback=lambda at: at.step >= whole.best.step, **options)
    for run in bm.resume(out, steps=2000), bm.load(out):
        assert (run.best.step, run.best.score) == (whole.best.step, whole.best.score)
    bm.save(whole, tmp_path / "copy")
    bm.save(whole.best, tmp_path / "alone")
    for policy in whole.best, out / "best", tmp_path / "copy" / "best", tmp_path / "alone":
        assert bm.evaluate("gridworld", policy, discount=0.95).mean == pytest.approx(scores.max())


def test_the_initial_policy_is_the_best_if_training_makes_it_worse():
    options = dict(steps=3000, discount=0.9, seed=0, checkpoints=1)
    first = bm.learn(Lever, **options)
    run = bm.learn(Lever(0.0), initial=first, evaluation_environment=Lever, **options)
    assert (run.best.step, run.best.score, run.best.policy(0)) == (0, 2, 1)
    assert (run.columns["score"].tolist(), run.policy(0)) == ([1], 0)
    assert run.q(0) == bm.learn(Lever(0.0), initial=first, **options).q(0)


def test_the_best_cost_is_the_lowest():
    run = bm.learn("robot", steps=20_000, seed=0, keep_best=True, discount=0.9, checkpoints=8)
    assert run.problem.minimize
    assert run.best.score == run.columns["score"].min() < run.columns["score"].max()


def test_the_best_policy_of_a_hidden_state_keeps_its_labels(tmp_path):
    run = bm.learn("tiger", steps=500, seed=0, evaluation_episodes=1, out=tmp_path / "run")
    for policy in bm.load(tmp_path / "run").best.policy, bm.load(tmp_path / "run" / "best"):
        assert policy.as_mapping() == run.best.policy.as_mapping()


def test_scores_come_from_the_evaluation_environment(tmp_path):
    out, scored = tmp_path / "run", Lever(7.0)
    run = bm.learn(Lever, steps=200, discount=0.9, seed=0, evaluation_environment=scored, out=out)
    assert run.columns["score"][-1] == 7
    assert run.q(0) == {0: 1, 1: 2}
    with pytest.raises(bm.BellmarkError, match=r"resume\(path, evaluation_environment=\)"):
        bm.resume(out, steps=300, problem=Lever)
    with pytest.raises(bm.BellmarkError, match="evaluation environment's prize is 9, and was 7"):
        bm.resume(out, steps=300, problem=Lever, evaluation_environment=lambda: Lever(9))
    resumed = bm.resume(out, steps=300, problem=Lever, evaluation_environment=scored)
    assert resumed.columns["score"][-1] == 7
    with pytest.raises(bm.BellmarkError, match=r"evaluation environment's observations are Disc"):
        bm.learn(Lever, steps=10, discount=0.9, evaluation_environment="FrozenLake-v1")


def test_a_registered_evaluation_environment_is_found_again(tmp_path):
    options = dict(discount=0.9, seed=0, evaluation_episodes=1, episode_steps=20, checkpoints=2)
    out, slippery = tmp_path / "run", "CliffWalkingSlippery-v1"
    bm.learn("CliffWalking-v1", steps=50, evaluation_environment=slippery, out=out, **options)
    resumed = bm.resume(out, steps=100)
    whole = bm.learn("CliffWalking-v1", steps=100, evaluation_environment=slippery, **options)
    assert resumed.columns["score"][-1] == whole.columns["score"][-1]
    assert resumed.spec.options["evaluation_environment"].name == slippery


def test_the_summary_of_a_loaded_run_comes_from_its_evaluation_environment(tmp_path, capsys):
    lake = resolve_problem("FrozenLake-v1", desc=["SFG"], is_slippery=False)
    broken = resolve_problem("FrozenLake-v1", desc=["SHG"], is_slippery=False)
    options = dict(steps=300, discount=0.9, seed=0, checkpoints=1, out=tmp_path / "run")
    run = bm.learn(lake, evaluation_environment=broken, **options)
    print_run(lake, bm.load(tmp_path / "run"), 1, episodes=2, as_json=True)
    summary = json.loads(capsys.readouterr().out)
    assert bm.evaluate(lake, run, episodes=1).mean == 1
    assert (summary["evaluated_in"], summary["mean_return"]) == ("FrozenLake-v1", 0)


def test_keep_best_is_a_flag():
    with pytest.raises(bm.BellmarkError, match="keep_best is 'no'"):
        bm.learn("cliff", steps=1, keep_best="no")
