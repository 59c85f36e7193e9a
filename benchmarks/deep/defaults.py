"""The defaults on other tasks, with no peers: `python -m benchmarks.deep.defaults [TASK ...]`.

Needs `bellmark[deep]`. A task is named as in the table.
"""

import sys

import bellmark as bm
from benchmarks.timing import print_table

SEEDS = 5
CHECKPOINTS = 15
TASKS = {  # the target, and the most steps allowed
    "d4pg:Pendulum-v1": (-200, 7680),
    "a2c:CartPole-v1": (475, 61_440),
    "dqn:MountainCar-v0": (-130, 61_440),
    "sac:MountainCarContinuous-v0": (90, 61_440),
}


def row(task: str) -> list:
    (algorithm, environment), (target, steps) = task.split(":"), TASKS[task]
    options = dict(steps=steps, target=target, checkpoints=CHECKPOINTS, discount=0.99)
    runs = (bm.learn(environment, algorithm, seed=seed, **options) for seed in range(SEEDS))
    found = sorted(run.steps for run in runs if run.columns["score"][-1] >= target)
    return [task, target, f"{len(found)} of {SEEDS}", "; ".join(f"{count:,}" for count in found)]


if __name__ == "__main__":
    print_table(["Task", "Target", "Seeds on target", "Steps"], map(row, sys.argv[1:] or TASKS))
