"""A model given as functions, and the error messages for functions that are wrong."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.rewards import reward_or_nan
from bellmark.core.records import field_names

MAX_OUTCOMES_PER_STATE = 10_000_000  # More is taken as a sign of an endless loop.

_TRIPLES = "It must yield ({}, next state, reward) triples, or return a list of them."
_DECISION = "It must return a tuple of the post-decision state and the reward, which may be 0."
_TOO_FEW_ARGUMENTS = "required positional argument|not enough arguments"  # in Python and Numba
_TIME_HINT = " To be given the steps elapsed, name the last parameter `time`."
_POST_DECISION_HINT = " With post_decision=, `outcomes` takes a post-decision state and no action."
_MEASURES = "Measures are a mapping from names to numbers, such as {'lost': 2}, or a named tuple."


@dataclass(frozen=True, kw_only=True)
class Description:
    outcomes: Callable[..., Any]  # It takes a state and an action, or else a post-decision state.
    actions: Sequence[Label] | Callable[..., Any]
    seeds: Labels  # The states to explore from.
    terminal: frozenset[Label] | Callable[[Label], bool]
    post_decision: Callable[..., Any] | None = None
    name: str = "outcomes"  # What messages call that function, and the first item of an outcome.
    weight: str = "probability"

    @cached_property
    def outcomes_take_time(self) -> bool:
        return _takes_time(self.outcomes, 2 if self.post_decision is None else 1)

    @cached_property
    def actions_take_time(self) -> bool:
        return callable(self.actions) and _takes_time(self.actions)

    @cached_property
    def post_decision_takes_time(self) -> bool:
        return self.post_decision is not None and _takes_time(self.post_decision, 2)

    @property
    def takes_time(self) -> bool:
        return self.outcomes_take_time or self.actions_take_time or self.post_decision_takes_time

    @property
    def part_names(self) -> dict[str, list[str]]:
        """The notes that name a state and an action of one part after the user's parameters."""
        names = _parameters(self.post_decision or self.outcomes)
        return {
            f"{kind}_parts": [name]
            for kind, name in zip(("state", "action"), names, strict=False)
            if name not in (kind, "time") and not name.startswith("_")
        }

    @property
    def is_terminal(self) -> Callable[[Label], bool]:
        return self.terminal if callable(self.terminal) else self.terminal.__contains__

    def functions_at(self, time: int) -> tuple[Any, Any, Any]:
        """Return `outcomes`, `actions` and `post_decision` without `time`. Two may be None."""

        def bound(function: Any, takes_time: bool) -> Any:
            return partial(function, time=time) if takes_time else function

        return (
            bound(self.outcomes, self.outcomes_take_time),
            bound(self.actions, self.actions_take_time) if callable(self.actions) else None,
            bound(self.post_decision, self.post_decision_takes_time),
        )

    def checked_terminal(self, state: Label) -> bool:
        terminal = self.is_terminal
        with suppress(Exception):  # Naming the call takes longer than making it.
            return bool(terminal(state))
        return bool(_call_checked(lambda: bool(terminal(state)), _format_call("terminal", [state])))

    def legal_actions(self, state: Label, time: int) -> Sequence[Label]:
        """Return a state's actions, or raise an error that shows the call that failed."""
        if self.checked_terminal(state):
            return []
        if not callable(self.actions):
            return self.actions
        call = _format_call("actions", [state], time if self.actions_take_time else None)
        remedy = "It must return a sequence of actions, and an empty one in a terminal state."
        return _list_checked(partial(self.functions_at(time)[1], state), call, remedy)

    def checked_outcomes(self, source: Sequence[Label], time: int, origin: str = "") -> list[Any]:
        """Call `outcomes` for a state and an action, or a post-decision state, with every check."""
        call = _format_call(self.name, source, time if self.outcomes_take_time else None) + origin
        hint = _TIME_HINT if self.post_decision is None else _POST_DECISION_HINT + _TIME_HINT
        remedy = _TRIPLES.format(self.weight)
        outcomes = _list_checked(partial(self.functions_at(time)[0], *source), call, remedy, hint)
        for outcome in outcomes:
            _check_outcome(outcome, call, self.weight)
        return outcomes

    def check_state(self, state: Label, time: int) -> None:
        """Call the functions that take a state with every check, and raise for the first error."""
        for action in self.legal_actions(state, time):
            _check_hashable(action, f"In state {state!r} there is the action")
            if self.post_decision is None:
                self.checked_outcomes([state, action], time)
            else:
                self.checked_decision(state, action, time)

    def checked_decision(self, state: Label, action: Label, time: int) -> Any:
        when = time if self.post_decision_takes_time else None
        call = _format_call("post_decision", [state, action], when)
        decision = _call_checked(partial(self.functions_at(time)[2], state, action), call)
        _check_decision(decision, call)
        return decision

    def check_post_state(self, post: Label, time: int, state: Label, action: Label) -> None:
        self.checked_outcomes([post], time, f", after state {state!r} and action {action!r},")


