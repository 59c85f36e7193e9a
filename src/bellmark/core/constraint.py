"""A limit on one of a model's measures."""

from collections.abc import Mapping
from typing import NamedTuple

from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.learning.settings import checked_number
from bellmark.core.mdp import MDP

Limits = Mapping[str, float] | None

FRONTIER_COLUMNS = ["value", "price", "gap"]  # of a frontier, after the measure's own


class Constraint(NamedTuple):
    """The measure is added up as the objective adds rewards, from the model's start."""

    measure: str
    limit: float
    at_least: bool = False

    @property
    def sign(self) -> float:
        """The factor that turns the measure into a quantity of which more is better."""
        return 1.0 if self.at_least else -1.0

    @property
    def bound_text(self) -> str:
        return f"at {'least' if self.at_least else 'most'} {self.limit:.12g}"

    def __str__(self) -> str:
        return f"{self.measure} {self.bound_text}"


def constraints_for(mdp: MDP, at_most: Limits, at_least: Limits) -> tuple[Constraint, ...]:
    """Check the public keywords against a model, and return their constraints."""
    constraints = []
    for keyword, limits in (("at_most", at_most), ("at_least", at_least)):
        if not isinstance(limits, Mapping | None):
            raise BellmarkError(
                f"{keyword} is {limits!r}. Map each measure to its limit, as in "
                f"{keyword}={{'lost': 0.25}}."
            )
        for name, limit in (limits or {}).items():
            check_measure(mdp, name)
            number = checked_number(f"{keyword}[{name!r}]", limit)
            constraints.append(Constraint(name, number, keyword == "at_least"))
    return tuple(constraints)


def unknown_measure_text(mdp: MDP, name: object) -> str:
    if not mdp.measures:
        return (
            f"There is no measure {name!r}: the model has none. Give each outcome a fourth item, "
            f"such as {{{name!r}: 1.0}}, or pass measures= to the builder."
        )
    return (
        f"There is no measure {name!r}.{suggestion(name, mdp.measures)} "
        f"The measures are {', '.join(mdp.measures)}."
    )


def check_measure(mdp: MDP, name: object) -> None:
    """Raise an error unless the model has this measure, and a start to add it up from."""
    if not isinstance(name, str) or name not in mdp.measures:
        raise BellmarkError(unknown_measure_text(mdp, name))
    if mdp.start is None:
        raise BellmarkError(
            f"The measure {name!r} is added up from the start, and the model has none. Build it "
            "with start= (--start): a state, or a probability for each."
        )
    if mdp.is_estimated:
        raise BellmarkError(
            f"The model is {mdp.origin}, so no policy can be proved to keep {name!r} within a "
            "limit. Put a price on it in the rewards instead."
        )
