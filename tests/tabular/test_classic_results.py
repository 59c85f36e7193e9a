"""The experiments of docs/classics.md."""

import numpy as np

import bellmark as bm


def test_sarsa_takes_the_safe_path_and_q_learning_the_edge():
    def rows_crossed(config):
        run = bm.learn("cliff", config(step_size=0.1, exploration_rate=0.1), steps=100_000, seed=0)
        cell, route = (0, 3), {}
        while (action := run.policy(cell)) is not None and len(route) < 12:
            move = {"up": (0, -1), "right": (1, 0), "down": (0, 1)}[action]
            cell = cell[0] + move[0], cell[1] + move[1]
            route[cell[0]] = cell[1]
        return {route[x] for x in range(3, 9)}, run.curve["mean_return"][-10:].mean()

    (edge, risky_return), (safe, safe_return) = map(rows_crossed, [bm.QLearning, bm.Sarsa])
    assert edge == {2}
    assert max(safe) < 2
    assert safe_return > risky_return + 10


def test_td_lambda_lies_between_td_and_monte_carlo_and_at_best_beats_both():
    def errors(config, **settings):
        learners = [config(step_size=size, **settings) for size in (0.05, 0.2, 0.4, 0.8)]
        options = {"steps": 1_000, "episode_steps": 1_000, "checkpoints": 1}
        return bm.compare("random-walk", learners, seeds=30, **options).to_frame()["error"]

    one_step, whole = errors(bm.TD), errors(bm.MonteCarloPrediction)
    traced = errors(bm.TDLambda, trace_decay=0.8)
    assert whole[0] < traced[0] < one_step[0]
    assert traced.min() < min(one_step.min(), whole.min())
    assert errors(bm.TDLambda, trace_decay=0).equals(one_step)


def test_dyna_q_plus_recovers_when_the_maze_changes():
    before, after = (bm.problem("blocking-maze", changed=changed) for changed in (False, True))

    def regrets(config):
        algorithm = config(step_size=1, exploration_rate=0.1)
        runs = [bm.learn(before, algorithm, steps=3_000, seed=seed) for seed in range(10)]
        runs = [bm.learn(after, run, steps=1_500) for run in runs]
        assert all(np.isfinite(run.value((3, 5))) for run in runs)
        return [bm.evaluate(after, run.policy).regret for run in runs]

    assert max(regrets(bm.DynaQPlus)) == 0
    assert np.mean(regrets(bm.DynaQ)) > 0.1
