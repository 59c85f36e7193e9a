"""Reductions of prediction and finite-horizon problems to a plain MDP."""

from typing import Any

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.settings import checked_count
from bellmark.core.mdp import MDP
from bellmark.core.outcomes import Outcomes, concatenated
from bellmark.core.policy import ModelPolicy
from bellmark.core.post_decision import PostDecisionMDP, SharedRows, after_rows, step_rewards
from bellmark.core.rows import Rows, outcomes_of
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import (
    NO_ACTION,
    LearntProbabilities,
    TablePolicy,
    TimeIndexedPolicy,
)

MAX_UNROLLED = 30_000_000  # outcomes


def rewards_under(mdp: MDP, choices: SparsePolicy) -> Floats:
    """Return the reward of each outcome of the chosen pairs, so samples keep their variance."""
    return _outcome_rewards(mdp)[outcomes_of(mdp.rows, choices.pairs)[1]]


def unrolled(mdp: MDP, horizon: int, discount: float) -> MDP:
    """Return the MDP with a state for each (time, state), followed by one terminal state."""
    count = len(mdp.states)
    if horizon * max(count, len(mdp.pair_action), mdp.transition_count) > MAX_UNROLLED:
        raise BellmarkError(
            f"A horizon needs a table for each time step, and {horizon:,} steps of this problem "
            f"exceed the limit of {MAX_UNROLLED:,} transitions. Give a discount instead."
        )
    stages = [mdp.at(time) for time in range(horizon)]
    first_pair, rows, post_state = concatenated(stages)
    rewards = [_outcome_rewards(stage) for stage in stages]
    times = np.repeat(np.arange(horizon, dtype=np.uint32), [len(part) for part in rewards])
    reward = np.concatenate(rewards)
    if mdp.final_reward is not None:
        last = times == horizon - 1
        reward[last] += discount * mdp.final_reward[rows.next_state[last]]
    next_state = np.minimum(rows.next_state + (times + 1) * count, horizon * count)
    expected = np.add.reduceat(rows.probability * reward, rows.first_outcome[:-1])
    columns = rows.first_outcome, next_state, rows.probability, expected
    first_pair = np.append(first_pair, first_pair[-1])
    start = np.zeros(horizon * count + 1)
    start[:count] = 1 / count if mdp.start is None else mdp.start
    common: dict[str, Any] = {
        "states": Labels("state", range(len(start))),
        "actions": mdp.actions,
        "pair_action": np.concatenate([stage.pair_action for stage in stages]),
        "start": start,
        "minimize": mdp.minimize,
    }
    split = [stage for stage in stages if isinstance(stage, PostDecisionMDP)]
    if not split:
        return MDP(rows=Rows.of(first_pair, *columns), outcome_reward=reward, **common)
    after, decided = after_rows(*columns), np.concatenate([it.decision_reward for it in split])
    shared = SharedRows.of(first_pair, post_state, step_rewards(decided, post_state, after), after)
    return PostDecisionMDP(shared=shared, decision_reward=decided, after_reward=reward, **common)


def position_at(mdp: MDP, horizon: int, state: Label, time: int) -> int:
    """Return where a state at a time is among the states of the unrolled model."""
    time = checked_count("The time", time, at_least=0, below=horizon)
    return time * len(mdp.states) + mdp.states.index(state)


class UnrolledPolicy(TimeIndexedPolicy):
    """Call it with a state and the steps elapsed to get the action."""

    def __init__(self, mdp: MDP, horizon: int, table: TablePolicy) -> None:
        self.mdp, self.horizon = mdp, horizon
        self.table = table  # of the unrolled model
        self.states, self.actions = mdp.states, mdp.actions
        self.is_stochastic = table.is_stochastic

    def stochastic(self, rng: object = None) -> ModelPolicy:
        learnt = self.table.learnt
        return self if learnt is None else LearntProbabilities(self, learnt, self.horizon)

    def at(self, time: int) -> TablePolicy:
        time = checked_count("The time", time, at_least=0, below=self.horizon)
        by_time = self.table.choices[:-1].reshape(self.horizon, -1)
        return TablePolicy.in_model(self.mdp, by_time[time])

    def __call__(self, state: Label, time: int | None = None) -> Label:
        if time is not None and self.mdp.grid is not None:
            return self.at(time)(state)
        if time is not None:
            return self.table(position_at(self.mdp, self.horizon, state, time))
        choices = self.table.choices[self.mdp.states.index(state) : -1 : len(self.mdp.states)]
        if len(set(choices.tolist()) - {NO_ACTION}) > 1:
            raise BellmarkError(
                f"The action in state {state!r} depends on the time. Pass time=, the steps elapsed."
            )
        return self(state, int(choices.argmax()))


def _outcome_rewards(mdp: MDP) -> Floats:
    """Return the reward of each stored outcome, apart from any reward for the decision."""
    rows, _, _, rewards = Outcomes.of(mdp)
    return rewards if len(rewards) else np.repeat(rows.reward, np.diff(rows.first_outcome))
