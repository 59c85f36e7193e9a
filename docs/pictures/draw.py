"""Draw the manual's pictures: `python docs/pictures/draw.py [NAME ...]`.

Each function marked `@picture` returns a figure, which is saved here under the function's name.
"""

import runpy
import sys
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure

import bellmark as bm
from bellmark.plotting.style import MUTED, PALETTE, legend, new_figure, style_axes

HERE = Path(__file__).resolve().parent
PICTURES: dict[str, Callable[[], Figure]] = {}


def picture(draw: Callable[[], Figure]) -> Callable[[], Figure]:
    PICTURES[draw.__name__.replace("_", "-")] = draw
    return draw


@picture
def floor_plan() -> Figure:
    walls = np.ones((72, 132), bool)
    rooms = [(2, 2, 38, 30), (42, 2, 44, 22), (88, 2, 42, 36), (2, 34, 38, 36), (42, 26, 44, 44)]
    doors = [(14, 32, 8, 2), (40, 8, 2, 8), (40, 54, 2, 9), (70, 24, 8, 2), (86, 10, 2, 1)]
    for x, y, width, height in [*rooms, (88, 40, 42, 30), *doors, (86, 56, 2, 9), (116, 38, 9, 2)]:
        walls[y : y + height, x : x + width] = False
    for x, y, width, height in [(12, 11, 16, 8), (12, 44, 6, 14), (97, 48, 22, 5), (98, 18, 5, 13)]:
        walls[y : y + height, x : x + width] = True
    rows, columns = np.indices(walls.shape)
    for x, y, radius in [(56, 40, 5), (72, 48, 5), (56, 60, 4), (62, 12, 4), (114, 22, 4)]:
        walls |= np.hypot(columns - x, rows - y) < radius + 0.4
    floor = bm.from_map(walls, start=(6, 65), goal=(122, 8), moves=8, slip=0.3, bump_cost=200)
    figure = bm.plot(bm.solve(floor))
    figure.texts[0].set_text("The cheapest way for a robot that slips, and pays for bumps")
    return figure


@picture
def gridworld() -> Figure:
    return bm.plot(bm.solve(bm.problem("gridworld")))


@picture
def treasure_sweeps() -> Figure:
    island = bm.problem("treasure")
    return bm.plot(bm.solve(island, method="value-iteration", record_values=True), "sweeps")


@picture
def convergence() -> Figure:
    return bm.plot(bm.solve(bm.problem("treasure"), method="value-iteration"), "convergence")


@picture
def office() -> Figure:
    return bm.plot(bm.solve(bm.problem("office")))


@picture
def robot_wide() -> Figure:
    return bm.plot(bm.solve(bm.problem("robot", bump_cost=5)))


@picture
def inventory() -> Figure:
    return bm.plot(bm.solve(bm.problem("inventory")))


@picture
def small_multiples() -> Figure:
    return bm.plot(bm.solve(bm.problem("inventory", lead_time=3, demand=2)))


@picture
def replacement() -> Figure:
    return bm.plot(bm.solve(bm.problem("replacement")))


@picture
def queue() -> Figure:
    return bm.plot(bm.solve(bm.problem("queue")))


CLIFF_SETTINGS = {"step_size": 0.1, "exploration_rate": 0.1}
CLIFF_LEARNERS = {"Q-learning": bm.QLearning(**CLIFF_SETTINGS), "SARSA": bm.Sarsa(**CLIFF_SETTINGS)}


@picture
def cliff() -> Figure:
    figure = bm.plot(bm.compare("cliff", CLIFF_LEARNERS, steps=100_000, seeds=20))
    figure.axes[1].set_ylim(-100, 0)
    return figure


@picture
def cliff_q_learning() -> Figure:
    return bm.plot(bm.learn("cliff", CLIFF_LEARNERS["Q-learning"], steps=100_000, seed=0), "grid")


@picture
def cliff_sarsa() -> Figure:
    return bm.plot(bm.learn("cliff", CLIFF_LEARNERS["SARSA"], steps=100_000, seed=0), "grid")


@picture
def random_walk() -> Figure:
    sizes = [0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
    learners = {
        "TD(0)": bm.TD,
        **{f"TD({decay})": partial(bm.TDLambda, trace_decay=decay) for decay in (0.4, 0.8, 0.95)},
        "Monte Carlo": bm.MonteCarloPrediction,
    }
    figure, lines = new_figure("The random walk after 1,000 steps: 100 runs", 6.5, 4), {}
    axes = figure.subplots()
    for (label, learner), colour in zip(learners.items(), PALETTE, strict=False):
        configs = [learner(step_size=size) for size in sizes]
        options = {"steps": 1_000, "episode_steps": 1_000, "checkpoints": 1}
        frame = bm.compare("random-walk", configs, seeds=100, **options).to_frame()
        axes.fill_between(sizes, frame["error_low"], frame["error_high"], fc=colour, alpha=0.18)
        (lines[label],) = axes.plot(sizes, frame["error"], color=colour)
    axes.set_ylim(0.1, 0.6)
    style_axes(axes, "step size", "root mean square error")
    legend(figure, lines)
    return figure


@picture
def blocking_maze() -> Figure:
    before, after = (bm.problem("blocking-maze", changed=changed) for changed in (False, True))
    options, results = {"steps": 3_000, "checkpoints": 30}, {}
    for label, learner in {"Dyna-Q": bm.DynaQ, "Dyna-Q+": bm.DynaQPlus}.items():
        config = learner(step_size=1, exploration_rate=0.1)
        runs = (bm.learn(before, config, seed=seed, **options) for seed in range(30))
        curves = [bm.learn(after, run, **options).columns for run in runs]
        measures = "regret", "mean_reward"
        results[label] = {name: np.array([curve[name] for curve in curves]) for name in measures}
    figure = bm.plot(bm.Comparison(steps=curves[0]["step"], results=results))
    for axes in figure.axes:
        axes.axvline(3_000, color=MUTED, linestyle=":")
    return figure


def casino(name: str) -> Figure:
    players = {f"ε = {e}": bm.EpsilonGreedyBandit(exploration_rate=e) for e in (0, 0.1, 0.3, 0.6)}
    return bm.plot(bm.compare(name, players, seeds=1000, steps=250))


@picture
def casino_a() -> Figure:
    return casino("casino-a")


@picture
def casino_b() -> Figure:
    return casino("casino-b")


@picture
def rule_regret() -> Figure:
    return bm.plot(bm.simplify(bm.solve("queue"), leaves=8))


@picture
def trading() -> Figure:
    market = bm.problem("trading")
    return bm.plot(bm.backtest(market, bm.learn(market, "q-learning", steps=1_000_000, seed=0)))


def study(path: Path) -> Figure:
    with TemporaryDirectory() as folder, chdir(folder):  # A study saves its own picture too.
        figure: Figure = runpy.run_path(str(path))["figure"]
    return figure


for path in sorted(HERE.parents[1].glob("examples/studies/*.py")):
    PICTURES[f"study-{path.stem}"] = partial(study, path)


if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        PICTURES[name]().savefig(HERE / f"{name}.png", dpi=100, pil_kwargs={"optimize": True})
