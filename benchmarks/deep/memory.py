"""Time to a score on POPGym: `python -m benchmarks.deep.memory [--seeds N] [TASK ...]`.

Needs `bellmark[deep]`, sb3-contrib and popgym. The method is in docs/benchmarks/learning.md.
"""

import argparse
from functools import partial

from benchmarks.deep.time_to_score import HEADER, race, stopwatch, warm_up
from benchmarks.timing import print_table

SCORE, EPISODES, INTERVAL = 0.9, 30, 1024

# The RL Zoo's settings for CartPole without velocities, and larger, cheaper updates.
ZOO = dict(copies=8, n_steps=32, batch_size=256, n_epochs=20, learning_rate=1e-3, shared=False)
WIDE = dict(copies=32, n_steps=16, batch_size=512, n_epochs=10, learning_rate=4e-3, shared=True)
TASKS = "PositionOnlyCartPoleEasy", "RepeatPreviousEasy", "RepeatFirstEasy"


def make(task):
    import gymnasium
    import popgym  # noqa: F401

    return gymnasium.make(f"popgym-{task}-v0")


def bellmark(task, seed, checkpoint):
    import bellmark as bm

    bm.learn(
        lambda: make(task),
        bm.PPO(recurrent=True),
        steps=1000 * INTERVAL,
        seed=seed,
        checkpoints=1000,
        callback=lambda reached: checkpoint(
            reached.step, reached.policy.act, reached.policy.initial_state(EPISODES)
        ),
    )


def recurrent_ppo(task, seed, checkpoint, copies, shared, **settings):
    import torch
    from gymnasium.spaces import Box
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)  # Its matrices are too small to gain from more.
    env = make_vec_env(lambda: make(task), copies, seed)
    env = VecNormalize(env, gamma=0.98, norm_obs=isinstance(env.observation_space, Box))
    network = dict(
        shared_lstm=shared,
        enable_critic_lstm=not shared,
        lstm_hidden_size=64,
        net_arch=dict(pi=[64], vf=[64]),
        activation_fn=torch.nn.ReLU,
        ortho_init=False,
    )
    settings |= dict(gamma=0.98, gae_lambda=0.8, policy_kwargs=network, device="cpu")
    model = RecurrentPPO("MlpLstmPolicy", env, seed=seed, **settings)

    def act(observations, state):
        return model.predict(env.normalize_obs(observations), state, deterministic=True)

    class Checkpoints(BaseCallback):
        def _on_rollout_start(self):
            if model.num_timesteps and model.num_timesteps % INTERVAL == 0:
                checkpoint(model.num_timesteps, act, None)

        def _on_step(self):
            return True

    model.learn(1000 * INTERVAL, Checkpoints())


LEARNERS = {
    "bellmark": bellmark,
    "sb3-tuned": partial(recurrent_ppo, **WIDE),
    "sb3-published": partial(recurrent_ppo, **ZOO),
}


def reaches_score(task, seed, steps, act, carry) -> bool:
    """Play fresh episodes side by side, with the greedy policy."""
    import numpy as np

    envs, first = [make(task) for _ in range(EPISODES)], 10**9 * (seed + 1) + EPISODES * steps
    seen = [env.reset(seed=first + index)[0] for index, env in enumerate(envs)]
    playing, total = set(range(EPISODES)), 0.0
    while playing:
        actions, carry = act(np.array(seen), carry)
        for index in list(playing):
            seen[index], reward, *ends, _ = envs[index].step(int(actions[index]))
            total += reward
            if any(ends):
                playing.remove(index)
    return total >= SCORE * EPISODES


def trial(learner, seed, limit, task):
    LEARNERS[learner](task, seed, stopwatch(partial(reaches_score, task, seed), limit))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), metavar="TASK")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=25, help="seconds that a run may take")
    given = parser.parse_args()
    warm_up(trial, ["bellmark", "sb3-tuned"], given.tasks[0])
    rows = (
        (task, *row)
        for task in given.tasks
        for row in race(trial, list(LEARNERS), given.seeds, given.limit, task)
    )
    print_table(["Task", *HEADER], rows)
