"""The trade-off between a model's reward and one of its measures."""

from typing import TYPE_CHECKING, Any

from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.constraint import Constraint, check_measure
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.settings import checked_count, checked_number
from bellmark.exact.constrained.frontier import frontier_frame
from bellmark.exact.tolerance import default_tolerance
from bellmark.models.options import FinalReward, with_final_reward

if TYPE_CHECKING:
    import polars as pl


@explains_keywords
def frontier(
    mdp: Any,
    measure: str,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    final_reward: FinalReward | None = None,
    at_least: bool = False,
    points: int = 100,
    tolerance: float | None = None,
) -> "pl.DataFrame":
    """Find the best value from the start for every limit on a measure: the Pareto frontier.

    Args:
        mdp, discount, horizon, average, final_reward, tolerance: As for `solve`.
        measure: The name of one of the model's measures.
        at_least: The limit is a lower one, for a measure of which more is better.
        points: The most rows to return. The corners that add most area are kept.

    Returns:
        A row for each corner, from the tightest limit that can be met to the unconstrained
        optimum. The columns are the measure, `value`, `price` (the change in value for each unit
        of slack, up to the next row) and `gap` (the most by which any policy beats the straight
        line to the next row). `plot` draws it.
    """
    if not isinstance(at_least, bool):
        raise BellmarkError(
            f"at_least is {at_least!r}. A frontier covers every limit, so give True or False."
        )
    model = resolve_problem(mdp).to_mdp()
    objective = model.objective_for(discount, horizon, average)
    model = with_final_reward(model, final_reward, objective)
    check_measure(model, measure)
    points = checked_count("points", points, at_least=2)
    tolerance = default_tolerance(model) if tolerance is None else tolerance
    tolerance = checked_number("tolerance", tolerance, above=0)
    return frontier_frame(model, objective, Constraint(measure, 0.0, at_least), points, tolerance)
