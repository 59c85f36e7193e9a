"""AlphaZero against the clock, from nothing and with the defaults.

    python -m benchmarks.alphazero_timed go FOLDER [--size 9] [--minutes 30]    # needs gnugo
    python -m benchmarks.alphazero_timed 2048 FOLDER [--minutes 20]

The policy is saved in FOLDER at a few times, starting and compiling included. Then each one is
measured, and FOLDER/strength.png is drawn. What FOLDER already holds is not done again.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

import bellmark as bm
from bellmark.core.system.threads import available_cores
from benchmarks.go import GNU_GO_RULES, engine
from benchmarks.timing import print_table

BEGAN = time.perf_counter()
SHARES = 1 / 15, 1 / 6, 1 / 2, 1  # of the time, at which the policy is saved
INTERVAL, MOST_CHECKPOINTS = 4_000, 10_000


def beats_gnu_go(game, policy, number: int) -> bool:
    """Each opening is two random stones away from the edges, and is played with both colours."""
    central = [it for it in game.moves(game.start()) if it != "pass" and is_central(game, it)]
    opening = np.random.default_rng(number // 2).choice(central, 2, replace=False).tolist()
    player, state = bm.MCTS(simulations=800, evaluator=policy).player(game, number), game.start()
    command = ["gnugo", *GNU_GO_RULES.split(), "--level", "10", "--seed", str(number + 1)]
    with engine(command, game.size) as gnu_go:
        for side in cycle((0, 1)):
            if not game.moves(state):
                break
            if opening or side == number % 2:
                move = opening.pop() if opening else player.think(state).action
                gnu_go(f"play {'bw'[side]} {move}")
            else:
                move = gnu_go(f"genmove {'bw'[side]}")
            state = game.play(state, move)
    return game.winner(state) == number % 2


def is_central(game, vertex: str) -> bool:
    return all(2 < it < game.size - 1 for it in divmod(game.point(vertex), game.size + 1))


def reaches_2048(game, policy, number: int) -> bool:
    player = bm.MCTS(simulations=50, evaluator=policy).player(game, number)
    rng = np.random.default_rng(number)
    state = game.after_chance(game.start(), rng)
    while game.moves(state) and game.largest_tile(state) < 2048:
        state = game.after_chance(game.play(state, player.think(state).action), rng)
    return game.largest_tile(state) >= 2048


TRIALS = {
    "go": (beats_gnu_go, 30, "Games won against GNU Go at level 10, with 800 simulations"),
    "2048": (reaches_2048, 20, "Games that reach the 2048 tile, with 50 simulations"),
}


def train(game, folder: Path, minutes: float, seed: int) -> None:
    times, saved, marks = [0.0], [], [minutes * share for share in SHARES]

    def is_time_up(checkpoint) -> bool:
        """Save while there is no time left for two more rounds like the last."""
        times.append((time.perf_counter() - BEGAN) / 60)
        if times[-1] + 2 * (times[-1] - times[-2]) > marks[len(saved)]:
            bm.save(checkpoint.policy, folder / f"policy-{len(saved)}")
            saved.append({"minutes": times[-1], "steps": checkpoint.step})
        return len(saved) == len(marks)

    steps = INTERVAL * MOST_CHECKPOINTS
    bm.learn(game, steps=steps, seed=seed, checkpoints=MOST_CHECKPOINTS, callback=is_time_up)
    (folder / "points.json").write_text(json.dumps(saved))


def succeeds(trial, path: Path, number: int) -> bool:
    policy = bm.load(path)
    return trial(policy.game, policy, number)


def measure(trial, folder: Path, games: int, early_games: int) -> list[dict]:
    points = json.loads((folder / "points.json").read_text())
    with ProcessPoolExecutor(available_cores(), get_context("spawn")) as pool:
        for place, point in reversed(list(enumerate(points))):
            count = games if point is points[-1] else early_games
            if len(results := point.setdefault("results", [])) < count:
                play = partial(succeeds, trial, folder / f"policy-{place}")
                results += pool.map(play, range(len(results), count))
                (folder / "points.json").write_text(json.dumps(points))
    return [it | share_of(it["results"]) for it in points if it["results"]]


def share_of(results: list[bool]) -> dict:
    low, high = binomtest(sum(results), len(results)).proportion_ci(method="wilson")
    return {"share": np.mean(results), "low": low, "high": high}


def draw(points: list[dict], title: str, path: Path) -> None:
    from bellmark.plotting.style import PALETTE, new_figure, style_axes

    figure = new_figure(title, 6.4, 3.4)
    axes, minutes = figure.subplots(), [it["minutes"] for it in points]
    share, low, high = ([100 * it[key] for it in points] for key in ("share", "low", "high"))
    axes.fill_between(minutes, low, high, color=PALETTE[0], alpha=0.15, linewidth=0)
    axes.plot(minutes, share, "o-", color=PALETTE[0], clip_on=False)
    axes.set(xlim=(0, None), ylim=(0, 100), ylabel="per cent, with a 95% interval")
    style_axes(axes, "minutes of learning")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=TRIALS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=9)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--early-games", type=int, default=20)
    options = parser.parse_args()
    trial, minutes, title = TRIALS[options.name]
    game = bm.problem(options.name, **{"size": options.size} if options.name == "go" else {})
    if not (options.folder / "points.json").exists():
        options.folder.mkdir(parents=True, exist_ok=True)
        train(game, options.folder, options.minutes or minutes, options.seed)
    points = measure(trial, options.folder, options.games, options.early_games)
    rows = [
        (
            f"{it['minutes']:.1f}",
            f"{it['steps']:,}",
            f"{sum(it['results'])} of {len(it['results'])}",
            f"{it['low']:.0%} to {it['high']:.0%}",
        )
        for it in points
    ]
    print_table(["Minutes", "Steps", title, "95% interval"], rows)
    draw(points, title, options.folder / "strength.png")


if __name__ == "__main__":
    main()
