"""`learn(initial=)` for networks."""

from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import bellmark as bm
from bellmark.deep.fine_tuning import fine_tuning_learner
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.input_scaling import Compressed
from bellmark.deep.networks.model import map_trainable
from bellmark.deep.networks.observations import Encoder, Observation
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.task import DeepTask

TORQUES, CHOICES = Box(-2, 2, (2,)), Discrete(3)
SEEN = np.random.default_rng(0).normal(50, 10, (200, 3)).astype(np.float32)


def task_for(actions, size=3):
    encoder = Encoder(Box(-np.inf, np.inf, (size,)))
    return DeepTask(encoder=encoder, actions=make_actions(actions), discount=0.9)


def random_policy(config, actions):
    """Return a policy with large random weights, and the statistics of `SEEN`."""
    task, rng = task_for(actions), np.random.default_rng(1)
    learner = config.learner(replace(config, hidden=(7, 5)).resolve(task), task)
    state = learner.init(rng)
    networks = map_trainable(
        lambda it: it._replace(weights=rng.normal(0, 0.5, it.weights.shape).astype(np.float32)),
        state.networks,
    )
    normaliser = state.normaliser.update(np, task.encoder.encode(np, SEEN, len(SEEN)))
    return NetworkPolicy(learner, state._replace(networks=networks, normaliser=normaliser))


def started(config, initial, task):
    learner = fine_tuning_learner(config, task, initial)
    return NetworkPolicy(learner, learner.start(np.random.default_rng(2)))


@pytest.mark.parametrize(
    ("old", "new", "actions"),
    [
        (bm.PPO(), bm.A2C(), CHOICES),
        (bm.PPO(shared=True), bm.TRPO(), CHOICES),
        (bm.PPO(), bm.DQN(capacity=9), CHOICES),
        (bm.DQN(capacity=9), bm.DQN(capacity=9, duelling=False), CHOICES),
        (bm.PPO(), bm.TRPO(), TORQUES),
        (bm.SAC(capacity=9), bm.TD3(capacity=9), TORQUES),
        (bm.DDPG(capacity=9), bm.SAC(capacity=9), TORQUES),
        (bm.SAC(capacity=9), bm.PPO(), TORQUES),
    ],
    ids=str,
)
def test_another_algorithm_starts_with_the_same_actions(old, new, actions):
    initial = random_policy(old, actions)
    assert len(np.unique(initial.batch(SEEN))) > 1
    assert np.allclose(started(new, initial, task_for(actions)).batch(SEEN), initial.batch(SEEN))


def test_memory_follows_the_initial_policy_and_samples_in_episodes():
    initial = random_policy(bm.PPO(recurrent=True, memory_size=4), CHOICES)
    policy = started(bm.PPO(), initial, replace(task_for(CHOICES), discount=0.5))
    greedy, same, drawn = (
        list(map(it.episode(), SEEN)) for it in (initial, policy, policy.stochastic(0))
    )
    assert greedy == same != drawn
    assert set(drawn) == {0, 1, 2}
    with pytest.raises(bm.BellmarkError, match="Fine-tune it with ppo"):
        started(bm.A2C(), initial, task_for(CHOICES))


def test_the_critic_is_kept_only_for_the_same_discount():
    initial, task = random_policy(bm.SAC(capacity=9), TORQUES), task_for(TORQUES)
    same, other = (
        started(bm.SAC(capacity=9), initial, replace(task, discount=it)) for it in (0.9, 0.5)
    )
    assert same.value(SEEN[0]) == initial.value(SEEN[0]) != other.value(SEEN[0])


def test_a_box_is_sampled_around_the_greedy_action():
    policy = started(bm.PPO(), random_policy(bm.TD3(capacity=9), TORQUES), task_for(TORQUES))
    draws = policy.stochastic(0).batch(np.tile(SEEN[0], (2000, 1)))
    assert np.median(draws, axis=0) == pytest.approx(policy(SEEN[0]), abs=0.06)
    assert policy.sample(SEEN[0], rng=0) == pytest.approx(draws[0])
    with pytest.raises(bm.BellmarkError, match="too many actions to list"):
        policy.probabilities(SEEN[0])


