"""How often `improve` is worse than its baseline, how much it gains, and its interval's coverage.

Each log is simulated from a known model, and each policy is judged in that model by dense linear
algebra that does not use bellmark. Usage: improve.py [--logs N] [--seed N] [FAMILY ...]
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import polars as pl

import bellmark as bm

BASELINES = ("poor", "logged", "good", "optimal")
SIZES = (300, 3_000, 30_000)
LONG = 1_000_000


def normal(scale):
    return lambda rng, state, action: scale * rng.standard_normal(len(state))


def rare(probability, amount, scale):
    """Noise with mean 0: a normal part, and `amount` with each pair's probability."""

    def noise(rng, state, action):
        chance = probability[state, action]
        shock = amount * ((rng.random(len(state)) < chance) - chance)
        return shock + scale * rng.standard_normal(len(state))

    return noise


@dataclass
class World:
    moves: np.ndarray  # [states, actions, states]. What is missing from a row ends the episode.
    reward: np.ndarray  # [states, actions]
    noise: Callable
    objective: dict = field(default_factory=lambda: {"discount": 0.95})
    steps: int = 30  # in each history
    sizes: tuple = SIZES

    def value(self, policy):
        """Return the value from state 0 of probabilities as [times, states, actions]."""
        count, horizon = len(self.reward), self.objective.get("horizon")
        chain = np.einsum("tsa,san->tsn", policy, self.moves)
        reward = (policy * self.reward).sum(axis=2)
        if horizon:
            values = np.zeros(count)
            for step in reversed(range(horizon)):
                values = reward[step % len(policy)] + chain[step % len(policy)] @ values
            return values[0]
        if self.objective.get("average"):
            return np.linalg.solve((np.eye(count) - chain[0] + 1).T, np.ones(count)) @ reward[0]
        return np.linalg.solve(np.eye(count) - self.objective["discount"] * chain[0], reward[0])[0]

    def optimal(self):
        horizon, values, tables = self.objective.get("horizon"), np.zeros(len(self.reward)), []
        for _ in range(horizon or 3000):
            returns = self.reward + self.objective.get("discount", 1) * self.moves @ values
            values = returns.max(axis=1)
            tables.insert(0, returns.argmax(axis=1))
        return np.eye(self.reward.shape[1])[tables[: horizon or 1]]

    def log(self, rng, behaviour, size):
        """Simulate histories from state 0, which start again when they end."""
        count, steps = len(self.reward), self.steps
        state, columns = np.zeros(size // steps, int), []
        choosing, moving = behaviour.cumsum(axis=1), self.moves.cumsum(axis=2)
        for _ in range(steps):
            action = (rng.random((len(state), 1)) > choosing[state, :-1]).sum(axis=1)
            following = (rng.random((len(state), 1)) > moving[state, action]).sum(axis=1)
            columns.append((state, action, following))
            state = following % count
        state, action, following = map(np.concatenate, zip(*columns, strict=True))
        reward = self.reward[state, action] + self.noise(rng, state, action)
        return pl.DataFrame(
            {"state": state, "action": action, "reward": reward, "next_state": following}
        ).with_columns(done=pl.col("next_state") == count)


def random_moves(rng, states, actions, concentration=0.2):
    return rng.dirichlet(np.full(states, concentration), (states, actions))


def walk(states, down, up):
    """Return the moves of a walk on a line, given the probabilities as [states, actions]."""
    down, up = np.broadcast_arrays(down, up, np.zeros((states, 1)))[:2]
    at = np.eye(states)
    lower, higher = (at[np.clip(np.arange(states) + by, 0, states - 1)] for by in (-1, 1))
    parts = [(down, lower), (up, higher), (1 - down - up, at)]
    return sum(share[:, :, None] * target[:, None] for share, target in parts)


def customers(rng):
    """Six tiers. Offers cost money and reduce churn. 60 customers give 720 rows."""
    level = np.arange(6)[:, None]
    churn = (0.16 - 0.025 * level) * np.array([1, 0.8, 0.55])
    moves = walk(6, np.array([0.25, 0.2, 0.18]), np.array([0.15, 0.25, 0.3]))
    reward = 10 + 6 * level - np.array([0, 5, 16])

    def spending(rng, state, action):
        return (10 + 6 * state) * (rng.exponential(size=len(state)) - 1)

    return World(
        moves * (1 - churn)[:, :, None], reward, spending, steps=12, sizes=(720, *SIZES[1:])
    )


def garnet(rng):
    return World(random_moves(rng, 10, 3), rng.normal(size=(10, 3)), normal(2))


def ties(rng):
    """Every change from the optimum is a loss, and too small to see."""
    moves = np.repeat(random_moves(rng, 12, 1, 1), 4, axis=1)
    return World(moves, 0.003 * rng.random((12, 4)), normal(1))


def heavy_tails(rng):
    def student(rng, state, action):
        return rng.standard_t(2.2, len(state))

    return World(random_moves(rng, 8, 3), rng.normal(size=(8, 3)), student)


def trap(rng):
    """Action 1 pays 1 more on most days, and loses 75 once in 50."""
    probability = np.tile([0, 0.02, 0], (6, 1))
    reward = np.tile([0, -0.5, -1.0], (6, 1))
    return World(random_moves(rng, 6, 3, 2), reward, rare(probability, -75, 1))


def river(rng):
    """Swimming upstream costs a little at each step, and pays only at the far end."""
    reward = np.tile([0.05, -0.05], (6, 1))
    reward[-1, 1] = 2
    return World(walk(6, np.array([0.7, 0.1]), np.array([0.1, 0.6])), reward, normal(0.5))


def inventory(rng):
    stock, order = np.ogrid[:9, :4]
    level = np.minimum(stock + 2 * order, 8)
    moves, reward = np.zeros((9, 4, 9)), -2.0 * order - 2 * (order > 0) - 0.3 * level
    for demand, probability in enumerate([0.15, 0.25, 0.25, 0.2, 0.15]):
        moves += probability * np.eye(9)[np.maximum(level - demand, 0)]
        reward += probability * 4 * np.minimum(level, demand)
    return World(moves, reward, normal(4))


def queue(rng):
    """An average, with costs that have a Pareto tail."""
    reward = -0.8 * np.arange(8)[:, None] - np.array([0, 1, 3])

    def pareto(rng, state, action):
        return 2 * (1 / 1.5 - rng.pareto(2.5, len(state)))

    return World(walk(8, np.array([0.2, 0.4, 0.65]), 0.3), reward, pareto, {"average": True})


def route(rng):
    """A total. A faster step risks an accident that costs 60."""
    moves = walk(8, 0.05, np.array([0.3, 0.6, 0.9]))[:7, :, :7]
    probability = rng.uniform(0.2, 1.8, (7, 1)) * np.array([0.002, 0.01, 0.04])
    return World(moves, -1 - 60 * probability, rare(probability, -60, 0.3), {"discount": 1})


def lottery(rng):
    """A horizon. Action 0 seems worst on most days, and wins 40 once in 25."""
    probability = np.tile([0.04, 0, 0], (5, 1))
    reward = np.array([0.5, 0, 0]) + 0.5 * rng.normal(size=(5, 3))
    return World(random_moves(rng, 5, 3, 0.5), reward, rare(probability, 40, 1), {"horizon": 8}, 8)


def unseen_loss(rng):
    """Beyond any method: action 1 pays 1 more, and loses 7,500 once in 5,000."""
    probability = np.tile([0, 0.0002], (3, 1))
    reward = np.tile([0, -0.5], (3, 1))
    return World(np.full((3, 2, 3), 1 / 3), reward, rare(probability, -7500, 1))


DEVELOPMENT = (customers, garnet, ties, heavy_tails, trap, river)
HELD_OUT = (inventory, queue, route, lottery)
FAMILIES = {family.__name__: family for family in (*DEVELOPMENT, *HELD_OUT, unseen_loss)}


def practice(rng, world, best, name):
    """Return the baseline, or None for the log's own, and the policy that makes the log."""
    states, actions = world.reward.shape
    other = np.eye(actions)[(best[0].argmax(axis=1) + rng.integers(1, actions, states)) % actions]
    wrong = rng.permutation(states) < {"poor": 1, "logged": 0.5, "good": 0.2}.get(name, 0) * states
    baseline = np.where(wrong[:, None], other, best)
    # Other actions are tried one time in five, and some of them far less often than others.
    behaviour = 0.8 * baseline[0] + 0.2 * rng.dirichlet(np.full(actions, 2), states)
    return None if name == "logged" else baseline, behaviour


def as_function(table):
    if len(table) == 1:
        return lambda state: int(table[0, state].argmax())
    return lambda state, time: int(table[time, state].argmax())


def as_table(policy, mdp, fallback, horizon):
    """Return a policy's probabilities. A state that is not in the log keeps the fallback's."""
    table = np.array(np.broadcast_to(fallback, (horizon or 1, *fallback.shape[-2:])))
    for step, state in product(range(len(table)), mdp.states):
        answer = policy(state, time=step) if horizon else policy(state)
        if answer is not None:
            mixed = answer if isinstance(answer, dict) else {answer: 1}
            table[step, state] = [mixed.get(action, 0) for action in range(table.shape[2])]
    return table


def trial(rng, world, best, name, size):
    """Return the true gains of `improve`, of `solve` and of the optimum, and the coverage."""
    baseline, behaviour = practice(rng, world, best, name)
    log = world.log(rng, behaviour, size)
    mdp = bm.from_logs(log, start=0, drop_unfinished=True, **world.objective)
    better = bm.improve(mdp, None if baseline is None else as_function(baseline))
    fallback = behaviour if baseline is None else baseline
    old, new, plain = (
        world.value(as_table(policy, mdp, fallback, world.objective.get("horizon")))
        for policy in (better.baseline, better.policy, bm.solve(mdp).policy)
    )
    low, high = better.interval
    covers = low - 1e-9 <= new - old <= high + 1e-9
    return new - old, plain - old, world.value(best) - old, better.changed_states > 0, covers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, help=", ".join(FAMILIES))
    parser.add_argument("--logs", type=int, default=30, help="logs in each setting")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"{'family':12} {'baseline':8} {'rows':>9}  logs  worse    solve  gained", end="")
    print("  changed  covered  if changed")
    for family in options.families:
        began, rng = time.process_time(), np.random.default_rng([options.seed, *family.encode()])
        world = FAMILIES[family](rng)
        best = world.optimal()
        for name, size in [*product(BASELINES, world.sizes), *product(BASELINES[:3], [LONG])]:
            logs = max(options.logs // 10, 1) if size == LONG else options.logs
            trials = np.array([trial(rng, world, best, name, size) for _ in range(logs)])
            gain, plain, possible, changed, covers = trials.T
            gained = f"{gain.sum() / possible.sum():.0%}" if possible.sum() > 1e-6 else ""
            given = f"{covers[changed > 0].mean():.0%}" if changed.any() else ""
            print(
                f"{family:12} {name:8} {size:9,} {logs:5} {np.mean(gain < -1e-9):6.0%} "
                f"{np.mean(plain < -1e-9):8.0%} {gained:>7} {changed.mean():8.0%} "
                f"{covers.mean():8.0%} {given:>11}",
                flush=True,
            )
        print(f"{family}: {time.process_time() - began:.0f} s of CPU")


if __name__ == "__main__":
    main()
