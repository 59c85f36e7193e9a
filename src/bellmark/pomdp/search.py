"""The anytime search that closes the two bounds, and their proof."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.system.progress import Progress
from bellmark.core.system.threads import in_parallel
from bellmark.jit.stopwatch import stopwatch
from bellmark.pomdp.beliefs import BlockModel, block_model, new_successors, relative_rounding
from bellmark.pomdp.controller import Controller, largest_excess, reachable, subset
from bellmark.pomdp.lower_bound import Incumbent, LowerBound
from bellmark.pomdp.upper_bound import UpperBound

_ROUND_SHARE = 0.1  # of the time so far
_LONGEST_ROUND = 0.4  # seconds


class Bounds(NamedTuple):
    """The bounds on the value of the start at some time, as rewards."""

    seconds: float
    lower: float
    upper: float


class SearchResult(NamedTuple):
    """A controller that earns at least the last lower bound when it begins at `start_node`."""

    model: BlockModel
    controller: Controller
    start_node: int
    history: list[Bounds]


def search(pomdp: POMDP, objective: Objective, tolerance: float, seconds: float) -> SearchResult:
    """Improve both bounds until they are within the tolerance, time is up, or Ctrl-C is pressed.

    The start must give some probability to a state that is not terminal.
    """
    # Each bound has one core, so BLAS's own threads would only get in the way.
    with stopwatch() as elapsed, Progress("Solving") as progress, threadpool_limits(1, "blas"):
        model, weight = block_model(pomdp, objective), objective.weight_range()[1]
        assert pomdp.mdp.start is not None
        start = pomdp.mdp.start[model.slot_state[: model.first_slot[1]]]
        going_on = float(start.sum())
        lower = LowerBound(model, start / going_on, weight, tolerance / 10)
        upper = UpperBound(model, start / going_on, objective, lower.snapshot(), tolerance / 10)
        history = []
        with suppress(KeyboardInterrupt):
            while (gap := upper.value - lower.best.value) > _aim(tolerance, upper):
                if elapsed() >= seconds:
                    break
                history.append(
                    Bounds(elapsed(), going_on * lower.best.value, going_on * upper.value)
                )
                progress.update(elapsed() / seconds, f"gap {gap:.3g}")
                length = min(_ROUND_SHARE * elapsed(), _LONGEST_ROUND, seconds - elapsed())
                _run_round(lower, upper, length, lambda: elapsed() > seconds)

        best, enough = lower.best, upper.value - _aim(tolerance, upper)
        if best.value >= enough:
            best = lower.smallest(enough, tolerance / 1000)
        controller, node = _prove(model, best, weight)
        error = _reward_error(pomdp, model, weight)
        low = float(controller.values[controller.first_value[node] :][: len(start)] @ start)
        history.append(Bounds(elapsed(), low - error, going_on * upper.value + error))
        return SearchResult(model, controller, node, history)


def _aim(tolerance: float, upper: UpperBound) -> float:
    """Return the gap at which to stop: a little under the tolerance, if rounding allows."""
    return max(0.9 * tolerance, 4 * upper.rounding)


def _run_round(
    lower: LowerBound, upper: UpperBound, seconds: float, is_late: Callable[[], bool]
) -> None:
    """Improve the upper bound once, and the lower bound for as long as that takes."""
    gap, vectors, hints = upper.value - lower.best.value, lower.snapshot(), upper.hints()
    began, done = time.perf_counter(), Event()

    def improve_upper() -> None:
        try:
            upper.improve(vectors, gap, seconds, is_late)
        finally:
            done.set()

    def improve_lower() -> None:
        until = (
            2 * time.perf_counter() - began if done.is_set() else 0.0
        )  # On one core, take turns.
        lower.consolidate(gap)
        lower.sample(hints, gap)
        while not (is_late() or (done.is_set() and time.perf_counter() > until)):
            lower.sample(hints, gap)

    in_parallel(lambda improve: improve(), [improve_upper, improve_lower])


def _prove(model: BlockModel, best: Incumbent, weight: float) -> tuple[Controller, int]:
    """Return the nodes that the best one leads to, with proved values, and its new number.

    If no value exceeds its backup by more than e, none exceeds the truth by more than e * weight.
    """
    needed = reachable(best.nodes, best.size, np.array([best.node]))
    controller = subset(model, best.nodes, needed)
    excess = largest_excess(model, controller, new_successors(model))
    rounding = 2 * relative_rounding(model) * abs(controller.values).max()
    controller.values[:] -= (excess + rounding) * weight
    return controller, int(np.searchsorted(needed, best.node))


def _reward_error(pomdp: POMDP, model: BlockModel, weight: float) -> float:
    """Bound what the rounding of the mean rewards can change in any policy's value."""
    final = pomdp.mdp.final_reward
    final_error = 0.0 if final is None else relative_rounding(model) * abs(final).max()
    return float(pomdp.mdp.reward_error * weight + final_error)
