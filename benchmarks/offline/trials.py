"""One library learning from one log, in a process of its own and on one core."""

import json
import os
import sys
import time
from functools import partial

UPDATES = {"bellmark": 8_000, "IQL": 8_000, "TD3+BC": 8_000, "CQL": 1_600, "DiscreteCQL": 8_000}
PARTS = 4  # d3rlpy is also scored on the way, after these numbers of parts of its updates:
SCORED_PARTS = 1, 2, 4
_EPISODES = 20
# d3rlpy's defaults are for a million updates on larger tasks. These suit a short run.
_HIDDEN, _LEARNING_RATE = [128, 128], 1e-3


def train_bellmark(arrays, space, seed, updates):
    import bellmark as bm

    dataset = bm.Dataset(**arrays, action_space=space)
    points = []  # Halfway and at the end. Both are given the whole run's time.
    bm.learn(
        dataset, steps=updates, seed=seed, discount=0.99, checkpoints=2, callback=points.append
    )
    yield from (it.policy.batch for it in points)


def train_d3rlpy(name, arrays, space, seed, updates):
    import d3rlpy
    from d3rlpy import preprocessing
    from d3rlpy.logging import NoopAdapterFactory

    d3rlpy.seed(seed)
    is_discrete = name == "DiscreteCQL"
    dataset = d3rlpy.dataset.MDPDataset(
        arrays["observations"],
        arrays["actions"],
        arrays["rewards"],
        arrays["terminated"],
        arrays["truncated"] & ~arrays["terminated"],
        action_space=d3rlpy.ActionSpace.DISCRETE if is_discrete else d3rlpy.ActionSpace.CONTINUOUS,
        action_size=int(space.n) if is_discrete else space.shape[0],
    )
    network = d3rlpy.models.VectorEncoderFactory(hidden_units=_HIDDEN)
    shared = dict(observation_scaler=preprocessing.StandardObservationScaler(), batch_size=128)
    if not is_discrete:
        shared |= dict(
            action_scaler=preprocessing.MinMaxActionScaler(space.low, space.high),
            actor_encoder_factory=network,
            critic_encoder_factory=network,
            actor_learning_rate=_LEARNING_RATE,
            critic_learning_rate=_LEARNING_RATE,
            tau=0.01,
        )
    match name:
        case "IQL":
            decay = d3rlpy.optimizers.CosineAnnealingLRFactory(T_max=updates)
            config = d3rlpy.algos.IQLConfig(
                value_encoder_factory=network,
                actor_optim_factory=d3rlpy.optimizers.AdamFactory(lr_scheduler_factory=decay),
                reward_scaler=preprocessing.ReturnBasedRewardScaler(multiplier=1000.0),
                **shared,
            )
        case "TD3+BC":
            config = d3rlpy.algos.TD3PlusBCConfig(**shared)
        case "CQL":
            config = d3rlpy.algos.CQLConfig(alpha_learning_rate=0.0, **shared)
        case _:  # Its defaults are for Atari, and would copy the target network only once.
            config = d3rlpy.algos.DiscreteCQLConfig(
                encoder_factory=network,
                learning_rate=_LEARNING_RATE,
                target_update_interval=100,
                **shared,
            )
    algorithm = config.create(device="cpu:0")
    for part, _ in algorithm.fitter(
        dataset,
        n_steps=updates,
        n_steps_per_epoch=updates // PARTS,
        logger_adapter=NoopAdapterFactory(),
        show_progress=False,
        save_interval=PARTS + 1,
    ):
        if part in SCORED_PARTS:
            yield algorithm.predict


def mean_return(task, act) -> float:
    """Play the same episodes for every library, side by side."""
    import gymnasium
    import numpy as np

    envs = dict(enumerate(gymnasium.make(task) for _ in range(_EPISODES)))
    seen = {number: env.reset(seed=10_000 + number)[0] for number, env in envs.items()}
    total = 0.0
    while seen:
        for number, action in zip(list(seen), act(np.array(list(seen.values()))), strict=True):
            seen[number], reward, terminated, truncated, _ = envs[number].step(action)
            total += float(reward)
            if terminated or truncated:
                del seen[number]
    return total / _EPISODES


def main(core, library, task, path, seed, updates) -> None:
    os.sched_setaffinity(0, {core})
    import gymnasium
    import numpy as np

    arrays, space = dict(np.load(path)), gymnasium.make(task).action_space
    train = train_bellmark if library == "bellmark" else partial(train_d3rlpy, library)
    seconds, results = 0.0, []
    began = time.perf_counter()  # Importing the library and compiling are on the clock.
    for act in train(arrays, space, seed, updates):
        seconds += time.perf_counter() - began
        results.append([mean_return(task, act), seconds])
        began = time.perf_counter()
    print(json.dumps(dict(results=results)))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
