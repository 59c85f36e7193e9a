"""Turning an optimal policy into a rule that people can read."""

from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.settings import checked_count, checked_number
from bellmark.core.results.solution import Solution
from bellmark.core.seeds import checked_seed
from bellmark.core.trees.rule import Rule
from bellmark.exact.trees.simplify import find_rule
from bellmark.store.policy_sources import load_if_folder

MAX_LEAVES = 64


@explains_keywords
def simplify(
    solution: Any, leaves: int = 4, *, seed: int = 0, effort: float = 1, exceptions: bool = True
) -> Rule:
    """Search for the small decision tree that loses least against a solution.

    The tree tests the parts of the state, and the time if there is a horizon. It takes only legal
    actions, and keeps the solution's constraints. Its regret is exact, but a better tree may exist.

    Args:
        solution: What `solve` returns, or the folder that holds it.
        leaves: The most leaves that the tree may have. It has fewer if they do as well.
        seed: The random seed of the search.
        effort: The number of trees to try, as a multiple of the default.
        exceptions: Let a leaf's action stand for the nearest legal one where it is not legal, if
            that at least halves the regret. The rule then says so.

    Returns:
        A `Rule`, which is a policy that `print`, `evaluate`, `save`, `plot` and `export` take.
    """
    leaves = checked_count("leaves", leaves, at_least=1, at_most=MAX_LEAVES)
    effort = checked_number("effort", effort, above=0, at_most=1e6)
    solution = load_if_folder(solution)
    if not isinstance(solution, Solution):
        raise BellmarkError(
            f"Cannot simplify {solution!r:.200}. Give the solution of an MDP, as in "
            "simplify(solve(mdp), leaves=4)."
        )
    return find_rule(solution, leaves, checked_seed(seed), effort, exceptions)
