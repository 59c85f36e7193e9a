"""Time to flip 15 bits: `python -m benchmarks.deep.hindsight [--bits N] [--seeds N] [NAME ...]`.

Needs `bellmark[deep]` and stable-baselines3. The method is in docs/benchmarks/learning.md.
"""

import argparse
from functools import partial

from benchmarks.deep.time_to_score import HEADER, race, stopwatch, warm_up
from benchmarks.timing import print_table

SUCCESS_RATE, EPISODES, INTERVAL, MAX_STEPS = 0.95, 200, 512, 2**19
CAPACITY = 2**15  # The peer searches its whole buffer for each batch, so a small one is faster.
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
        "MultiInputPolicy", DummyVecEnv([make] * copies), seed=seed, buffer_size=CAPACITY,
        replay_buffer_class=HerReplayBuffer, replay_buffer_kwargs={"n_sampled_goal": goals},
        exploration_fraction=exploration_steps / MAX_STEPS, exploration_final_eps=0.02, **settings,
    )  # fmt: skip

    def after_step(*_):
        if model.num_timesteps % INTERVAL == 0:
            checkpoint(model.num_timesteps, lambda seen: model.predict(seen, deterministic=True)[0])
        return True

    model.learn(MAX_STEPS, callback=after_step)


def succeeds(size, seed, steps, act) -> bool:
    import numpy as np

    bits = np.random.default_rng([seed, steps]).integers(2, size=(EPISODES, size), dtype=np.int8)
    goal, solved = np.ones_like(bits), np.zeros(EPISODES, bool)
    for _ in range(size):
        actions = act({"observation": bits, "achieved_goal": bits, "desired_goal": goal})
        bits[np.arange(EPISODES), actions] ^= 1
        solved |= bits.all(axis=1)
    return solved.mean() >= SUCCESS_RATE


def trial(learner, seed, limit, size):
    from benchmarks.deep.bits import Bits

    train = partial(train_peer, **PEERS[learner]) if learner in PEERS else train_bellmark
    train(partial(Bits, size), seed, stopwatch(partial(succeeds, size, seed), limit))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["bellmark", *PEERS], metavar="NAME")
    parser.add_argument("--bits", type=int, default=15)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--limit", type=float, default=40, help="seconds that a run may take")
    given = parser.parse_args()
    warm_up(trial, given.names, given.bits)
    print_table(HEADER, race(trial, given.names, given.seeds, given.limit, given.bits))
