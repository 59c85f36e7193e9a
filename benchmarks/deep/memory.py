"""Time to a score on POPGym: `python -m benchmarks.deep.memory [--seeds N] [TASK ...]`.

Needs `bellmark[deep]`, sb3-contrib and popgym. The method is in docs/benchmarks/memory.md.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time

SCORE, EPISODES, INTERVAL = 0.9, 30, 1024
LONGEST = 45  # seconds that a run may take

# The RL Zoo's settings for CartPole without velocities, and larger, cheaper updates.
ZOO = dict(copies=8, n_steps=32, batch_size=256, n_epochs=20, learning_rate=1e-3, shared=False)
WIDE = dict(copies=32, n_steps=16, batch_size=512, n_epochs=10, learning_rate=4e-3, shared=True)
TASKS = {"PositionOnlyCartPoleEasy": WIDE, "RepeatPreviousEasy": WIDE, "RepeatFirstEasy": WIDE}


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


def recurrent_ppo(task, seed, checkpoint):
    import torch
    from gymnasium.spaces import Box
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)  # Its matrices are too small to gain from more.
    settings = dict(TASKS[task])
    env = make_vec_env(lambda: make(task), settings.pop("copies"), seed)
    env = VecNormalize(env, gamma=0.98, norm_obs=isinstance(env.observation_space, Box))
    network = dict(
        shared_lstm=(shared := settings.pop("shared")),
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


LIBRARIES = {"bellmark": bellmark, "sb3-contrib": recurrent_ppo}


def reaches_score(envs, act, carry, seed) -> bool:
    """Play fresh episodes side by side, with the greedy policy."""
    import numpy as np

    seen = [env.reset(seed=seed + index)[0] for index, env in enumerate(envs)]
    playing, total = set(range(EPISODES)), 0.0
    while playing:
        actions, carry = act(np.array(seen), carry)
        for index in list(playing):
            seen[index], reward, *ends, _ = envs[index].step(int(actions[index]))
            total += reward
            if any(ends):
                playing.remove(index)
    return total >= SCORE * EPISODES


def trial(started, library, task, seed, longest=LONGEST):
    """Train until the score is reached or the time is up, print the result, and end the process."""
    envs, scoring = [], 0.0

    def checkpoint(step, act, carry):
        nonlocal scoring
        paused = time.time()  # Both libraries have finished their updates by now.
        envs[:] = envs or [make(task) for _ in range(EPISODES)]
        reached = reaches_score(envs, act, carry, 10**9 * (seed + 1) + EPISODES * step)
        if reached or paused - started - scoring > longest:
            print(json.dumps([paused - started - scoring, step, bool(reached)]), flush=True)
            os._exit(0)
        scoring += time.time() - paused

    LIBRARIES[library](task, seed, checkpoint)


def in_new_process(*arguments):
    """Return a trial's seconds, its steps and whether it reached the score. No cache is warm."""
    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | dict.fromkeys(["BELLMARK_CACHE_DIR", "NUMBA_CACHE_DIR"], empty)
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        order = json.dumps([time.time(), *arguments])
        command = [sys.executable, "-m", __spec__.name, "--trial", order]
        child = subprocess.run(command, env=variables, capture_output=True, text=True)
    if child.returncode:
        raise RuntimeError(f"{arguments} failed:\n{child.stderr}")
    return json.loads(child.stdout.splitlines()[-1])


def rows(tasks, seeds):
    for task in tasks:
        runs = {library: [] for library in LIBRARIES}
        for seed in range(seeds):
            for library, done in runs.items():
                if sum(not reached for *_, reached in done) <= seeds / 2:  # The median is open.
                    done.append(in_new_process(library, task, seed))
        own, peer = runs.values()
        own_time = statistics.median(it if reached else math.inf for it, _, reached in own)
        peer_time, _, is_exact = sorted(peer)[(len(peer) - 1) // 2]
        ratio = f"{'' if is_exact else '≥ '}{peer_time / own_time:.1f}×"
        yield task, *(", ".join(map(cell, done)) for done in runs.values()), ratio


def cell(run) -> str:
    seconds, steps, reached = run
    return f"{'' if reached else '> '}{seconds:.1f} s ({steps // 1000}k)"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), metavar="TASK")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trial", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.trial:
        trial(*options.trial)
    else:
        from benchmarks.timing import print_table

        for library in LIBRARIES:  # So that both have their bytecode, and their files in memory.
            in_new_process(library, options.tasks[0], 0, 0)
        header = ["Task", *(f"{it}: time (steps)" for it in LIBRARIES), "Ratio of medians"]
        print_table(header, rows(options.tasks, options.seeds))
