"""From a searched root to a move."""

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.search.mcts.tree import Nodes


def children_of(nodes: Nodes, node: int) -> Nodes:
    first = nodes["first"][node]
    return nodes[first : first + nodes["count"][node]]


def search_policy(nodes: Nodes, root: int) -> Floats:
    """Return each move's share of the visits, but none to a move that a proof shows to be worse."""
    children = children_of(nodes, root)
    results = np.where(children["proved"], nodes["sign"][root] * children["mean"], 0)
    worthy = results == results.max()
    if results.max() > 0:  # Where positions repeat, only the quickest win is sure to arrive.
        worthy &= children["ends_in"] == children["ends_in"][worthy].min()
    weights = worthy * (children["visits"] + children["prior"] + 1e-9)
    shares: Floats = weights / weights.sum()
    return shares


def drawn(shares: Floats, temperature: float, uniform: float) -> int:
    """Return a position, in proportion to `shares ** (1 / temperature)`."""
    totals = np.cumsum((shares / shares.max()) ** (1 / temperature))
    return int(np.searchsorted(totals, uniform * totals[-1], side="right"))
