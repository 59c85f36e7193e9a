"""The steps that a policy can take, and the states in which an episode's return is settled."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bellmark.core.arrays import Bools, Floats, Integers, offsets, spans
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.outcomes import Outcomes
from bellmark.core.rows import outcomes_of
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.chains.bound_policy import BoundPolicy


class PossibleSteps(NamedTuple):
    """Every action and outcome of some states, grouped by state."""

    counts: Integers  # [states]
    next_state: Integers
    probability: Floats
    reward: Floats  # signed like `Rows.reward`

    @classmethod
    def of(cls, mdp: MDP, choices: SparsePolicy, states: Integers) -> "PossibleSteps":
        table, firsts = Outcomes.of(mdp), choices.first[states].astype(np.int64)
        actions = choices.first[states + 1] - firsts
        entries = spans(firsts, actions)
        pairs = choices.pairs[entries]
        edges, outcomes = outcomes_of(table.stored, table.rows_of(pairs))
        lengths = np.diff(edges)
        return cls(
            np.diff(edges[offsets(actions)]),
            table.stored.next_state[outcomes].astype(np.int64),
            choices.weights[entries].repeat(lengths) * table.stored.probability[outcomes],
            table.rewards_of(pairs.repeat(lengths), outcomes),
        )


class Remainder(NamedTuple):
    """What an episode has still to gain, if it is cut short in each state."""

    gain: Floats  # the mean, or NaN where the return has no limit
    is_settled: Bools  # Whether that is certain. With a horizon, only at its end.

    @classmethod
    def of(cls, policy: BoundPolicy, objective: Objective, values: Floats) -> "Remainder":
        mdp, count = policy.mdp, len(values)
        if objective.horizon is not None:
            final = np.zeros(count) if mdp.final_reward is None else mdp.final_reward
            return cls(final, np.zeros(count, bool))
        gain = mdp.sign * values
        if objective.discount < 1:
            return cls(gain, mdp.is_terminal)
        # An episode that does not end stays in a closed class, where it gains 0 or diverges.
        steps = PossibleSteps.of(mdp, policy.choices(), np.arange(count))
        source = np.arange(count).repeat(steps.counts)
        graph = sparse.csr_array((np.ones(len(source)), (source, steps.next_state)), (count, count))
        _, component = connected_components(graph, connection="strong")
        left = component[source]
        is_closed = ~np.isin(component, left[left != component[steps.next_state]])
        pays = np.isin(component, left[steps.reward != 0])
        return cls(np.where(np.isinf(gain), gain, np.where(pays, np.nan, 0.0)), is_closed)
