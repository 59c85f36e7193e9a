"""Draw the manual's pictures: `python docs/pictures/draw.py [NAME ...]`.

Each function marked `@picture` returns a figure, which is saved here under the function's name.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bellmark as bm

HERE = Path(__file__).parent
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
def replacement() -> Figure:
    return bm.plot(bm.solve(bm.problem("replacement")))


@picture
def queue() -> Figure:
    return bm.plot(bm.solve(bm.problem("queue")))


def casino(name: str) -> Figure:
    players = {f"ε = {e}": bm.EpsilonGreedyBandit(epsilon=e) for e in (0, 0.1, 0.3, 0.6)}
    return bm.plot(bm.compare(name, players, seeds=1000, steps=250))


@picture
def casino_a() -> Figure:
    return casino("casino-a")


@picture
def casino_b() -> Figure:
    return casino("casino-b")


@picture
def trading() -> Figure:
    market = bm.problem("trading")
    return bm.plot(bm.backtest(market, bm.learn(market, "q-learning", steps=1_000_000, seed=0)))


if __name__ == "__main__":
    for name in sys.argv[1:] or PICTURES:
        PICTURES[name]().savefig(HERE / f"{name}.png", dpi=100, pil_kwargs={"optimize": True})
