"""Time to flip 15 bits: `python -m benchmarks.deep.hindsight [--bits N] [--seeds N] [NAME ...]`.

Needs `bellmark[deep]` and stable-baselines3. The method is in docs/benchmarks/hindsight.md.
"""

import argparse
import statistics
import time
from functools import partial

from benchmarks.deep.trials import clock, finish, in_new_process
from benchmarks.timing import print_table

SUCCESS_RATE, EPISODES, INTERVAL, MAX_STEPS, MAX_SECONDS = 0.95, 200, 512, 2**16, 40
PEERS = {
    # From test_performance_her in Stable-Baselines3's own tests.
    "sb3-published": dict(
        copies=2, goals=5, learning_rate=5e-4, train_freq=1, gradient_steps=2, batch_size=32,
        learning_starts=100, target_update_interval=500, exploration_steps=500,
    ),
    # The fastest of four batched settings that were tried on 13 bits.
    "sb3-tuned": dict(
        copies=8, goals=4, learning_rate=3e-3, train_freq=1, gradient_steps=1, batch_size=128,
        learning_starts=256, target_update_interval=128, exploration_steps=2000, gamma=0.9,
    ),
}  # fmt: skip


def train_bellmark(make, seed, checkpoint):
    import bellmark as bm

    bm.learn(
        make, bm.DQN(hindsight=True), steps=MAX_STEPS, seed=seed, checkpoints=MAX_STEPS // INTERVAL,
        callback=lambda point: checkpoint(point.step, point.policy.batch),
    )  # fmt: skip


def train_peer(make, seed, checkpoint, copies, goals, exploration_steps, **settings):
    import torch
    from stable_baselines3 import DQN, HerReplayBuffer
    from stable_baselines3.common.vec_env import DummyVecEnv

    torch.set_num_threads(1)  # Faster than more, for a network of this size.
    model = DQN(
        "MultiInputPolicy", DummyVecEnv([make] * copies), seed=seed, buffer_size=MAX_STEPS,
        replay_buffer_class=HerReplayBuffer, replay_buffer_kwargs={"n_sampled_goal": goals},
        exploration_fraction=exploration_steps / MAX_STEPS, exploration_final_eps=0.02, **settings,
    )  # fmt: skip

    def after_step(*_):
        if model.num_timesteps % INTERVAL == 0:
            checkpoint(model.num_timesteps, lambda seen: model.predict(seen, deterministic=True)[0])
        return True

    model.learn(MAX_STEPS, callback=after_step)


def success_rate(act, size, seed) -> float:
    import numpy as np

    bits = np.random.default_rng(seed).integers(2, size=(EPISODES, size), dtype=np.int8)
    goal, solved = np.ones_like(bits), np.zeros(EPISODES, bool)
    for _ in range(size):
        actions = act({"observation": bits, "achieved_goal": bits, "desired_goal": goal})
        bits[np.arange(EPISODES), actions] ^= 1
        solved |= bits.all(axis=1)
    return solved.mean()


def time_to_success(settings, size, seed):
    from benchmarks.deep.bits import Bits

    scoring = scoring_cpu = 0.0

    def checkpoint(steps, act):
        nonlocal scoring, scoring_cpu
        paused, cpu = clock(), time.process_time()
        reached = success_rate(act, size, [seed, steps]) >= SUCCESS_RATE
        if reached or cpu - scoring_cpu > MAX_SECONDS:
            finish(
                reached=bool(reached), seconds=paused - scoring, cpu=cpu - scoring_cpu, steps=steps
            )
        scoring, scoring_cpu = scoring + clock() - paused, scoring_cpu + time.process_time() - cpu

    trainer(settings)(partial(Bits, size), seed, checkpoint)
    finish(
        reached=False,
        seconds=clock() - scoring,
        cpu=time.process_time() - scoring_cpu,
        steps=MAX_STEPS,
    )


def first_rollout(settings):
    """Let Python cache the bytecode of everything that a run imports."""
    from benchmarks.deep.bits import Bits

    trainer(settings)(partial(Bits, 4), 0, lambda *_: finish())


def trainer(settings):
    return train_bellmark if settings is None else partial(train_peer, **settings)


def rows(names, size, seeds):
    for name in {name in PEERS: name for name in names}.values():
        in_new_process(first_rollout, PEERS.get(name))
    runs = {name: [] for name in names}
    for seed in range(seeds):
        for name in names:
            runs[name].append(in_new_process(time_to_success, PEERS.get(name), size, seed))
    medians = {
        name: {key: statistics.median(run[key] for run in own) for key in own[0]}
        for name, own in runs.items()
    }
    for name, median in medians.items():
        reached = sum(run["reached"] for run in runs[name])
        bound = "" if reached == seeds else "≥ "  # A run that was cut off would have taken longer.
        ratio = median["seconds"] / medians[names[0]]["seconds"]
        times = f"{bound}{median['seconds']:.1f} s", f"{bound}{median['cpu']:.1f} s"
        steps = f"{median['steps']:,.0f}"
        yield name, *times, steps, f"{reached} of {seeds}", f"{bound}{ratio:.1f}×"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["bellmark", *PEERS])
    parser.add_argument("--bits", type=int, default=15)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    header = ["Learner", "Time", "CPU time", "Steps", "Seeds on target", "Time ÷ the first's"]
    print_table(header, rows(given.names, given.bits, given.seeds))
