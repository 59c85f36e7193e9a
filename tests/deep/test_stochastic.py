"""Stochastic policies, on the short corridor of Sutton and Barto's example 13.1."""

import gymnasium
import numpy as np
import pytest

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem
from bellmark.training.assess import assess

LEFT, RIGHT = range(2)


def moved(cell, action):
    """The actions are swapped in the middle cell."""
    return max(cell + (1 if (action == RIGHT) != (cell == 1) else -1), 0)


def corridor_value(right, discount=1.0):
    chain = np.zeros((3, 4))
    for cell in range(3):
        chain[cell, moved(cell, RIGHT)] += right
        chain[cell, moved(cell, LEFT)] += 1 - right
    return np.linalg.solve(np.eye(3) - discount * chain[:, :3], -np.ones(3))[0]


class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.time = 0
        return 0, {}

    def step(self, action):
        self.cell, self.time = moved(self.cell, action), self.time + 1
        return 0, -1.0, self.cell == 3, self.time == 200, {}


@pytest.fixture(scope="module")
def run():
    return bm.learn(Corridor, bm.PPO(trace_decay=1), steps=30_000, discount=0.999, seed=0)


def test_ppo_finds_the_best_mixture(run):
    assert corridor_value(2 - 2**0.5) == pytest.approx(-11.657, abs=1e-3)
    probabilities = run.policy.probabilities(0)
    assert sum(probabilities.values()) == pytest.approx(1)
    assert probabilities[RIGHT] == pytest.approx(0.586, abs=0.1)
    rng = np.random.default_rng(0)
    draws = [run.policy.sample(0, rng=rng) for _ in range(1000)]
    assert np.mean(draws) == pytest.approx(probabilities[RIGHT], abs=0.05)


def test_sampling_is_evaluated_and_saved(run, tmp_path):
    with pytest.raises(bm.BellmarkError, match="would become greedy"):
        bm.save(run.policy.stochastic(), tmp_path / "policy")
    bm.save(run.policy, tmp_path / "policy")
    sampled = bm.evaluate(Corridor, tmp_path / "policy", sample=True, episodes=300, seed=0)
    low, high = sampled.interval
    assert low < corridor_value(run.policy.probabilities(0)[RIGHT]) < high
    assert bm.evaluate(Corridor, run, sample=True, episodes=300, seed=0).mean == sampled.mean


def test_the_summary_has_both_scores(run):
    metrics = assess(resolve_problem(Corridor), run, episodes=20)
    assert metrics["mean_return"] == -200
    assert -20 < metrics["stochastic_return"] < -7


def test_a_mask_leaves_out_its_actions(run):
    assert run.policy.probabilities(0, mask=[True, False]) == {LEFT: 1}
    assert run.policy.sample(0, mask=[False, True]) == RIGHT


def seen_corridor():
    return bm.from_function(
        lambda cell, action: [(1, moved(cell, action), -1)], [LEFT, RIGHT], start=0, terminal=3
    )


def test_sampling_is_exact_with_hidden_state():
    hidden = bm.partially_observed(seen_corridor(), lambda action, cell: [(1, "wall")])
    run = bm.learn(hidden, "reinforce", steps=3000, discount=0.9, seed=0)
    first, later = (run.policy.probabilities(seen)[RIGHT] for seen in (None, "wall"))
    chain = np.array([[1 - later, later, 0], [later, 0, 1 - later], [0, 1 - later, 0]])
    values = np.linalg.solve(np.eye(3) - 0.9 * chain, -np.ones(3))
    found = bm.evaluate(hidden, run, discount=0.9, sample=True)
    assert found.mean == pytest.approx(-1 + 0.9 * values[:2] @ [1 - first, first], abs=1e-6)


@pytest.mark.parametrize("algorithm", ["actor-critic", bm.A2C(hidden=(8,))])
def test_sampling_is_exact_on_a_model(algorithm, tmp_path):
    mdp = seen_corridor()
    bm.learn(mdp, algorithm, steps=500, discount=0.9, seed=0, out=tmp_path / "run")
    policy = bm.load(tmp_path / "run").policy
    chain = np.zeros((3, 4))
    for cell in range(3):
        probabilities = policy.probabilities(cell)
        assert 0.5 <= probabilities[policy(cell)] < 1
        for action, probability in probabilities.items():
            chain[cell, moved(cell, action)] += probability
    expected = np.linalg.solve(np.eye(3) - 0.9 * chain[:, :3], -np.ones(3))[0]
    assert bm.evaluate(mdp, policy, discount=0.9, sample=True).mean == pytest.approx(expected)
    assert policy.probabilities(3) == {}


def test_a_deterministic_policy_has_probability_1():
    best = bm.solve(seen_corridor(), discount=1)
    assert (best.policy.probabilities(1), best.policy.sample(1)) == ({LEFT: 1}, LEFT)
    assert bm.evaluate(seen_corridor(), best, discount=1, sample=True).mean == pytest.approx(-3)
