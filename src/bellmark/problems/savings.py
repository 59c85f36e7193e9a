"""A household that saves against the risk in its income."""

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
from bellmark.problems.parameters import Positive, check_size


class Household(NamedTuple):
    wealth: float  # before this period's income
    income: float


def savings(
    *,
    interest: Annotated[float, Limits(above=-1, at_most=1)] = 0.02,
    risk_aversion: Positive = 2,
    persistence: Annotated[float, Limits(above=-1, below=1)] = 0.9,
    deviation: Annotated[float, Limits(at_least=0, at_most=1)] = 0.1,
    incomes: Annotated[int, Limits(at_least=1, at_most=100)] = 7,
    max_wealth: Positive = 20,
    nodes: Annotated[int, Limits(at_least=3)] = 200,
    **options: Unpack[Options],
) -> MDP:
    """Each period the household receives an income, and chooses what to keep. It cannot borrow.

    What it keeps earns interest, and the rest is consumed. The log of income is an AR(1) process.
    """
    check_size(nodes * nodes * incomes)
    income_after = {
        math.exp(now): [(probability, math.exp(later)) for probability, later in row]
        for now, row in ar1(persistence, deviation, incomes).items()
    }
    wealth = max_wealth * np.linspace(0, 1, nodes) ** 2  # The values bend most near zero.
    levels: list[float] = wealth.tolist()
    power = 1 - risk_aversion

    def amounts(state: Household) -> list[float]:
        return levels[: wealth.searchsorted(state.wealth + state.income)]

    def keep(state: Household, amount: float) -> tuple[tuple[float, float], float]:
        consumed = state.wealth + state.income - amount
        utility = (consumed**power - 1) / power if power else math.log(consumed)
        return (amount, state.income), utility

    def next_period(kept: tuple[float, float]) -> list[tuple[float, Household, float]]:
        grown = (1 + interest) * kept[0]
        return [(p, Household(grown, income), 0.0) for p, income in income_after[kept[1]]]

    start = Household(0.0, list(income_after)[len(income_after) // 2])
    typed = options.pop("start") if isinstance(options.get("start"), str) else None
    options = with_defaults(options, start=start, discount=0.96)
    grid = Household._make([wealth, None])
    model = from_function(next_period, amounts, post_decision=keep, grid=grid, **options)
    return replace(with_start(model, typed), notes={"action_parts": ["keep"]})
