"""The logs that the offline benchmark learns from, recorded once and then cached."""

import os
from pathlib import Path
from typing import NamedTuple

import bellmark as bm

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "bellmark-offline-logs"
QUALITIES = "random", "medium", "expert"
_SEED = 7


class Task(NamedTuple):
    algorithm: str  # that trains the policies to record
    steps: int
    random: float  # roughly a random policy's score
    target: float  # where the expert stops training


TASKS = {
    "CartPole-v1": Task("ppo", 60_000, 20, 500),
    "LunarLander-v3": Task("dqn", 240_000, -180, 250),
    "Pendulum-v1": Task("sac", 6_000, -1200, -100),
    "LunarLanderContinuous-v3": Task("ppo", 600_000, -220, 250),
}


def load(name: str, quality: str) -> bm.Dataset:
    if not all((CACHE / name / it).exists() for it in QUALITIES):
        _record(name)
    return bm.load(CACHE / name / quality)


def _record(name: str) -> None:
    """The medium policy is the checkpoint that is nearest to halfway from random to expert."""
    task, checkpoints = TASKS[name], []
    bm.learn(
        name,
        task.algorithm,
        steps=task.steps,
        seed=_SEED,
        discount=0.99,
        checkpoints=30,
        target=task.target,
        evaluation_episodes=10,
        callback=checkpoints.append,
    )
    expert = max(checkpoints, key=lambda it: it.score)
    medium = min(checkpoints, key=lambda it: abs(it.score - (task.random + expert.score) / 2))
    recordings = {
        "random": dict(steps=50_000),
        "medium": dict(policy=medium.policy, steps=50_000, exploration=0.2),
        "expert": dict(policy=expert.policy, steps=20_000),
    }
    for quality, how in recordings.items():
        if not (path := CACHE / name / quality).exists():
            bm.save(bm.Dataset.record(name, seed=_SEED, **how), path)