@pytest.mark.parametrize(
    ("new", "task", "message"),
    [
        (bm.DQN(hidden=(64,)), task_for(CHOICES), r"are for hidden=\(7, 5\)"),
        (bm.DQN(normalise_observations=False), task_for(CHOICES), "normalise_observations=True"),
        (bm.DQN(), task_for(Discrete(4)), r"actions are Discrete\(3\), but"),
        (bm.DQN(), task_for(CHOICES, size=4), "observations are Box"),
        (bm.PPO(), task_for(CHOICES), "gives action values"),
    ],
)
def test_weights_that_do_not_fit_are_refused(new, task, message):
    with pytest.raises(bm.BellmarkError, match=message):
        started(new, random_policy(bm.DQN(capacity=9), CHOICES), task)


def test_settled_statistics_hardly_move_even_with_outliers():
    rng, scaling = np.random.default_rng(0), Compressed.start(3, 0, np.float32)

    def batch():
        data = rng.normal(5, 2, (500, 3)).astype(np.float32)
        data[::100, 1], data[:, 2] = 1e5, 7
        return Observation(data, None, (), None)

    for _ in range(5):
        scaling = scaling.update(np, batch())
    assert scaling.robust_weight[1] > 0
    seen, updated = batch(), scaling.settled().update(np, batch())
    before, after = (it.apply(np, seen).continuous for it in (scaling, updated))
    assert after == pytest.approx(before, abs=0.01, rel=0.01)


def test_the_policy_waits_for_the_critic_and_the_run_resumes_exactly(tmp_path):
    small = dict(round_steps=64, copies=2, epochs=2)
    first = bm.learn("CartPole-v1", bm.PPO(hidden=(8,), **small), steps=256, seed=0, discount=0.9)
    bm.save(first.policy, tmp_path / "first")
    seen, points = [0.0, 0.1, 0.02, -0.1], []
    options = dict(steps=512, checkpoints=8, discount=0.5, seed=1, evaluation_episodes=1)
    config = bm.PPO(critic_warm_up=128, step_size=0.01, **small)
    whole = bm.learn("CartPole-v1", config, initial=first, callback=points.append, **options)
    moved = [
        abs(it.policy.probabilities(seen)[0] - first.policy.probabilities(seen)[0]) for it in points
    ]
    assert max(moved[:2]) < 1e-4 < moved[-1]
    assert whole.columns["kl"][:2].max() < 1e-7 < whole.columns["kl"][-1]
    assert points[0].policy.value(seen) != points[1].policy.value(seen)

    out, initial = tmp_path / "run", tmp_path / "first"
    bm.learn("CartPole-v1", config, initial=initial, out=out, callback=lambda _: True, **options)
    resumed = bm.resume(out, steps=512)
    assert resumed.policy.probabilities(seen) == whole.policy.probabilities(seen)
    assert resumed.best.policy.probabilities(seen) == whole.best.policy.probabilities(seen)
    # A comparison sends this to its other processes.
    sent = cloudpickle.loads(cloudpickle.dumps(whole.spec.options["initial"]))
    assert sent.probabilities(seen) == first.policy.probabilities(seen)


def test_a_network_starts_from_its_run_on_a_model(tmp_path):
    config, state = bm.A2C(hidden=(8,), step_size=0.1), bm.problem("cliff").states[0]
    options = dict(steps=256, discount=0.9, checkpoints=1)
    first = bm.learn("cliff", config, seed=0, out=tmp_path / "run", **options)
    with pytest.warns(UserWarning, match="will not change the policy"):
        second = bm.learn("cliff", config, seed=1, initial=tmp_path / "run", **options)
    learnt = first.policy.probabilities(state)
    assert max(learnt.values()) > 0.26
    assert second.policy.probabilities(state) == pytest.approx(learnt, abs=1e-3)
