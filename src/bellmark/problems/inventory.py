"""Inventory control with a lead time and lost sales."""

import math
from dataclasses import replace
from functools import cache
from typing import Annotated

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.mdp import MDP
from bellmark.core.parameter_limits import Limits
from bellmark.models.builders.functions import from_function
from bellmark.problems.overrides import by_pair, with_measures
from bellmark.problems.parameters import Count, Positive, check_size

Stock = tuple[int, ...]  # What is on the shelf, then each order on its way, oldest first.


def inventory(
    *,
    lead_time: Annotated[int, Limits(at_least=1, at_most=10)] = 2,
    demand: Annotated[float, Limits(above=0, at_most=10_000)] = 5,
    holding_cost: Positive = 1,
    lost_sale_cost: Positive = 4,
    max_order: Count | None = None,
) -> MDP:
    """Each period an old order arrives, a new one is placed, and Poisson demand is served."""
    service = lost_sale_cost / (lost_sale_cost + holding_cost)
    # An optimal policy never holds or orders more than these quantiles of demand.
    ceiling = _quantile(demand * (lead_time + 1), service)
    largest = max_order or max(math.ceil(2 * demand), _quantile(demand, service))
    probabilities = poisson(demand)
    # Count the ways to split the ceiling among the sales, the shelf and the orders, at most.
    uncapped = math.comb(ceiling + lead_time + 2, lead_time + 2)
    check_size(min(uncapped, math.comb(ceiling + 2, 2) * (largest + 1) ** lead_time))

    def orders(stock: Stock) -> range:
        return range(min(largest, ceiling - sum(stock)) + 1)

    @cache
    def sales(shelf: int) -> list[tuple[float, int, float]]:
        """List (probability, units left, cost). All the ways to sell out make one outcome."""
        ends = [
            (probability, shelf - sold, holding_cost * (shelf - sold))
            for sold, probability in enumerate(probabilities[:shelf].tolist())
        ]
        if (sell_out := float(probabilities[shelf:].sum())) > 0:
            lost = float(probabilities[shelf:] @ np.arange(len(probabilities) - shelf)) / sell_out
            ends.append((sell_out, 0, lost_sale_cost * lost))
        return ends

    def outcomes(stock: Stock, order: int) -> list[tuple[float, Stock, float]]:
        shelf, arriving, *later = *stock, order
        return [
            (probability, (left + arriving, *later), cost)
            for probability, left, cost in sales(shelf)
        ]

    shop = from_function(
        outcomes, actions=orders, start=(0,) * lead_time, minimize=True, average=True
    )
    shelves = [stock[0] for stock in shop.states]
    at_least = np.pad(probabilities, (0, ceiling + 2))[::-1].cumsum()[::-1]
    lost = at_least[::-1].cumsum()[::-1][1:]  # the mean of max(demand - shelf, 0)
    left = np.append(0, np.pad(probabilities, (0, ceiling)).cumsum().cumsum())
    shop = with_measures(
        shop,
        lost=by_pair(shop, lost[shelves]),
        stockouts=by_pair(shop, at_least[1:][shelves]),
        stock=by_pair(shop, left[shelves]),
    )
    names = ["on_hand", *(f"due_in_{wait}" for wait in range(1, lead_time))]
    return replace(shop, states=shop.states.named(names), notes={"action_parts": ["order"]})


def poisson(mean: float) -> Floats:
    """Return the probabilities of 0, 1, 2, ... as far as they matter in float64."""
    counts = range(int(mean + 10 * math.sqrt(mean) + 20))
    return np.exp([count * math.log(mean) - mean - math.lgamma(count + 1) for count in counts])


def _quantile(mean: float, share: float) -> int:
    return int(np.searchsorted(poisson(mean).cumsum(), share))
