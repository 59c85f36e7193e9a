"""A model given as functions, and the error messages for functions that are wrong."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.rewards import reward_or_nan
from bellmark.core.records import field_names

MAX_OUTCOMES_PER_STATE = 10_000_000  # More is taken as a sign of an endless loop.

_TRIPLES = "It must yield (probability, next state, reward) triples, or return a list of them."
_MEASURES = "Measures are a mapping from names to numbers, such as {'lost': 2}, or a named tuple."


@dataclass(frozen=True, kw_only=True)
class Description:
    outcomes: Callable[..., Any]
    actions: Sequence[Label] | Callable[..., Any]
    seeds: Labels  # The states to explore from.
    terminal: frozenset[Label] | Callable[[Label], bool]

    @cached_property
    def outcomes_take_time(self) -> bool:
        return _takes_time(self.outcomes, 2)

    @cached_property
    def actions_take_time(self) -> bool:
        return callable(self.actions) and _takes_time(self.actions)

    @property
    def is_terminal(self) -> Callable[[Label], bool]:
        return self.terminal if callable(self.terminal) else self.terminal.__contains__

    def functions_at(self, time: int) -> tuple[Callable[..., Any], Callable[..., Any] | None]:
        """Return `outcomes` and `actions` without `time`. The latter is None for a sequence."""
        outcomes = partial(self.outcomes, time=time) if self.outcomes_take_time else self.outcomes
        if not callable(self.actions):
            return outcomes, None
        actions = partial(self.actions, time=time) if self.actions_take_time else self.actions
        return outcomes, actions

    def check_state(self, state: Label, time: int) -> None:
        """Call the functions for one state with every check, and raise for the first error."""
        outcomes, actions_of = self.functions_at(time)
        terminal = self.is_terminal
        if _call_checked(lambda: bool(terminal(state)), _format_call("terminal", [state])):
            return
        actions = self.actions
        if actions_of is not None:
            call = _format_call("actions", [state], time if self.actions_take_time else None)
            remedy = "It must return a sequence of actions, and an empty one in a terminal state."
            actions = _list_checked(partial(actions_of, state), call, remedy)
        assert not callable(actions)
        for action in actions:
            _check_hashable(action, f"In state {state!r} there is the action")
            call = _format_call(
                "outcomes", [state, action], time if self.outcomes_take_time else None
            )
            for outcome in _list_checked(partial(outcomes, state, action), call, _TRIPLES):
                _check_outcome(outcome, call)


def too_many_outcomes(state: Label) -> ModelError:
    return ModelError(
        f"State {state!r} has more than {MAX_OUTCOMES_PER_STATE:,} actions and outcomes. "
        "Look for a loop that never ends, and cut off a distribution's tail."
    )


def measure_items(given: Any) -> Iterable[tuple[str, Any]]:
    """Return the names and amounts in a mapping or a named tuple."""
    if isinstance(given, Mapping):
        return given.items()
    if (names := field_names(given)) is None:
        raise TypeError(_MEASURES)
    return zip(names, given, strict=True)


def _format_call(name: str, arguments: list[Label], time: int | None = None) -> str:
    when = "" if time is None else f", time={time}"
    return f"{name}({', '.join(map(repr, arguments))}{when})"


def _call_checked(function: Callable[[], Any], call: str) -> Any:
    try:
        return function()
    except MemoryError:
        raise
    except Exception as error:
        hint = ""
        if isinstance(error, TypeError) and "required positional argument" in str(error):
            hint = " To be given the steps elapsed, name the last parameter `time`."
        raise ModelError(f"{call} raised {type(error).__name__}: {error}.{hint}") from error


def _list_checked(function: Callable[[], Any], call: str, remedy: str) -> list[Any]:
    returned = _call_checked(function, call)
    if not isinstance(returned, Iterable):
        raise ModelError(f"{call} returned {returned!r}. {remedy}")
    items: list[Any] = _call_checked(lambda: list(islice(returned, MAX_OUTCOMES_PER_STATE)), call)
    return items


def _check_outcome(outcome: Any, call: str) -> None:
    try:
        probability, next_state, reward, *measures = outcome
    except (TypeError, ValueError):
        raise ModelError(f"{call} gave {outcome!r}. {_TRIPLES}") from None
    for name, number in (("probability", probability), ("reward", reward)):
        if not (_is_amount if name == "reward" else _is_number)(number):
            raise ModelError(
                f"{call} gave {outcome!r}, whose {name} {number!r} is not a number. {_TRIPLES}"
            )
    _check_hashable(next_state, f"{call} gave the next state")
    _check_measures(measures, f"{call} gave {outcome!r}")


def _check_measures(rest: list[Any], finding: str) -> None:
    """Check what follows the reward."""
    try:
        items = measure_items(*rest) if rest else ()
    except TypeError:
        raise ModelError(f"{finding}. Only measures may follow the reward. {_MEASURES}") from None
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
    try:
        names = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Built-in functions may have no signature.
        return False
    return "time" in names[arguments:]
