"""Sampling a policy's episodes from the user's own functions, off the grid."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.grid.nodes import GridStates
from bellmark.core.grid_actions import action_kinds, nearest_action, nearest_legal
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.policy import ModelPolicy
from bellmark.core.results.evaluation import SimulatedEvaluation
from bellmark.core.system.progress import Progress
from bellmark.core.table_policy import GridPolicy, TimeIndexedPolicy
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.episodes import DEFAULT_MAX_STEPS, Steps, episode_frame
from bellmark.models.policies.adapters import as_policy, explain_type_error
from bellmark.models.policies.forms import checked_probabilities

if TYPE_CHECKING:
    import polars as pl

_NEGLIGIBLE_WEIGHT = 1e-7  # Far below the sampling error.


class Step(NamedTuple):
    episode: int
    time: int
    state: Label
    action: Label
    reward: float  # or cost
    next_state: Label
    done: bool


def simulate_off_grid(
    mdp: MDP, policy: Any, objective: Objective, episodes: int, max_steps: int | None, seed: int
) -> SimulatedEvaluation:
    assert isinstance(mdp.states, GridStates)
    discount, horizon = objective.discount, objective.horizon
    enough = horizon or np.inf
    if discount < 1:
        enough = min(enough, int(np.log(_NEGLIGIBLE_WEIGHT) / np.log(max(discount, 1e-300))) + 1)
    max_steps = max_steps or horizon or DEFAULT_MAX_STEPS
    returns, lengths, capped = np.zeros(episodes), np.zeros(episodes, np.int64), 0
    for step in sample_off_grid(mdp, policy, horizon, episodes, int(min(max_steps, enough)), seed):
        taken, reward = step.time + 1, step.reward
        if taken == horizon and mdp.final_reward is not None and not step.done:
            last = mdp.states.nearest_within(step.next_state)
            reward += discount * mdp.sign * mdp.states.interpolate(mdp.final_reward, last)
        returns[step.episode] += discount**step.time * reward
        lengths[step.episode] = taken
        capped += taken == max_steps < enough and not step.done
    return SimulatedEvaluation.from_episodes(
        objective,
        objective.episode_returns(returns, np.maximum(lengths, 1)),
        lengths,
        max_steps=max_steps,
        capped=capped if objective.needs_whole_episodes else 0,
        seed=seed,
        minimize=mdp.minimize,
    )


def step_frame(mdp: MDP, steps: Iterator[Step]) -> "pl.DataFrame":
    """Return a row for each step, with the same columns as episodes from a model's table."""
    states, actions = (defaultdict[Label, int](count().__next__) for _ in range(2))
    rows = [
        (episode, time, states[state], actions[action], reward, states[next_state], done, 1.0)
        for episode, time, state, action, reward, next_state, done in steps
    ]
    batches = [Steps(*map(np.array, zip(*rows, strict=True)))] if rows else []
    visited = replace(mdp, states=Labels("state", [*states]), actions=Labels("action", [*actions]))
    return episode_frame(visited, iter(batches))


def sample_off_grid(
    mdp: MDP,
    policy: Any,
    horizon: int | None,
    episodes: int,
    max_steps: int,
    seed: int,
    start: Label | None = None,
) -> Iterator[Step]:
    if (dynamics := mdp.dynamics) is None:
        raise BellmarkError(
            "Episodes off the grid need the model's functions, and a saved model holds no code. "
            "Build the model again with from_function, or leave episodes out for exact values."
        )
    rng = np.random.default_rng(seed)
    new_episode = _actor(mdp, policy, horizon, rng)
    with Progress("Simulating") as progress:
        for episode in range(episodes):
            state, act = dynamics.draw_start(rng, start), new_episode()
            legal = dynamics.actions(state, 0)
            for time in range(max_steps if len(legal) else 0):
                action = act(state, legal, time)
                next_state, reward = dynamics.draw_step(state, action, time, rng)
                # The functions need not be defined at the horizon.
                later = min(time + 1, horizon - 1) if horizon else time + 1
                legal = dynamics.actions(next_state, later)
                yield Step(episode, time, state, action, reward, next_state, not len(legal))
                if not len(legal):
                    break
                state = next_state
            progress.update((episode + 1) / episodes, f"{episode + 1:,} episodes")


_Act = Callable[[Label, Sequence[Label], int], Label]  # from a state, its actions and the time


def _actor(
    mdp: MDP, policy: Any, horizon: int | None, rng: np.random.Generator
) -> Callable[[], _Act]:
    """Return a function that begins an episode."""
    if isinstance(policy, GridPolicy | TimeIndexedPolicy) and isinstance(policy.states, GridStates):
        return lambda: _interpolating(policy, policy.states)
    if isinstance(policy, ModelPolicy) or not callable(policy):
        bound = BoundPolicy(mdp, policy, horizon)
        return lambda: _at_random_node(bound, rng)
    return lambda: _by_rule(mdp, policy, rng)


def _interpolating(policy: Any, states: Any) -> _Act:
    def act(state: Label, legal: Sequence[Label], time: int) -> Label:
        when = {"time": time} if policy.needs_time else {}
        return _made_legal(legal, policy(states.nearest_within(state), **when), state)

    return act


def _at_random_node(policy: BoundPolicy, rng: np.random.Generator) -> _Act:
    """Follow a table of the nodes, as at a neighbouring node that is drawn by its weight."""
    states = policy.mdp.states
    assert isinstance(states, GridStates)

    def act(state: Label, legal: Sequence[Label], time: int) -> Label:
        mdp, (first, pairs, weights) = policy.mdp.at(time), policy.choices(time)
        offered = [
            (mdp.actions[mdp.pair_action[pairs[entry]]], share * weights[entry])
            for node, share in states.shares(states.nearest_within(state))
            for entry in range(first[node], first[node + 1])
        ]
        masses = np.array([weight for _, weight in offered])
        drawn = offered[rng.multinomial(1, masses / masses.sum()).argmax()][0] if offered else None
        return _made_legal(legal, drawn, state)

    return act


def _made_legal(legal: Sequence[Label], action: Label, state: Label) -> Label:
    """Keep an action that was found from the nodes, unless it is beyond the legal ones here."""
    if isinstance(action, float) and nearest_legal(legal, action, rounding=0):
        return action
    return nearest_action(legal, action, state)


def _by_rule(mdp: MDP, rule: Any, rng: np.random.Generator) -> _Act:
    policy = as_policy(rule)
    choose, real_parts = policy.episode(), action_kinds(mdp).real_parts

    def act(state: Label, legal: Sequence[Label], time: int) -> Label:
        inputs: dict[str, Any] = {"time": time} if policy.needs_time else {}
        if policy.needs_mask:
            inputs["mask"] = np.array([action in legal for action in mdp.actions])
        try:
            action = choose(state, **inputs)
        except TypeError:
            explain_type_error(policy)
            raise
        if isinstance(action, Mapping):
            action = list(action)[rng.multinomial(1, checked_probabilities(state, action)).argmax()]
        if action in legal:
            return legal[legal.index(action)]
        if real_parts and isinstance(action, Real) and nearest_legal(legal, action):
            return _made_legal(legal, float(action), state)
        raise BellmarkError(
            f"In state {state!r} the policy takes {action!r}, which is not legal there. "
            f"The legal actions are {Labels('action', legal)!r}."
        )

    return act
