"""Jobs that are hard for the usual methods, each at two sizes: the time must grow with the job.

python -m benchmarks.scaling [NAME ...]
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

import bellmark as bm
from benchmarks.models import river_swim
from benchmarks.timing import best_seconds, print_table

Job = Callable[[], object]


def blocks(states: int, count: int = 20, links: tuple[float, ...] = (1e-6,)) -> bm.MDP:
    """Random blocks, which a step leaves with a small probability. Blocks take `links` in turn."""
    rng, size = np.random.default_rng(0), states // count
    state = np.repeat(np.arange(size * count), 3)
    block = state // size
    inside = block[:, None] * size + rng.integers(size, size=(len(state), 5))
    link = np.array(links)[block % len(links), None]
    probability = np.c_[(1 - link) * rng.dirichlet(np.ones(5), len(state)), link]
    target = np.c_[inside, rng.integers(size * count, size=len(state))]
    transition = sparse.csr_array(
        (probability.ravel(), target.ravel(), 6 * np.arange(len(state) + 1)),
        (len(state), size * count),
    )
    reward = rng.random(len(state)) + rng.random(count)[block]
    return bm.from_pairs(state, np.arange(len(state)) % 3, transition, reward, start=0)


def priority_queue(states: int, load: float = 0.9, classes: int = 3) -> bm.MDP:
    """One server takes the first class that is waiting. Each class has its own buffer."""
    side = round(states ** (1 / classes))
    state, strides = np.arange(side**classes), side ** np.arange(classes)
    lengths = state[:, None] // strides % side
    arrivals = state[:, None] + strides * (lengths < side - 1)
    served = state - strides[(lengths > 0).argmax(axis=1)] * (state > 0)
    probability = np.tile(np.r_[np.full(classes, load / classes), 1] / (1 + load), len(state))
    transition = sparse.csr_array(
        (probability, np.c_[arrivals, served].ravel(), (classes + 1) * np.arange(len(state) + 1))
    )
    return bm.from_pairs(state, 0 * state, transition, -1.0 * lengths.sum(axis=1), start=0)


def overflow(states: int) -> bm.MDP:
    """The time until either of two queues overflows, when their server may choose between them."""
    side = round(states**0.5)
    state, served = np.divmod(np.arange(2 * side**2), 2)
    strides = np.array([1, side])
    lengths = state[:, None] // strides % side
    arrivals = np.where(lengths < side - 1, state[:, None] + strides, side**2)
    after = state - strides[served] * (lengths[np.arange(len(state)), served] > 0)
    transition = sparse.csr_array(
        (
            np.tile([0.1, 0.15, 0.75], len(state)),
            np.c_[arrivals, after].ravel(),
            3 * np.arange(len(state) + 1),
        )
    )
    return bm.from_pairs(state, served, transition, np.ones(len(state)), terminal=side**2)


def stages(states: int) -> bm.MDP:
    """Loops of four states, each leading to earlier ones. The first 50 loops are never left."""
    rng, state = np.random.default_rng(0), np.repeat(np.arange(states), 2)
    loop, shape = state[:, None] // 4, (len(state), 2)
    earlier = np.maximum(loop - rng.integers(1, 300, size=shape), rng.integers(50, size=shape))
    onward = 4 * np.where(loop < 50, loop, earlier) + rng.integers(4, size=shape)
    target = np.c_[4 * loop[:, 0] + (state + 1) % 4, onward]
    probability = rng.dirichlet(np.ones(3), len(state))
    transition = sparse.csr_array(
        (probability.ravel(), target.ravel(), 3 * np.arange(len(state) + 1)), (len(state), states)
    )
    return bm.from_pairs(state, np.arange(len(state)) % 2, transition, rng.random(len(state)))


def solving(build: Callable[[int], bm.MDP], **objective: float) -> Callable[[int], Job]:
    def job(mdp: bm.MDP) -> None:
        assert bm.solve(mdp, **objective).converged

    return lambda size: partial(job, build(size))


def shares(build: Callable[[int], bm.MDP]) -> Callable[[int], Job]:
    def job(mdp: bm.MDP) -> None:
        bm.evaluate(mdp, np.zeros(len(mdp.states), int), discount=0).long_run_shares()

    return lambda size: partial(job, build(size))


def policy_table(horizon: int) -> Job:
    machine = bm.from_table(Path(__file__).parents[1] / "examples" / "machine.csv")
    return lambda: bm.solve(machine, horizon=horizon).to_frame()


# name: (a function from the size to the job, the smaller size)
CASES: dict[str, tuple[Callable[[int], Job], int]] = {
    "blocks-average": (solving(blocks, average=True), 4000),
    "many-blocks-average": (solving(partial(blocks, count=400), average=True), 8000),
    "uneven-blocks-average": (solving(partial(blocks, links=(1e-3, 1e-8)), average=True), 4000),
    "multichain-average": (solving(stages, average=True), 100_000),
    "blocks-discounted": (solving(blocks, discount=0.999999), 4000),
    "blocks-shares": (shares(blocks), 20_000),
    "priority-queue-shares": (shares(priority_queue), 227_000),
    "four-class-queue-shares": (shares(partial(priority_queue, load=1.0, classes=4)), 50_000),
    "overflow-total": (solving(overflow, discount=1), 2500),
    "river-swim": (solving(lambda states: river_swim(states, 0.9999).build()), 16_000),
    "horizon-table": (policy_table, 3_000_000),
}


def measure(name: str) -> tuple[object, ...]:
    prepare, size = CASES[name]
    small = best_seconds(prepare(size), 2)  # The first run may compile.
    large = best_seconds(prepare(10 * size), 1)
    return name, f"{size:,}", small, large, large / small


if __name__ == "__main__":
    header = "Case", "Size", "Seconds", "At ten times the size", "Ratio"
    print_table(header, map(measure, sys.argv[1:] or CASES))
