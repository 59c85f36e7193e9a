"""Building a continuous-time model from a function that lists events and their rates."""

import inspect
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from bellmark.core.arrays import EPSILON, frozen
from bellmark.core.errors import BellmarkError, ModelError
from bellmark.core.labels import Label
from bellmark.core.learning.rewards import reward_or_nan
from bellmark.core.mdp import MDP
from bellmark.core.measure import Measure
from bellmark.models.assemble.draft import Draft
from bellmark.models.assemble.rates import assemble_rates
from bellmark.models.builders.functions import build_model, describe, is_compiled
from bellmark.models.options import Options, check_options
from bellmark.models.reachability.description import Description

_FEW_PAIRS = 200_000  # Calling `reward_rate` from Python this often is quicker than compiling it.


def from_rates(
    events: Callable[..., Iterable[tuple[Any, ...]]],
    actions: Iterable[Label] | Callable[..., Iterable[Label]],
    *,
    reward_rate: Callable[..., Any] | None = None,
    states: Iterable[Label] | None = None,
    max_states: int | None = None,
    **options: Unpack[Options],
) -> MDP:
    """Build a continuous-time model. Its averages and discounts are per unit of time.

    Args:
        events: `events(state, action)` yields (rate, next state, reward) for each event that may
            happen next, or returns a list of them. The reward is paid when the event happens, and
            measures may follow it. With no events, the state stays for ever.
        actions: A sequence, or a function of the state. A state that has none is terminal.
        reward_rate: `reward_rate(state, action)` returns the reward earned per unit of time, or
            that and measures per unit of time: `(reward, {"waiting": 3})`.
        states, max_states: As for `from_function`, whose rules for compiling also apply.
        options: What every builder takes, except a horizon.
    """
    for name, function in [("events", events), ("reward_rate", reward_rate)]:
        if not (callable(function) or (name == "reward_rate" and function is None)):
            raise ModelError(f"`{name}` must be a function of state and action, not {function!r}.")
    for name in sorted({"grid", "post_decision"} & options.keys()):
        raise BellmarkError(
            f"from_rates takes no {name}=. List the states and their events in full, or cut time "
            "into short steps and use from_function."
        )
    description = replace(
        describe(events, actions, states, max_states, options), name="events", weight="rate"
    )
    if description.takes_time:
        raise BellmarkError(
            "In continuous time the functions cannot take `time`. Make the period of the day, or "
            "the season, part of the state, with events that move it on."
        )
    objective = check_options(options)
    objective = objective and objective.in_continuous_time()
    mdp = build_model(description, states is not None, max_states, options, _assemble_events)
    mdp = replace(mdp, objective=objective)
    if reward_rate is None or not len(mdp.pair_action):
        return mdp
    return _with_reward_rates(mdp, _reward_rates(description, mdp, reward_rate))


def _assemble_events(draft: Draft, options: Options) -> MDP:
    return assemble_rates(draft, options, caller="events")


def _reward_rates(description: Description, mdp: MDP, reward_rate: Callable[..., Any]) -> MDP:
    """Return a model with the same pairs, whose rewards and measures are the reward rates."""

    def build(outcomes: Callable[..., Any]) -> MDP:
        listed = replace(description, outcomes=outcomes, seeds=mdp.states, name="reward_rate")
        return build_model(listed, True, len(mdp.states), {"minimize": mdp.minimize})

    checked = partial(_checked_outcomes, reward_rate)
    if is_compiled(description.outcomes) and len(mdp.pair_action) > _FEW_PAIRS:
        state = mdp.states[int(mdp.is_terminal.argmin())]
        has_measures = len(checked(state, mdp.legal_actions(state)[0])[0]) > 3
        with suppress(ModelError):  # The plain calls below explain it, or else succeed.
            return build(_compiled_outcomes(reward_rate, has_measures))
    return build(checked)


def _checked_outcomes(
    reward_rate: Callable[..., Any], state: Label, action: Label
) -> list[tuple[Any, ...]]:
    try:
        given = reward_rate(state, action)
    except Exception as error:
        raise ModelError(
            f"reward_rate({state!r}, {action!r}) raised {type(error).__name__}: {error}."
        ) from error
    items = given if isinstance(given, tuple) and given else (given,)
    if not math.isfinite(reward_or_nan(items[0])):
        raise ModelError(
            f"reward_rate({state!r}, {action!r}) returned {given!r}. It must return a finite "
            "number, or that and measures."
        )
    return [(1.0, state, *items)]


def _compiled_outcomes(reward_rate: Any, has_measures: bool) -> Any:
    import numba

    if not is_compiled(reward_rate):
        if not inspect.isfunction(reward_rate):
            raise ModelError(f"Numba cannot compile {reward_rate!r}.")
        reward_rate = numba.njit(reward_rate, boundscheck=True)
    if has_measures:
        return numba.njit(lambda state, action: ((1.0, state, *reward_rate(state, action)),))
    return numba.njit(lambda state, action: ((1.0, state, reward_rate(state, action)),))


def _with_reward_rates(mdp: MDP, by_pair: MDP) -> MDP:
    assert mdp.rates is not None
    if by_pair.actions != mdp.actions or not (
        np.array_equal(by_pair.first_pair, mdp.first_pair)
        and np.array_equal(by_pair.pair_action, mdp.pair_action)
    ):
        raise ModelError("`actions` must give the same actions, in the same order, on every call.")
    measures = {**mdp.measures, **by_pair.measures}
    for name in mdp.measures.keys() & by_pair.measures.keys():
        amount = frozen(mdp.measures[name].amount + by_pair.measures[name].amount)
        rounding = EPSILON * float(np.abs(amount).max())
        measures[name] = Measure(amount, mdp.measures[name].error + rounding)
    rates = mdp.rates._replace(reward_rate=by_pair.pair_reward)
    return replace(mdp, rates=rates, measures=measures)
