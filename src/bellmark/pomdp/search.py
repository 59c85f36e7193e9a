"""The anytime search that closes the two bounds, and their proof."""

from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bellmark.core.arrays import Floats
from bellmark.core.objective import Discounted, Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.system.progress import Progress
from bellmark.core.system.threads import in_parallel
from bellmark.jit.stopwatch import Stopwatch, stopwatch
from bellmark.pomdp.beliefs import BlockModel, block_model, new_successors, relative_rounding
from bellmark.pomdp.controller import Controller, largest_excess, reachable, subset
from bellmark.pomdp.lower_bound import Incumbent, LowerBound
from bellmark.pomdp.upper_bound import UpperBound

_ROUND_SHARE = 0.1  # of the time so far
_LONGEST_ROUND = 0.4  # seconds
# With a discount above this, the gap dwarfs the differences between beliefs that guide the search.
_HARD_DISCOUNT = 0.999
_EASY_DISCOUNT = 0.99
_EASY_SHARE = 0.25  # of the time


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
    with stopwatch(seconds) as watch, Progress("Solving") as progress, threadpool_limits(1, "blas"):
        model, weight = block_model(pomdp, objective), objective.weight_range()[1]
        assert pomdp.mdp.start is not None
        start = pomdp.mdp.start[model.slot_state[: model.first_slot[1]]]
        going_on, history = float(start.sum()), []
        bounds = _BothBounds(model, start / going_on, objective, tolerance, watch)
        lower, upper, smaller = bounds.lower, bounds.upper, None

        def note_progress() -> None:
            now = watch.elapsed()
            history.append(Bounds(now, going_on * lower.best.value, going_on * upper.value))
            progress.update(now / seconds, f"gap {going_on * bounds.gap:.3g}")

        # Ctrl-C leaves both bounds in mid-step. Only `lower.best` and `upper.value` stay sound.
        with suppress(KeyboardInterrupt):
            if objective.discount > _HARD_DISCOUNT and not objective.horizon and bounds.is_open():
                bounds.start_from_easy_discount(_EASY_SHARE * seconds, note_progress)
            bounds.close(seconds, note_progress)
            if bounds.gap <= bounds.aim:
                smaller = lower.smallest(upper.value - bounds.aim, tolerance / 1000)
        watch.stop()

        controller, node = _prove(model, smaller or lower.best, weight)
        error = _reward_error(pomdp, model, weight)
        low = float(controller.values[controller.first_value[node] :][: len(start)] @ start)
        history.append(Bounds(watch.elapsed(), low - error, going_on * upper.value + error))
        return SearchResult(model, controller, node, history)


class _BothBounds:
    """The two bounds on the value of the start. Each learns from the other between rounds."""

    def __init__(
        self,
        model: BlockModel,
        start: Floats,
        objective: Objective,
        tolerance: float,
        watch: Stopwatch,
    ) -> None:
        self._model, self._start, self._tolerance, self._watch = model, start, tolerance, watch
        self.lower = LowerBound(model, start, objective.weight_range()[1], tolerance / 10, watch)
        self.upper = UpperBound(model, start, objective, self.lower.snapshot(), tolerance / 10)
        if np.median(np.diff(model.first_slot)) == 1:  # The state is mostly known.
            self.lower.add(self.upper.controller_if_seen())

    @property
    def gap(self) -> float:
        return self.upper.value - self.lower.best.value

    @property
    def aim(self) -> float:
        """The gap at which to stop: a little under the tolerance, if rounding allows."""
        return max(0.9 * self._tolerance, 4 * self.upper.rounding)

    def is_open(self) -> bool:
        return self.gap > self.aim and not self._watch.is_late()

    def start_from_easy_discount(self, until: float, before_round: Callable[[], None]) -> None:
        """Search with a smaller discount, then value its nodes and points with the true one."""
        model, objective = self._model._replace(discount=_EASY_DISCOUNT), Discounted(_EASY_DISCOUNT)
        tolerance = self._tolerance * (1 - self._model.discount) / (1 - _EASY_DISCOUNT)
        easy = _BothBounds(model, self._start, objective, tolerance, self._watch)
        easy.close(until, before_round)
        if not self._watch.is_late():  # A late round leaves points without rows.
            self.lower.add_nodes_of(easy.lower)
            self.upper.take_points_of(easy.upper, self._tolerance / 10)

    def close(self, until: float, before_round: Callable[[], None]) -> None:
        while self.is_open() and (now := self._watch.elapsed()) < until:
            before_round()
            self._run_round(min(_ROUND_SHARE * now, _LONGEST_ROUND, until - now))

    def _run_round(self, seconds: float) -> None:
        """Improve the upper bound once, and the lower bound for as long as that takes."""
        lower, upper, watch, gap = self.lower, self.upper, self._watch, self.gap
        vectors, hints, began, done = lower.snapshot(), upper.hints(), watch.elapsed(), Event()

        def improve_upper() -> None:
            try:
                upper.improve(vectors, gap, seconds, watch.is_late)
            finally:
                done.set()

        def improve_lower() -> None:
            # On one core the upper bound has had its turn, and this one lasts as long.
            until = 2 * watch.elapsed() - began if done.is_set() else 0.0
            lower.consolidate(gap)
            while not watch.is_late():
                lower.sample(hints, gap)
                if done.is_set() and watch.elapsed() >= until:
                    break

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
