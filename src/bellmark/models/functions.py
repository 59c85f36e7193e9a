"""Models from a function that says what can happen."""

from collections.abc import Callable, Iterable
from typing import Any, Unpack

import numpy as np

from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.models.assemble import assemble
from bellmark.models.draft import Draft
from bellmark.models.options import Options, check_options, start_chances


def from_function(
    outcomes: Callable[..., Iterable[tuple[float, Label, float]]],
    actions: Iterable[Label] | Callable[..., Iterable[Label]],
    *,
    states: Iterable[Label] | None = None,
    **options: Unpack[Options],
) -> MDP:
    """Build a model from `outcomes(state, action)`: (probability, next state, reward) triples."""
    check_options(options)
    terminal: Any = options.pop("terminal", None)
    if not callable(terminal):
        listed = terminal if isinstance(terminal, list | set | range) else [terminal]
        terminal = set(listed).__contains__
    found = list(start_chances(options.get("start")) if states is None else states)
    numbers = {state: number for number, state in enumerate(found)}
    action_numbers: dict[Label, int] = {}
    pair_state, pair_action, first, next_states, chances, rewards = [], [], [0], [], [], []
    for number, state in enumerate(found):
        if terminal(state):
            continue
        for action in actions(state) if callable(actions) else actions:
            for chance, next_state, reward in outcomes(state, action):
                if chance:
                    if next_state not in numbers:
                        numbers[next_state] = len(found)
                        found.append(next_state)
                    next_states.append(numbers[next_state])
                    chances.append(chance)
                    rewards.append(reward)
            pair_state.append(number)
            pair_action.append(action_numbers.setdefault(action, len(action_numbers)))
            first.append(len(chances))
    draft = Draft(
        states=Labels("state", found),
        actions=Labels("action", list(action_numbers)),
        state=np.array(pair_state, np.uint32),
        action=np.array(pair_action, np.uint32),
        first_outcome=np.array(first, np.uint32),
        next_state=np.array(next_states, np.uint32),
        probability=np.array(chances, float),
        outcome_reward=np.array(rewards, float),
        ends=np.bincount(pair_state, minlength=len(found)) == 0,
    )
    return assemble(draft, options)
