"""A tiny problem of every kind. The models are all of one shop, which has room for two units."""

import gymnasium
import numpy as np
import polars as pl

import bellmark as bm
from tests.search.dice_games import Reroll

DEMANDS = [(0.2, 0), (0.5, 1), (0.3, 2)]
OPTIONS = {"start": 0, "discount": 0.9}


def orders(stock):
    return range(2 - stock, -1, -1)  # So the states are not found in the order of their labels.


def delivery(stock, order):
    return stock + order, -2 * order, {"ordered": order}


def sales(shelf):
    for probability, demand in DEMANDS:
        left = max(shelf - demand, 0)
        yield probability, left, 4 * (shelf - left) - 0.5 * left


def outcomes(stock, order):
    shelf, cost, measures = delivery(stock, order)
    return [(p, left, cost + income, measures) for p, left, income in sales(shelf)]


def model():
    return bm.from_function(outcomes, orders, **OPTIONS)


def post_decision():
    return bm.from_function(sales, orders, post_decision=delivery, **OPTIONS)


def seasonal():
    def rising_price(stock, order, time):
        return [(p, left, r - 0.5 * time * order, m) for p, left, r, m in outcomes(stock, order)]

    return bm.from_function(rising_price, orders, start=0, horizon=3)


def spoiling(stock, order):
    return [(p, 0.6 * left, r, m) for p, left, r, m in outcomes(stock, order)]


def grid():
    return bm.from_function(spoiling, [0, 1], grid=np.linspace(0, 2, 5), start=0.0, discount=0.9)


def events(stock, speed):
    yield 1, max(stock - 1, 0), 4 * (stock > 0)
    yield speed, min(stock + 1, 2), -2, {"ordered": 1}


def rates():
    return bm.from_rates(events, orders, reward_rate=lambda stock, _: -0.5 * stock, **OPTIONS)


def rows():
    """Return 30 episodes of random orders."""
    rng, steps = np.random.default_rng(0), []
    for step in range(600):
        stock = steps[-1]["next_state"] if step % 20 else 0
        order = int(rng.choice(orders(stock)))
        _, left, reward, _ = outcomes(stock, order)[rng.choice(3, p=[p for p, _ in DEMANDS])]
        names = "episode", "state", "action", "reward", "next_state", "ordered"
        steps.append(dict(zip(names, (step // 20, stock, order, reward, left, order), strict=True)))
    return pl.DataFrame(steps)


def log():
    return bm.from_logs(rows(), measures=["ordered"], **OPTIONS)


def glance(order, stock):
    return [(1, "some" if stock else "none")]


def hidden():
    return bm.partially_observed(model(), glance)


def dataset():
    return bm.Dataset.from_table(rows().drop("ordered"))


class Shop(bm.Simulator):
    observation_space = action_space = gymnasium.spaces.Discrete(3)
    max_steps = 5

    def reset(self, xp, random):
        return xp.asarray(0)

    def step(self, xp, stock, order, random):
        shelf = xp.minimum(stock + order, 2)
        sold = xp.minimum(shelf, random.integers(3))
        return shelf - sold, 4.0 * sold - 2 * order, False


def simulator():
    return Shop()


def lake():
    return gymnasium.make("FrozenLake-v1")


def pole():
    return gymnasium.make("CartPole-v1")


def bandit():
    return bm.bernoulli_arms([0.2, 0.7])


def game():
    return bm.problem("tic-tac-toe")


def dice():
    return bm.problem("pig", target=10)


def solo():
    return bm.problem("2048")


def short_solo():
    return Reroll()


def idle(state):
    return 0
