"""Ordering several items together, where any order has one fixed cost."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.parameter_limits import Limits
from bellmark.models.assemble.build import assemble
from bellmark.models.assemble.draft import PostDecisionDraft
from bellmark.problems.inventory import poisson
from bellmark.problems.parameters import Amount, Count, check_size


def joint_replenishment(
    *,
    demands: Sequence[Annotated[float, Limits(above=0, at_most=10_000)]] = (3, 3, 3),
    max_demand: Count = 9,
    capacity: Count = 15,
    order_cost: Amount = 30,
    holding_cost: Amount = 1,
    shortage_cost: Amount = 9,
) -> MDP:
    """An order arrives at once. Then each item meets its own Poisson demand, and the rest is lost.

    The post-decision state is the stock after ordering. The items are independent, so the arrays
    are products of one item's, which is much quicker than calling functions for every pair.
    """
    items, levels = len(demands), capacity + 1
    check_size((levels * (levels + 1) // 2) ** items)
    weights = [levels**power for power in reversed(range(items))]  # of each item in a state's index

    def indices(one_item: NDArray[Any]) -> NDArray[Any]:
        return _combined(np.add, [(weight * one_item).astype(np.uint32) for weight in weights])

    stock, shelf = np.triu_indices(levels)
    state, post_state = indices(stock), indices(shelf)

    # From a shelf, any stock down to `max_demand` fewer may be left.
    possible = shelf - stock <= max_demand
    left, shelf = stock[possible], shelf[possible]
    chains = [_sales(mean, max_demand, shelf, left) for mean in demands]
    row = indices(shelf)
    by_row = row.argsort(kind="stable")
    probability, lost = (
        _combined(operation, columns)[by_row]
        for operation, columns in zip((np.multiply, np.add), zip(*chains, strict=True), strict=True)
    )
    held = _combined(np.add, [left] * items)[by_row]

    stocks = np.indices([levels] * items).reshape(items, -1).T
    numbers = range(1, items + 1)
    draft = PostDecisionDraft(
        states=Labels("state", stocks).named([f"stock_{number}" for number in numbers]),
        actions=Labels("action", stocks).named([f"order_{number}" for number in numbers]),
        post_states=Labels("state", stocks),
        state=state,
        action=post_state - state,
        post_state=post_state,
        decision_reward=order_cost * (post_state != state),
        first_outcome=np.append(0, np.bincount(row).cumsum()),
        next_state=indices(left)[by_row],
        probability=probability,
        outcome_reward=holding_cost * held + shortage_cost * lost,
        outcome_measures={"lost": lost},
    )
    return assemble(draft, {"start": (0,) * items, "minimize": True, "discount": 0.95})


def _sales(
    mean: float, max_demand: int, shelf: NDArray[Any], left: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the probability that each shelf leaves this much, and the mean demand then lost."""
    uncut = poisson(mean)
    demand = np.bincount(np.arange(len(uncut)).clip(max=max_demand), uncut, shelf.max() + 2)
    at_least = demand[::-1].cumsum()[::-1]
    excess = at_least[::-1].cumsum()[::-1][1:]  # the mean of max(demand - shelf, 0)
    probability = np.where(left > 0, demand[shelf - left], at_least[shelf])
    sells_out = (left == 0) & (probability > 0)
    return probability, np.divide(excess[shelf], probability, np.zeros(len(left)), where=sells_out)


def _combined(operation: np.ufunc, columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Apply the operation to every choice of one entry from each column."""
    combined = columns[0]
    for column in columns[1:]:
        combined = operation.outer(combined, column).ravel()
    return combined
