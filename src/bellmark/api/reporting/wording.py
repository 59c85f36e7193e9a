"""The phrases that reports, workbooks and the command share."""

from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective

RARE_LOSS = "No interval can allow for a rare, large loss of which the log has no trace."


def goal_text(mdp: MDP, objective: Objective) -> str:
    return f"{'least cost' if mdp.minimize else 'most reward'}, {objective}"


def value_name(mdp: MDP | None) -> str:
    return "cost" if mdp and mdp.minimize else "value"


def start_text(mdp: MDP | None) -> str:
    return "averaged over the states" if mdp and mdp.start is None else "from the start"


def model_caveat(mdp: MDP) -> str:
    """Return a clause for a figure that holds only in an approximate model, or else nothing."""
    return " in the estimated model" * mdp.is_estimated + " on the grid" * bool(mdp.grid)