def too_many_outcomes(source: str) -> ModelError:
    return ModelError(
        f"There are more than {MAX_OUTCOMES_PER_STATE:,} actions and outcomes in {source}. "
        "Look for a loop that never ends, and cut off a distribution's tail. If many actions share "
        "their outcomes, use post_decision=."
    )


def inconsistent(error: Exception) -> ModelError:
    return ModelError(
        f"The model's functions raised {error!r}, but not when called again. "
        "They must give the same outcomes every time."
    )


def measure_items(given: Any) -> Iterable[tuple[str, Any]]:
    """Return the names and amounts in a mapping or a named tuple."""
    if isinstance(given, Mapping):
        return given.items()
    if (names := field_names(given)) is None:
        raise TypeError(_MEASURES)
    return zip(names, given, strict=True)


def _format_call(name: str, arguments: Sequence[Label], time: int | None = None) -> str:
    when = "" if time is None else f", time={time}"
    return f"{name}({', '.join(map(repr, arguments))}{when})"


def _call_checked(function: Callable[[], Any], call: str, hint: str = _TIME_HINT) -> Any:
    try:
        return function()
    except MemoryError:
        raise
    except Exception as error:
        if not (isinstance(error, TypeError) and re.search(_TOO_FEW_ARGUMENTS, str(error))):
            hint = ""
        if isinstance(error, AttributeError) and type(error.obj) is tuple:
            hint = " A state is passed on as it was given, so give it as your named tuple."
        raise ModelError(f"{call} raised {type(error).__name__}: {error}.{hint}") from error


def _list_checked(
    function: Callable[[], Any], call: str, remedy: str, hint: str = _TIME_HINT
) -> list[Any]:
    returned = _call_checked(function, call, hint)
    if not isinstance(returned, Iterable):
        raise ModelError(f"{call} returned {returned!r}. {remedy}")
    items: list[Any] = _call_checked(lambda: list(islice(returned, MAX_OUTCOMES_PER_STATE)), call)
    return items


def _check_outcome(outcome: Any, call: str, weight: str) -> None:
    try:
        probability, next_state, reward, *measures = outcome
    except (TypeError, ValueError):
        raise ModelError(f"{call} gave {outcome!r}. {_TRIPLES.format(weight)}") from None
    for name, number in ((weight, probability), ("reward", reward)):
        if not (_is_amount if name == "reward" else _is_number)(number):
            raise ModelError(
                f"{call} gave {outcome!r}, whose {name} {number!r} is not a number. "
                + _TRIPLES.format(weight)
            )
    _check_hashable(next_state, f"{call} gave the next state")
    if measures:
        _check_measures(measures, f"{call} gave {outcome!r}")


def _check_decision(decision: Any, call: str) -> None:
    finding = f"{call} returned {decision!r}"
    if not isinstance(decision, tuple | list) or len(decision) < 2:
        raise ModelError(f"{finding}. {_DECISION}")
    post, reward, *measures = decision
    if not _is_amount(reward):
        raise ModelError(f"{finding}, whose reward {reward!r} is not a number. {_DECISION}")
    _check_hashable(post, f"{call} returned the post-decision state")
    if measures:
        _check_measures(measures, finding, f" {_DECISION}")


def _check_measures(rest: list[Any], finding: str, rule: str = "") -> None:
    """Check what follows the reward."""
    try:
        items = measure_items(*rest)
    except TypeError:
        raise ModelError(
            f"{finding}.{rule} Only measures may follow the reward. {_MEASURES}"
        ) from None
    for name, amount in items:
        if not (isinstance(name, str) and _is_amount(amount)):
            raise ModelError(f"{finding}, whose measure {name!r} is {amount!r}. {_MEASURES}")


def _is_amount(value: Any) -> bool:
    return _is_number(value) or math.isfinite(reward_or_nan(value))


def _is_number(value: Any) -> bool:
    try:
        value.__float__()
    except (AttributeError, TypeError, OverflowError):
        return False
    return True


def _check_hashable(label: Label, context: str) -> None:
    try:
        hash(label)
    except TypeError:
        raise ModelError(
            f"{context} {label!r}, which cannot be a label, since it can change. Use a tuple in "
            "place of a list or an array, and a frozenset in place of a set."
        ) from None


def _takes_time(function: Callable[..., Any], arguments: int = 1) -> bool:
    """Return whether a user's function has a parameter `time` after its usual `arguments`."""
    return "time" in _parameters(function)[arguments:]


def _parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Built-in functions may have no signature.
        return []
    return ["_" if it.kind is it.VAR_POSITIONAL else it.name for it in parameters]
