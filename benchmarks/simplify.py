"""The strength and speed of `simplify`: python benchmarks/simplify.py [lakes exhaustive large]."""

import itertools
import sys
import time
from functools import cache

import gymnasium
import numpy as np
from scipy import sparse
from timing import print_table

import bellmark as bm

PUBLISHED = {"4x4": 0.5201, "8x8": 0.3927}  # OMDT's best trees of depth 3, proved
SEEDS = 20


def timed(solution, leaves, seed=0):
    began = time.perf_counter()
    rule = bm.simplify(solution, leaves, seed=seed)
    return rule, time.perf_counter() - began


def lakes():
    def row(size):
        lake = bm.from_gymnasium(gymnasium.make("FrozenLake-v1", map_name=size))
        best = bm.solve(lake, discount=0.99)
        timed(best, 2)  # Compiles.
        rules, seconds = zip(*(timed(best, 8, seed) for seed in range(SEEDS)), strict=True)
        values = np.round([rule.value for rule in rules], 4)
        reached = f"{(values >= PUBLISHED[size]).sum()} of {SEEDS}"
        spread = [f"{it:.4f}" for it in (PUBLISHED[size], values.min(), np.median(values))]
        return size, *spread, reached, max(seconds)

    header = ["Lake", "Published", "Worst seed", "Median", "Seeds that reach it", "Slowest, s"]
    print_table(header, map(row, PUBLISHED))


def random_model(rng, shape, actions, successors):
    """States are cells. Rewards vary smoothly with the cell, plus noise; moves are random."""
    count, cells = int(np.prod(shape)), list(itertools.product(*map(range, shape)))
    first = np.arange(count + 1) * successors
    moves = [
        sparse.csr_array(
            (
                rng.dirichlet(np.ones(successors), count).ravel(),
                rng.integers(count, size=count * successors),
                first,
            ),
            (count, count),
        )
        for _ in range(actions)
    ]
    trend = (np.array(cells) / shape - 0.5) @ rng.normal(size=(len(shape), actions))
    rewards = trend + 0.5 * rng.normal(size=(count, actions))
    names = [f"a{action}" for action in range(actions)]
    return bm.from_arrays(moves, rewards, states=cells, actions=names), moves, rewards


def every_table(shape, actions, leaves):
    """Return the distinct tables of all trees, as [tables, states]."""
    cells = np.array(list(itertools.product(*map(range, shape))))

    @cache
    def tables(low, high, most):
        inside = ((cells >= low) & (cells <= high)).all(axis=1)
        found = [np.outer(range(actions), inside)]
        for part, few in itertools.product(range(len(shape)), range(1, most)):
            for cut in range(low[part], high[part]):
                yes = tables(low, (*high[:part], cut, *high[part + 1 :]), few)
                no = tables((*low[:part], cut + 1, *low[part + 1 :]), high, most - few)
                found.append((yes[:, None] + no).reshape(-1, len(cells)))
        return np.unique(np.vstack(found), axis=0)

    return tables((0,) * len(shape), tuple(size - 1 for size in shape), leaves)


def exhaustive(models=40, discount=0.9):
    def row(shape, actions, leaves):
        tables, rng = every_table(shape, actions, leaves), np.random.default_rng(2027)
        states, ratios = np.arange(tables.shape[1]), []
        for _ in range(models):
            mdp, moves, rewards = random_model(rng, shape, actions, 2)
            chains = np.array([it.toarray() for it in moves])[tables, states]
            paid = rewards[states, tables][..., None]
            values = np.linalg.solve(np.eye(len(states)) - discount * chains, paid)
            rule = bm.simplify(bm.solve(mdp, discount=discount), leaves)
            gap = values.mean(axis=(1, 2)).max() - rule.value
            ratios.append(0.0 if gap < 1e-6 else gap / rule.regret)
        best = f"{ratios.count(0)} of {models}"
        return shape, actions, leaves, f"{len(tables):,}", best, f"{np.mean(ratios):.1%}"

    header = ["States", "Actions", "Leaves", "Tables", "Best found", "Mean avoidable regret"]
    print_table(header, itertools.starmap(row, [((3, 4), 3, 3), ((4, 4), 3, 4), ((2, 3, 3), 2, 5)]))


def large():
    def row(name, build, objective):
        best = bm.solve(build(), **objective)
        rule, seconds = timed(best, 8)
        first = rule.regret_by_leaves[1]
        return name, f"{len(best.values):,}", best.objective, first, rule.regret, seconds

    def scattered():
        return random_model(np.random.default_rng(0), (100, 100, 10), 4, 5)[0]

    cases = [
        ("Random", scattered, {"discount": 0.95}),
        ("Queues in series", lambda: bm.problem("queue", capacity=315), {"average": True}),
    ]
    header = ["Model", "States", "Objective", "Regret, 1 leaf", "8 leaves", "Seconds"]
    print_table(header, itertools.starmap(row, cases))


if __name__ == "__main__":
    for job in (lakes, exhaustive, large):
        if job.__name__ in sys.argv or len(sys.argv) == 1:
            job()
