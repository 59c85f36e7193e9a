"""A model from the transition table of a Gymnasium environment."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from gymnasium.envs.toy_text.taxi import TaxiEnv

from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.envs.opening import Environment, name_of, open_environment, time_limit
from bellmark.envs.table_check import (
    Outcome,
    Table,
    check_steps,
    sample_starts,
    table_holder,
)
from bellmark.models.assemble.build import assemble_outcomes, unused_terminal_label
from bellmark.models.options import Options, check_options, start_probabilities


def from_gymnasium(env: object, **keywords: Any) -> MDP:
    """Build the model of an environment that has a transition table, `P[state][action]`.

    Args:
        env: An environment, its id, or a function that makes one.
        **keywords: Those of every builder (`start`, `terminal`, `minimize`, the objective).
            Any others go to `gymnasium.make` or to the function.

    States and actions keep Gymnasium's numbers, and an outcome marked done ends the episode. A
    time limit is not a termination: it is kept in `notes["time_limit"]`, to pass as `horizon=`.
    An environment whose table does not describe what `step` does is refused.
    """
    shared = keywords.keys() & {*Options.__optional_keys__, "measures"}
    options = cast(Options, {name: keywords.pop(name) for name in shared})
    check_options(options)
    with open_environment(env, **keywords) as instance:
        holder = table_holder(instance)
        table = _read_table(holder)
        states = _labels("state", table)
        own_start = _read_start(holder, states)
        if options.get("start") is None:
            options["start"] = own_start
        given_start = {} if options["start"] is None else start_probabilities(options["start"])
        starts = [states[states.index(state)] for state in [*given_start, *(own_start or ())]]
        notes = {"time_limit": time_limit(instance)} | _state_shape(holder, states)
        mdp = _assemble(table, states, _terminal_states(table, starts), options, notes)
        check_steps(holder, table, own_start)
    return mdp


def _state_shape(env: Any, states: Labels) -> dict[str, Any]:
    """Return the note that says which parts the numbered states of a grid stand for."""
    if isinstance(env, TaxiEnv):
        shape = {"row": 5, "column": 5, "passenger": 5, "destination": 4}
    else:
        sizes = getattr(env, "shape", (getattr(env, "nrow", 0), getattr(env, "ncol", 0)))
        if np.shape(sizes) != (2,):
            return {}
        shape = {"row": int(sizes[0]), "column": int(sizes[1])}
    fits = states.items == range(math.prod(shape.values()))
    return {"state_shape": shape} if fits else {}


def _entries(container: Any) -> Iterable[tuple[Any, Any]]:
    return container.items() if isinstance(container, Mapping) else enumerate(container)


def _read_table(env: Environment) -> Table:
    try:
        table = {
            state: {
                action: [
                    Outcome(float(p), to, float(reward), bool(done)) for p, to, reward, done in row
                ]
                for action, row in _entries(actions)
                if len(row)
            }
            for state, actions in _entries(env.P)  # type: ignore[attr-defined]
        }
        targets = {to: None for actions in table.values() for _, to, *_ in _outcomes(actions)}
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"In {name_of(env)}, P[state][action] must list (probability, next state, reward, "
            f"done) outcomes: {error}. For arrays, use `from_arrays`."
        ) from error
    return table | {state: {} for state in targets if state not in table}


def _outcomes(actions: Mapping[Label, list[Outcome]]) -> Iterable[Outcome]:
    return (outcome for row in actions.values() for outcome in row if outcome.probability > 0)


def _labels(kind: str, keys: Iterable[Label]) -> Labels:
    """Return integers in rising order, as in Gymnasium's spaces, and other labels as found."""
    distinct = list(dict.fromkeys(keys))
    if not distinct or not all(isinstance(key, int | np.integer) for key in distinct):
        return Labels(kind, distinct)
    numbers = sorted(map(int, distinct))
    span = range(numbers[0], numbers[-1] + 1)
    return Labels(kind, span if len(span) == len(numbers) else numbers)


def _read_start(env: Environment, states: Labels) -> dict[Label, float] | None:
    """Return the start distribution that the environment states, or its one start, or None."""
    for name in ("initial_state_distrib", "isd"):
        probabilities = getattr(env, name, None)
        if probabilities is not None and np.shape(probabilities) == (len(states),):
            return {
                states[index]: float(probabilities[index])
                for index in np.flatnonzero(probabilities)
            }
    seen = sample_starts(env)
    return dict.fromkeys(seen, 1.0) if len(seen) == 1 else None


def _terminal_states(table: Table, starts: list[Label]) -> set[Label]:
    """Return the states that done outcomes lead to and in which no episode can continue."""
    targets = {o.next_state for actions in table.values() for o in _outcomes(actions) if o.done}
    waiting = starts.copy() or [
        # With no known start, an episode may begin wherever the table shows a way to go on.
        state
        for state, actions in table.items()
        if any(not outcome.done or outcome.reward for outcome in _outcomes(actions))
    ]
    live = set(waiting)
    while waiting:
        for outcome in _outcomes(table[waiting.pop()]):
            if not outcome.done and outcome.next_state not in live:
                live.add(outcome.next_state)
                waiting.append(outcome.next_state)
    return targets - live


def _assemble(
    table: Table, states: Labels, terminal: set[Label], options: Options, notes: Mapping[str, Any]
) -> MDP:
    actions = _labels("action", (action for legal in table.values() for action in legal))
    state_number = {state: number for number, state in enumerate(states)}
    action_number = {action: number for number, action in enumerate(actions)}
    extra = len(states)
    rows = [
        (
            state_number[state],
            action_number[action],
            extra if done and target not in terminal else state_number[target],
            probability,
            reward,
        )
        for state, legal in table.items()
        if state not in terminal
        for action, outcomes in legal.items()
        for probability, target, reward, done in outcomes
        if probability != 0
    ]
    state, action, next_state, probability, reward = np.array(rows).reshape(-1, 5).T
    ends = [label in terminal for label in states]
    if (next_state == extra).any():
        states, ends = Labels("state", [*states, unused_terminal_label(states)]), [*ends, True]
    return assemble_outcomes(
        states, actions, state, action, next_state.astype(np.uint32), probability, reward, options,
        ends=np.array(ends, bool), notes=notes,
    )  # fmt: skip
