"""The forms that a policy may take in a partially observed model."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.controller import NO_NODE, FiniteController, ObservationPolicy
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.policy import ModelPolicy, Policy
from bellmark.core.pomdp import POMDP
from bellmark.models.observing import observation_position, offers_every_action
from bellmark.models.policies.adapters import FunctionPolicy, MappingPolicy, explain_type_error
from bellmark.models.policies.controllers import by_last_observation, fixed_action
from bellmark.models.policies.forms import checked_probabilities
from bellmark.pomdp.evaluation.simulate import Agent, Step
from bellmark.pomdp.learnt import LearntPolicy
from bellmark.pomdp.policy import BeliefPolicy


def as_controller(pomdp: POMDP, policy: Any) -> FiniteController | None:
    """Return a policy as a controller over the model's labels, or None if it is not finite."""
    if isinstance(policy, ModelPolicy):
        raise BellmarkError(
            "The policy acts on the state, which is hidden. Evaluate it on the model's `.mdp`, or "
            "apply it to the likeliest state: lambda belief: policy(max(belief, key=belief.get))."
        )
    if isinstance(policy, LearntPolicy):
        return policy.as_controller()
    if isinstance(policy, FiniteController):
        return policy.relabelled(pomdp.actions, pomdp.observations)
    if isinstance(policy, defaultdict):
        policy = {key: policy[key] for key in (None, *pomdp.observations)}
    if isinstance(policy, Mapping):
        is_random = any(isinstance(action, Mapping) for action in policy.values())
        return None if is_random else by_last_observation(pomdp, policy)
    return None if callable(policy) else fixed_action(pomdp, policy)


def agent_for(pomdp: POMDP, policy: Any) -> Agent:
    """Return the agent for a controller, a function of the belief, a mapping or a `Policy`."""
    has_masks = not offers_every_action(pomdp)
    if isinstance(policy, FiniteController):
        return Agent(_following(policy), has_masks)
    if isinstance(policy, BeliefPolicy) and policy.pomdp is pomdp:
        return Agent(lambda step, _: policy.choose(step.beliefs, step.time), True)  # type: ignore[arg-type]
    if isinstance(policy, Mapping):
        return Agent(_calling(pomdp, MappingPolicy(policy), on_beliefs=False), has_masks)
    if isinstance(policy, LearntPolicy) and _acts_in_batches(pomdp, policy):
        return Agent(_recurrent(pomdp, policy.numbered), has_masks)
    if isinstance(policy, ObservationPolicy):
        return Agent(_calling(pomdp, policy, on_beliefs=False), has_masks)
    return Agent(_calling(pomdp, FunctionPolicy(policy), on_beliefs=True), True)


def _following(controller: FiniteController) -> Callable[[Step, Any], Integers]:
    nodes = np.empty(0, np.int64)

    def choose(step: Step, _: np.random.Generator) -> Integers:
        nonlocal nodes
        if step.observations is None:
            nodes = np.zeros(step.episodes[-1] + 1, np.int64)
        else:
            before = nodes[step.episodes]
            nodes[step.episodes] = after = controller.following(before, step.observations)
            for lost in np.flatnonzero(after == NO_NODE)[:1]:
                seen = controller.observations[step.observations[lost]]
                raise controller.missing_edge(before[lost], seen)
        return controller.graph.action[nodes[step.episodes]]

    return choose


def _acts_in_batches(pomdp: POMDP, policy: LearntPolicy) -> bool:
    """Tell whether a policy is a recurrent network that numbers the labels as this model does."""
    own = policy.pomdp
    has_same_labels = own.observations == pomdp.observations and own.actions == pomdp.actions
    return policy.is_network and policy.has_memory and has_same_labels


def _recurrent(pomdp: POMDP, network: Policy) -> Callable[[Step, Any], Integers]:
    """Call a network once for all episodes. Its carry is an array with a row for each."""
    carry: Any = None

    def choose(step: Step, _: np.random.Generator) -> Integers:
        nonlocal carry
        seen, count = step.observations, len(step.episodes)
        if seen is None:
            carry = network.initial_state(step.episodes[-1] + 1)
            seen = np.full(count, observation_position(pomdp, None))
        masks = np.ones((count, len(pomdp.actions)), bool)
        if step.beliefs is not None:
            masks = pomdp.offered(step.beliefs)
        actions, carry[step.episodes] = network.act(seen, carry[step.episodes], mask=masks)
        return np.asarray(actions)

    return choose


def _calling(pomdp: POMDP, policy: Policy, on_beliefs: bool) -> Callable[[Step, Any], Integers]:
    """Call a policy in each episode, with its labelled belief or its last observation."""
    actors: dict[int, Callable[..., Any]] = {}

    def choose(step: Step, rng: np.random.Generator) -> Integers:
        episodes = step.episodes.tolist()
        given: list[Any] = [None] * len(episodes)
        if step.observations is None:
            actors.update({episode: policy.episode() for episode in episodes})
        if on_beliefs and step.beliefs is not None:
            given = step.beliefs.labelled(pomdp.states)
        elif step.observations is not None:
            given = [pomdp.observations[seen] for seen in step.observations.tolist()]
        masks = pomdp.offered(step.beliefs) if policy.needs_mask and step.beliefs else None
        inputs: dict[str, Any] = {"time": step.time} if policy.needs_time else {}
        chosen = np.empty(len(episodes), np.int64)
        for at, episode in enumerate(episodes):
            if masks is not None:
                inputs["mask"] = masks[at]
            try:
                action = actors[episode](given[at], **inputs)
            except TypeError:
                explain_type_error(policy)
                raise
            except KeyError as error:
                if on_beliefs and error.args and (state := error.args[0]) in pomdp.states:
                    error.add_note(
                        "A belief leaves out the states with probability 0. Write "
                        f"belief.get({state!r}, 0)."
                    )
                raise
            chosen[at] = _drawn(pomdp, given[at], action, rng)
        return chosen

    return choose


def _drawn(pomdp: POMDP, given: Any, action: Label, rng: np.random.Generator) -> int:
    if isinstance(action, Mapping):
        action = list(action)[rng.multinomial(1, checked_probabilities(given, action)).argmax()]
    if (position := pomdp.actions.find(action)) is None:
        raise BellmarkError(
            f"Given {given!r:.200}, the policy takes {action!r}. The actions are {pomdp.actions!r}."
        )
    return position
