"""Building a model from a transition function."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Number
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import frozen
from bellmark.core.errors import BellmarkError, ModelError, suggestion
from bellmark.core.grid.nodes import GridStates
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP, always_terminal
from bellmark.core.system.progress import Progress
from bellmark.models.assemble.build import assemble
from bellmark.models.assemble.draft import Draft
from bellmark.models.grids.explorer import GridExplorer
from bellmark.models.grids.options import first_states
from bellmark.models.options import (
    Options,
    check_options,
    distinct_labels,
    is_function,
    start_distribution,
    start_probabilities,
    with_final_reward,
)
from bellmark.models.reachability.description import Description
from bellmark.models.reachability.exploration import Exploration
from bellmark.models.reachability.explorer import (
    COMPILED_LIMIT,
    PLAIN_LIMIT,
    CallingExplorer,
    Explorer,
)
from bellmark.models.reachability.plain import PlainExplorer
from bellmark.models.reachability.plain_decisions import PlainPostDecisionExplorer
from bellmark.models.reachability.stages import explore_changing, explore_steady

_MOST_STATES = 2**31


def from_function(
    outcomes: Callable[..., Iterable[tuple[Any, ...]]],
    actions: Iterable[Label] | Callable[..., Iterable[Label]],
    *,
    post_decision: Callable[..., tuple[Any, ...]] | None = None,
    grid: ArrayLike | Sequence[ArrayLike | None] | None = None,
    states: Iterable[Label] | None = None,
    max_states: int | None = None,
    **options: Unpack[Options],
) -> MDP:
    """Build a model by calling a transition function in every reachable state.

    Args:
        outcomes: `outcomes(state, action)` yields (probability, next state, reward) triples, or
            returns a list of them. A fourth item may give measures, as a mapping or a named tuple.
            Labels are anything hashable. If it is compiled with `numba.njit` and states are numbers
            or tuples of them, the whole search is compiled.
        actions: A sequence, or a function of the state. A state that has none is terminal.
        post_decision: `post_decision(state, action)` returns (post-decision state, reward). Then
            `outcomes` takes that state and no action, and is called once for each.
        grid: The nodes for states with real parts: an increasing array if the state is one
            number, or else an entry for each part, with None for a label. A next state between
            nodes is shared linearly among its neighbours, and results answer at any state.
        states: All the states, in the order wanted. By default they are found from `start`.
        max_states: Refuse a model with more. By default 2,000,000, or 8,000,000 if compiled.
        options: What every builder takes. With a horizon, the functions may have a last
            parameter `time`, the steps elapsed, and the state space may be infinite.
    """
    description = describe(outcomes, actions, states, max_states, options, post_decision, grid)
    return build_model(description, states is not None and grid is None, max_states, options)


def build_model(
    description: Description,
    is_listed: bool,
    max_states: int | None,
    options: Options,
    finish: Callable[[Draft, Options], MDP] = assemble,
) -> MDP:
    """Explore a description. Without a horizon, `finish` turns its rows into the model."""
    objective = check_options(options)
    horizon = None if objective is None else objective.horizon
    minimize = bool(options.get("minimize"))
    seeds, start = description.seeds, _start(options)
    first = start_distribution(seeds, start)
    if description.takes_time and horizon is None:
        raise BellmarkError(
            "A function that takes `time` needs a horizon, so pass horizon= to from_function. "
            "For a cycle that goes on for ever, make the season part of the state."
        )

    calling = _explorer(description)
    on_grid = GridExplorer(seeds, description, calling) if isinstance(seeds, GridStates) else None
    explorer: Explorer = on_grid or calling
    with Progress("Building") as progress:
        search = Exploration(description, explorer, progress, max_states, is_listed=is_listed)
        if horizon is not None and description.takes_time:
            mdp = explore_changing(
                search, horizon, minimize, on_grid.whole_blocks if on_grid else None
            )
        elif horizon is not None and not is_listed:
            mdp = explore_steady(search, horizon, minimize)
        else:
            buffer = explorer.new_buffer()
            search.expand(range(_MOST_STATES), buffer)
            found = explorer.states(0, explorer.state_count)
            draft = buffer.draft(found, explorer.actions(explorer.action_count))
            mdp = finish(draft, {"minimize": minimize})
    _check_terminal(description, mdp)
    if on_grid is not None:
        mdp = on_grid.finished(mdp, start)
    if first is not None:
        first = frozen(np.concatenate([first, np.zeros(len(mdp.states) - len(first))]))
    mdp = replace(
        mdp, start=first, objective=objective, notes={**mdp.notes, **description.part_names}
    )
    return with_final_reward(mdp, options.get("final_reward"), objective)


def _start(options: Options) -> Mapping[Label, float] | None:
    return None if options.get("start") is None else start_probabilities(options["start"])


def _seeds(states: Any, start: Iterable[Label] | None, *, is_needed: bool) -> Labels:
    given = start if states is None else states
    if given is None and is_needed:
        raise ModelError("Give start=, from which the states are found, or list them in states=.")
    seeds = distinct_labels("state", () if given is None else given)
    if given is not None and not len(seeds):
        raise ModelError("The model has no states.")
    return seeds


def describe(
    outcomes: Any,
    actions: Any,
    states: Any,
    max_states: int | None,
    options: Options,
    post_decision: Any = None,
    grid: Any = None,
) -> Description:
    """Check the arguments of `from_function`, and return them in the form that is explored."""
    check_options(options)
    if max_states is not None and not (isinstance(max_states, Integral) and max_states >= 1):
        raise BellmarkError(f"max_states is {max_states!r}. Give a whole number from 1 up.")
    seeds = _seeds(states, _start(options), is_needed=grid is None)
    if grid is not None:
        limit = COMPILED_LIMIT if is_compiled(outcomes, post_decision) else PLAIN_LIMIT
        seeds = first_states(grid, seeds, max_states or limit)
    if post_decision is not None and not callable(post_decision):
        raise ModelError(
            "post_decision= must be a function of state and action that returns the post-decision "
            f"state and the reward, not {type(post_decision).__name__}."
        )
    if not callable(outcomes):
        raise ModelError(
            f"`outcomes` must be a function of state and action, not {type(outcomes).__name__}."
        )
    if isinstance(actions, Mapping) and isinstance(actions.get(seeds[0]), Iterable):
        raise ModelError(
            "actions= is a mapping. If it gives each state's actions, pass its lookup, "
            "actions=mapping.get. If its keys are the actions, pass list(mapping)."
        )
    return Description(
        outcomes=outcomes,
        actions=actions if is_function(actions) else tuple(distinct_labels("action", actions)),
        seeds=seeds,
        terminal=_terminal(options.get("terminal"), seeds),
        post_decision=post_decision,
    )


def _terminal(given: Any, seeds: Labels) -> frozenset[Label] | Callable[[Label], bool]:
    """Read `terminal=` before the states are known: a tuple is one state if shaped like a start."""
    if given is None or is_function(given):
        return frozenset() if given is None else given
    is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    if is_one or (isinstance(given, tuple | frozenset) and _shape(given) in map(_shape, seeds)):
        given = [given]
    try:
        return frozenset(given)
    except TypeError as error:
        raise ModelError(f"terminal= must hold states, which are hashable: {error}") from error


def _shape(label: Label) -> object:
    if isinstance(label, tuple):
        return len(label), any(isinstance(part, tuple) for part in label)
    return Number if isinstance(label, Number) else type(label)


def is_compiled(*functions: Any) -> bool:
    """Tell whether Numba compiles any of the functions, without importing Numba."""
    return any(type(function).__module__.startswith("numba") for function in functions)


def _explorer(description: Description) -> CallingExplorer:
    is_flat = description.post_decision is None
    if is_compiled(description.outcomes, description.post_decision):
        from bellmark.models.reachability.compiled import CompiledExplorer
        from bellmark.models.reachability.compiled_decisions import CompiledPostDecisionExplorer
        from bellmark.models.reachability.label_layout import NotCompilableError

        try:
            return (CompiledExplorer if is_flat else CompiledPostDecisionExplorer)(description)
        except NotCompilableError as error:
            description.check_state(description.seeds[0], 0)
            logging.getLogger("bellmark").warning(
                "Calling the compiled function from Python, which is slower, because %s.", error
            )
    return (PlainExplorer if is_flat else PlainPostDecisionExplorer)(description)


def _check_terminal(description: Description, mdp: MDP) -> None:
    """Refuse a terminal label that was never reached and looks like a typo."""
    if callable(description.terminal) or not description.terminal:
        return
    ends = always_terminal(mdp)
    unreached = description.terminal - {mdp.states[index] for index in np.flatnonzero(ends)}
    shapes = {_shape(description.seeds[0])}
    for label in unreached:
        if isinstance(label, str):
            is_word = not any(map(str.isdigit, label))
            hint = suggestion(label, mdp.states) if is_word or label in mdp.states else ""
        else:
            shapes = shapes if _shape(label) in shapes else set(map(_shape, mdp.states))
            unlike = f" The states look like {mdp.states[-1]!r}; put each one in a list."
            hint = "" if _shape(label) in shapes else unlike
        if hint:
            raise ModelError(f"In terminal: no action leads to a state {label!r}.{hint}")
