"""Small problems whose state is hidden."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Unpack

from bellmark.core.parameter_limits import Limits
from bellmark.core.pomdp import POMDP
from bellmark.models.builders.functions import from_function
from bellmark.models.builders.observations import partially_observed
from bellmark.models.options import Options
from bellmark.problems.overrides import with_defaults
from bellmark.problems.parameters import Amount, Probability


def tiger(
    *,
    accuracy: Probability = 0.85,
    prize: Amount = 10,
    penalty: Amount = 100,
    listening_cost: Amount = 1,
    **options: Unpack[Options],
) -> POMDP:
    """Listen for a tiger behind one of two doors, then open the other (Kaelbling and others, 1998).

    Opening a door starts a new round.
    """
    sides = ("left", "right")

    def outcomes(side: str, action: str) -> list[tuple[float, str, float]]:
        if action == "listen":
            return [(1.0, side, -listening_cost)]
        return [(0.5, other, -penalty if action == f"open-{side}" else prize) for other in sides]

    def observe(action: str, side: str) -> list[tuple[float, str]]:
        right = accuracy if action == "listen" else 0.5
        return [(right if heard == side else 1 - right, f"hear-{heard}") for heard in sides]

    options = with_defaults(options, start=dict.fromkeys(sides, 0.5), discount=0.95)
    mdp = from_function(outcomes, ["listen", "open-left", "open-right"], states=sides, **options)
    return partially_observed(mdp, observe)


def inspection(
    *,
    levels: Annotated[int, Limits(at_least=2, at_most=1000)] = 3,
    wear: Probability = 0.08,
    income: Amount = 20,
    inspection_cost: Amount = 2,
    repair_cost: Amount = 50,
    accuracy: Probability = 0.9,
    **options: Unpack[Options],
) -> POMDP:
    """Run, inspect or repair a machine whose level of wear, from 0 up, is not seen.

    Its income falls evenly to 0 at the last level. A worn machine rattles more often. An inspection
    lets it run, and reports the level or, by mistake, a neighbouring one. A repair takes the step.
    """
    worst = levels - 1

    def outcomes(level: int, action: str) -> list[tuple[float, int, float]]:
        if action == "repair":
            return [(1.0, 0, -repair_cost)]
        earned = income * (1 - level / worst) - inspection_cost * (action == "inspect")
        return [(1 - wear, level, earned), (wear, min(level + 1, worst), earned)]

    def observe(action: str, level: int) -> Iterator[tuple[float, str]]:
        if action == "inspect":
            neighbours = [other for other in (level - 1, level + 1) if 0 <= other <= worst]
            yield accuracy, f"level {level}"
            yield from (((1 - accuracy) / len(neighbours), f"level {n}") for n in neighbours)
        else:
            rattles = (0.2 + 0.2 * level / worst) * (action == "run")
            yield from [(1 - rattles, "quiet"), (rattles, "rattles")]

    options = with_defaults(options, start=0, discount=0.95)
    mdp = from_function(outcomes, ["run", "inspect", "repair"], states=range(levels), **options)
    return partially_observed(replace(mdp, notes={"state_parts": ["wear"]}), observe)
