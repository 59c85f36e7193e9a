"""What the plots of a policy show for each state: its action or probabilities, and its value."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.label_parts import action_parts
from bellmark.core.records import named_text
from bellmark.core.table_policy import NO_ACTION
from bellmark.plotting.mdp.parts import Part
from bellmark.plotting.mdp.plot_data import PlotData
from bellmark.plotting.style import label_text

_MAX_ACTION_PARTS = 5


class Panels(NamedTuple):
    """Each has an entry for every state that is shown."""

    actions: list[Part]
    probabilities: list[Part]
    value: Part


def panels_of(data: PlotData, states: Integers, most_probabilities: int) -> Panels:
    """Show a stochastic policy by the probability of each action, unless it takes too many.

    It is then shown by its most likely action, and the probability of that.
    """
    value = Part(data.value_name, data.values[states])
    if data.weights is None or len(data.mdp.actions) < 2:
        return Panels([], [], value)
    choices = data.choices[states]
    parts = [*map(Part.of, action_parts(data.mdp)[:_MAX_ACTION_PARTS])]
    taken = data.mdp.states.names  # An order of bolts is not the stock of bolts.
    actions = [
        part.take(choices)._replace(name="action: " * (part.name in taken) + part.name)
        for part in parts
    ]
    for part in actions:
        part.positions[choices == NO_ACTION] = np.nan
    if not data.is_stochastic:
        return Panels(actions, [], value)
    mdp, weights = data.mdp, data.weights
    owner = np.repeat(np.arange(len(mdp.states)), np.diff(mdp.first_pair))

    def probability(pairs: Integers) -> Floats:
        by_state = np.bincount(owner[pairs], weights[pairs], len(mdp.states))
        return np.where(choices == NO_ACTION, np.nan, by_state[states])

    used = np.unique(mdp.pair_action[(weights > 0) & np.isin(owner, states)])
    if len(used) <= most_probabilities:
        names = [label_text(named_text(mdp.actions[action])) for action in used]
        if len(parts) == 1 and not (part := parts[0]).categories:
            used = used[np.argsort(part.positions[used])]
            names = [f"{part.name} {part.text(number)}" for number in part.positions[used]]
        columns = [probability(np.flatnonzero(mdp.pair_action == action)) for action in used]
        return Panels([], [*map(Part, names, columns)], value)
    likeliest = probability(np.flatnonzero(mdp.pair_action == data.choices[owner]))
    actions = [part._replace(name=f"most likely {part.name}") for part in actions]
    return Panels(actions, [Part("the most likely action", likeliest)], value)
