"""Atari from pixels against the clock: `python -m benchmarks.deep.atari FOLDER [GAME:SEED ...]`.

Needs the `atari` extra. Each game is learnt with the defaults until its time is up, starting and
compiling included, and the last greedy policy then plays 30 episodes. A run whose result is already
in FOLDER is not repeated. The curves are drawn in FOLDER/atari.png.
"""

import argparse
import json
import time
from pathlib import Path

import bellmark as bm
from bellmark.core.system.threads import available_cores

RUNS = "Pong:0", "Pong:1", "Breakout:0"
INTERVAL, MOST_CHECKPOINTS = 4096, 5000
EPISODES = 30


def train(game: str, seed: int, algorithm: str, minutes: float) -> dict:
    name, times, began = f"ALE/{game}-v5", [0.0], time.perf_counter()

    def is_time_up(_checkpoint) -> bool:
        """Stop while there is no time left for two more intervals like the last."""
        times.append(time.perf_counter() - began)
        return times[-1] + 2 * (times[-1] - times[-2]) > 60 * minutes

    run = bm.learn(
        name,
        algorithm,
        steps=INTERVAL * MOST_CHECKPOINTS,
        seed=seed,
        discount=0.99,
        checkpoints=MOST_CHECKPOINTS,
        callback=is_time_up,
    )
    score = bm.evaluate(name, run.policy, episodes=EPISODES, seed=1000 + seed)
    return dict(
        title=f"{game}, seed {seed}",
        cores=available_cores(),
        steps=run.steps,
        mean=score.mean,
        interval=list(score.interval),
        minutes=[seconds / 60 for seconds in times[1:]],
        episodes=list(map(int, run.curve["episodes"])),
        returns=[mean or 0.0 for mean in run.curve["mean_return"]],  # None with no episodes
    )


def draw(results: dict[str, list[dict]], path: Path) -> None:
    import numpy as np

    from bellmark.plotting.style import PALETTE, new_figure, style_axes

    figure = new_figure("Return in each minute of learning, and the final greedy score", 9, 3.4)
    (row,) = figure.subplots(1, len(results), squeeze=False)
    for axes, (game, runs) in zip(row, results.items(), strict=True):
        for colour, run in zip(PALETTE, runs, strict=False):
            minute = np.ceil(run["minutes"]).astype(int)
            episodes = np.diff(run["episodes"], prepend=0)
            counts = np.bincount(minute, episodes)
            totals = np.bincount(minute, run["returns"] * episodes)
            played = np.flatnonzero(counts)
            axes.plot(played, totals[played] / counts[played], color=colour, label=run["title"])
            axes.plot(run["minutes"][-1], run["mean"], "o", color=colour)
        axes.set(title=f"ALE/{game}-v5")
        axes.legend(frameon=False)
        style_axes(axes, "minutes")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="*", default=RUNS)
    parser.add_argument("--algorithm", default="dqn")
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    results = {}
    for game, seed in (run.split(":") for run in options.runs):
        path = options.folder / f"{options.algorithm}-{game}-{seed}.json"
        if not path.exists():
            result = train(game, int(seed), options.algorithm, options.minutes)
            path.write_text(json.dumps(result))
        result = json.loads(path.read_text())
        results.setdefault(game, []).append(result)
        low, high = result["interval"]
        print(
            f"{result['title']}: {result['mean']:.1f} ({low:.1f} to {high:.1f}) after "
            f"{result['steps']:,} steps in {result['minutes'][-1]:.1f} minutes on "
            f"{result['cores']} of the cores"
        )
    draw(results, options.folder / "atari.png")


if __name__ == "__main__":
    main()
