"""Longer runs of the deep learners: `python -m benchmarks.deep.long_runs FOLDER [NAME ...]`.

Needs mujoco, imageio and minatar. Each run's curve is kept in FOLDER as it goes,
and one that is there already is not run again. The curves are drawn in FOLDER/deep-runs.png.

A run stops when a checkpoint's score passes the target and a second set of episodes agrees, as the
first of many noisy scores to pass is likely to have been lucky.
"""

import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

import bellmark as bm


class Case(NamedTuple):
    environment: str
    config: object
    interval: int  # steps between checkpoints
    episodes: int  # in a score
    target: float
    cpu_seconds: float


CASES = {
    "halfcheetah": Case("HalfCheetah-v5", bm.SAC(), 5000, 5, 3000, 480),
    "breakout": Case("MinAtar/Breakout-v1", bm.DQN(), 10_000, 50, 8, 360),
}
MOST_CHECKPOINTS = 500


def train(case: Case, path: Path) -> None:
    if case.environment.startswith("MinAtar"):
        from minatar.gym import register_envs

        register_envs()
    rows, began = [], time.process_time()

    def is_done(checkpoint) -> bool:
        row = dict(step=checkpoint.step, training=checkpoint.mean_return, score=checkpoint.score)
        row["cpu_seconds"] = time.process_time() - began
        done = row["cpu_seconds"] > case.cpu_seconds
        if done or checkpoint.score > case.target:
            episodes, seed = 4 * case.episodes, checkpoint.step
            check = bm.evaluate(case.environment, checkpoint.policy, episodes=episodes, seed=seed)
            row["check"] = dict(episodes=episodes, mean=check.mean, interval=list(check.interval))
            done = done or check.mean > case.target
        rows.append(row)
        path.write_text(json.dumps(rows))
        return done

    run = bm.learn(
        case.environment,
        case.config,
        steps=case.interval * MOST_CHECKPOINTS,
        seed=0,
        discount=0.99,
        checkpoints=MOST_CHECKPOINTS,
        evaluation_episodes=case.episodes,
        callback=is_done,
    )
    print(case.environment, run.state.settings, rows[-1], sep="\n")


def draw(folder: Path) -> None:
    import numpy as np
    from matplotlib.ticker import EngFormatter

    from bellmark.plotting.style import PALETTE, new_figure, style_axes

    figure = new_figure("Mean return: greedy (line) and while learning (dots)", 8, 3.2)
    for axes, (name, case) in zip(figure.subplots(1, len(CASES)), CASES.items(), strict=True):
        rows = json.loads((folder / f"{name}.json").read_text())
        steps, training, score = (
            np.array([row[key] for row in rows], float) for key in ("step", "training", "score")
        )
        axes.plot(steps, training, ".", color=PALETTE[1])
        axes.plot(steps, score, color=PALETTE[0])
        axes.axhline(case.target, color="grey", linestyle=":")
        axes.set(title=f"{type(case.config).__name__} on {case.environment}")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        style_axes(axes, "steps")
    figure.savefig(folder / "deep-runs.png", dpi=90)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or CASES:
        if not (folder / f"{name}.json").exists():
            train(CASES[name], folder / f"{name}.json")
    if all((folder / f"{name}.json").exists() for name in CASES):
        draw(folder)
