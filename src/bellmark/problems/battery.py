"""A battery that buys and sells electricity at a price that varies through the day."""

import math
from dataclasses import replace
from typing import Annotated, NamedTuple, Unpack

import numpy as np

from bellmark.core.mdp import MDP
from bellmark.core.parameter_limits import Limits
from bellmark.models.builders.functions import from_function
from bellmark.models.distributions import ar1
from bellmark.models.grids.dynamics import with_start
from bellmark.models.options import Options
from bellmark.problems.overrides import with_defaults
from bellmark.problems.parameters import Amount, Number, Positive, check_size

_HOURS, _PEAK_HOUR = 24, 18


class Battery(NamedTuple):
    charge: float
    hour: int
    premium: float  # how far the price is above its mean for the hour


def battery(
    *,
    capacity: Positive = 4,
    power: Positive = 1,
    efficiency: Annotated[float, Limits(above=0, at_most=1)] = 0.9,
    mean_price: Number = 50,
    daily_swing: Amount = 20,
    persistence: Annotated[float, Limits(above=-1, below=1)] = 0.8,
    deviation: Amount = 6,
    premiums: Annotated[int, Limits(at_least=1, at_most=100)] = 5,
    nodes: Annotated[int, Limits(at_least=3)] = 41,
    **options: Unpack[Options],
) -> MDP:
    """Each hour the battery buys as much as it can, waits, or sells as much as it can.

    An action is the energy bought, and is negative for a sale. Only `efficiency` of what is bought
    is stored. The price is a daily wave that peaks at 18:00, plus an AR(1) process.
    """
    check_size(nodes * _HOURS * premiums**2 * 6)
    premium_after = ar1(persistence, deviation, premiums)

    def trades(state: Battery) -> list[float]:
        room = (capacity - state.charge) / efficiency
        return sorted({0.0, 0.0 - min(state.charge, power), min(room, power)})

    def outcomes(state: Battery, bought: float) -> list[tuple[float, Battery, float]]:
        wave = math.cos(2 * math.pi * (state.hour - _PEAK_HOUR) / _HOURS)
        price = mean_price + daily_swing * wave + state.premium
        charge = min(state.charge + bought * (efficiency if bought > 0 else 1), capacity)
        return [
            (probability, Battery(charge, (state.hour + 1) % _HOURS, premium), -price * bought)
            for probability, premium in premium_after[state.premium]
        ]

    start = Battery(0.0, 0, list(premium_after)[len(premium_after) // 2])
    typed = options.pop("start") if isinstance(options.get("start"), str) else None
    options = with_defaults(options, start=start, average=True)
    grid = Battery._make([np.linspace(0, capacity, nodes), None, None])
    model = from_function(outcomes, trades, grid=grid, **options)
    return replace(with_start(model, typed), notes={"action_parts": ["buy"]})
