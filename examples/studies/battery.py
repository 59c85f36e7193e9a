"""A battery buys and sells power on a timer. How much more would it earn by watching the price?

The prices are made up: a daily cycle, plus noise that persists. A step is an hour.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

import bellmark as bm

CAPACITY, POWER = 4.0, 1.0  # MWh, and MW at the meter
EFFICIENCY, WEAR = 0.93, 5.0  # each way, and the cost of each MWh sold
PERSISTENCE, SHOCKS = 0.7, bm.discretise(stats.norm(0, 12), points=5)


class State(NamedTuple):
    hour: int
    charge: float
    price: float


def usual_price(hour):
    return 70 + 25 * math.cos(2 * math.pi * (hour - 18) / 24)


def outcomes(state, action):
    hour, charge, price = state
    bought = min(POWER, (CAPACITY - charge) / EFFICIENCY) if action == "buy" else 0
    sold = min(POWER, charge * EFFICIENCY) if action == "sell" else 0
    charge += bought * EFFICIENCY - sold / EFFICIENCY
    profit = (price - WEAR) * sold - price * bought
    expected = usual_price(hour + 1) + PERSISTENCE * (price - usual_price(hour))
    for probability, shock in SHOCKS:
        yield probability, State((hour + 1) % 24, charge, expected + shock), profit


def timer(state):
    """The best fixed schedule: fill up in the cheapest hours, and empty in the most expensive."""
    return "buy" if 4 <= state.hour <= 8 else "sell" if 17 <= state.hour <= 20 else "wait"


start = State(hour=0, charge=0.0, price=70.0)
grid = State(hour=None, charge=np.linspace(0, CAPACITY, 17), price=np.linspace(-10, 150, 41))
battery = bm.from_function(outcomes, ["wait", "buy", "sell"], grid=grid, start=start, average=True)

best, timed = bm.solve(battery), bm.evaluate(battery, timer)
print(f"Watching the price earns {best.value(start):.2f} an hour, and the timer {timed.mean:.2f}.")
print(f"The grid's error is about {best.grid_error:.2f} and {timed.grid_error:.2f}.")
print(f"So the timer loses {timed.regret * 24 * 365:,.0f} a year.")

# The policy answers between the grid's nodes too.
for price in 48.3, 91.7, 112.9:
    print(f"At noon, with 2.3 MWh and a price of {price}: {best.policy(State(12, 2.3, price))}")

figure = bm.plot(best, at={"charge": CAPACITY / 2})
figure.savefig("battery.png")
