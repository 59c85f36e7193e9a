"""Starting a new learner from a trained policy, so that its first updates do not undo it."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError, warn
from bellmark.core.learning.schedule import Schedule
from bellmark.deep.algorithms.base import Deep, DeepLearner, LearnerState, Settings
from bellmark.deep.algorithms.off_policy import OffPolicy
from bellmark.deep.backend.portable import Array, Tree, tree_map
from bellmark.deep.networks.actions import DiscreteActions
from bellmark.deep.networks.model import TrainableWeights, map_trainable
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.replay.return_range import ReturnRange
from bellmark.deep.task import DeepTask
from bellmark.envs.matching import check_same_spaces, nearly_fills

# The settings that follow the initial policy, where both algorithms have them.
ARCHITECTURE = (
    "hidden",
    "activation",
    "normalise_observations",
    "observation_scaling",
    "normalise_returns",
    "shared",
    "duelling",
    "layer_norm",
    "atoms",
    "image_encoder",
    "recurrent",
    "memory_size",
    "squash_mean",
)
_FREE_PARAMS = "initial_deviation", "temperature"  # If one is set, it replaces the learnt value.
_DEVIATION = 0.3  # of Box actions, when the initial policy has none to copy
_CLONING_WEIGHT = Schedule(10, 0.001, 50_000, "geometric")
_CRITIC_ROLLOUTS, _CRITIC_STEPS = 8, 2000  # how long a critic trains alone: on- and off-policy


def fine_tuning_learner(config: Deep, task: DeepTask, initial: NetworkPolicy) -> DeepLearner:
    """Return a learner whose `start` holds the weights of `initial`."""
    source, state = initial.parts()
    spaces = [(it.encoder.space, it.actions.space) for it in (source.task, task)]
    if source.config.family == "offline":  # Its actions may be only the range that was logged.
        if not nearly_fills(source.actions.space, task.actions.space):
            raise BellmarkError(
                f"The initial policy's actions are {source.actions.space}, but the problem's are "
                f"{task.actions.space}. Learn it from a Dataset that has those as action_space=."
            )
        spaces[0] = source.task.encoder.space, task.actions.space
    check_same_spaces("initial policy", *spaces)
    task = replace(task, network=task.network or source.task.network)
    learner = config.learner(_resolve(config, task, source), task)
    _check_same_meaning(source, learner)
    keeps_free_params = all(getattr(config, name, None) is None for name in _FREE_PARAMS)
    learner.transfer = partial(_transfer, source, state, learner, keeps_free_params)
    return learner


def _resolve(config: Deep, task: DeepTask, source: DeepLearner) -> Deep:
    """Fill in the unset settings with the architecture of `source` and with gentle updates."""
    config = _with_defaults(config, _architecture(source))
    usual: Any = config.resolve(task)
    # The policy is past its early steps, so each schedule starts at its end.
    values: Settings = {
        name: it.end for name, it in vars(usual).items() if isinstance(it, Schedule) and it.end > 0
    }
    values |= dict(
        actor_pace=getattr(usual, "actor_pace", None),
        initial_deviation=_DEVIATION,
        random_warm_up=False,
        cloning_weight=_CLONING_WEIGHT,
        critic_warm_up=_CRITIC_ROLLOUTS * usual.round_steps,
    )
    if isinstance(usual, OffPolicy):
        values["critic_warm_up"] = (usual.warm_up or 0) + _CRITIC_STEPS
    return _with_defaults(config, values).resolve(task)


def _architecture(source: DeepLearner) -> Settings:
    values = {name: getattr(source.config, name, None) for name in ARCHITECTURE}
    values["squash_mean"] = _is_squashed(source)
    if isinstance(source.actions, DiscreteActions):  # DQN's is in the network that acts.
        values["layer_norm"] = bool(values["layer_norm"])
    # Older folders lack these two settings.
    values["observation_scaling"] = values["observation_scaling"] or "clipped"
    if source.task.encoder.has_screen:
        values["image_encoder"] = values["image_encoder"] or "nature"
    return {name: it for name, it in values.items() if it is not None}


def _with_defaults(config: Deep, values: Settings) -> Deep:
    unset = {it.name for it in fields(config) if getattr(config, it.name) is it.default}
    return replace(config, **{name: values[name] for name in unset & values.keys()})


def _check_same_meaning(source: DeepLearner, learner: DeepLearner) -> None:
    old, new = source.config, learner.config
    is_same = source.task.network is not None or source.actor.network == learner.actor.network
    if not is_same or type(source.actor) is not type(learner.actor):
        raise _mismatch(source, learner)
    if isinstance(learner.actions, DiscreteActions):
        if learner.is_stochastic and not source.is_stochastic:
            raise BellmarkError(
                f"The initial policy's network gives action values, which {new.name} would read "
                f"as logits and act on almost at random. Fine-tune it with {old.name}."
            )
    elif not learner.actions.mask_size and _is_squashed(source) != _is_squashed(learner):
        warn(
            f"Only one of {old.name} and {new.name} passes its actions through tanh, so the first "
            "actions differ from the initial policy's, by up to 12% of their range."
        )


def _is_squashed(learner: DeepLearner) -> bool:
    return learner.squashes_actions or bool(getattr(learner.config, "squash_mean", None))


def _mismatch(source: DeepLearner, learner: DeepLearner) -> BellmarkError:
    old, new = (it.config for it in (source, learner))
    changed = [
        f"{name}={getattr(old, name)}"
        for name in ARCHITECTURE
        if getattr(old, name, None) is not None
        and getattr(new, name, None) not in (None, getattr(old, name))
    ]
    if not changed:
        return BellmarkError(
            f"The initial policy's weights do not fit the network of {new.name}. Fine-tune it "
            f"with {old.name}, and leave out network=."
        )
    return BellmarkError(
        f"The initial policy's weights are for {', '.join(changed)}, so they do not fit this "
        "network. Leave that setting out, and it follows the initial policy."
    )


def _transfer(
    source: DeepLearner,
    trained: LearnerState,
    learner: DeepLearner,
    keeps_free_params: bool,
    fresh: LearnerState,
) -> LearnerState:
    """Copy the policy and its input scaling. Copy the critic too, if it estimates the same."""
    old = np.asarray(source.actor_weights(trained.networks))
    actor = learner.actor_weights(fresh.networks).copy()
    if _has_same_critic(source, trained, learner, fresh):
        kept = len(actor) - (0 if keeps_free_params else learner.actor.free_count)
        actor[:kept] = old[:kept]
        fresh = fresh._replace(
            networks=map_trainable(
                lambda it, learnt: _with_weights(it, learnt.weights),
                fresh.networks,
                trained.networks,
            ),
            return_stats=_return_scale(trained.return_stats, fresh.return_stats),
        )
    else:
        places, old_places = (it.actor.places(it.actions.outputs) for it in (learner, source))
        if len(places) != len(old_places):
            raise _mismatch(source, learner)
        if learner.is_stochastic and learner.squashes_actions:  # The other outputs are log stds.
            actor[learner.actor.other_biases(learner.actions.outputs)] = np.log(_DEVIATION)
        actor[places] = old[old_places]
    networks = learner.map_actor(lambda it: _with_weights(it, actor), fresh.networks)
    return fresh._replace(networks=networks, normaliser=_scaling(source, trained, learner, fresh))


def _has_same_critic(
    source: DeepLearner, trained: LearnerState, learner: DeepLearner, fresh: LearnerState
) -> bool:
    def kind(learner: DeepLearner, state: LearnerState) -> tuple[Any, ...]:
        return (
            tree_map(np.shape, map_trainable(lambda it: it.weights, state.networks)),
            type(state.networks),
            type(state.return_stats),
            [*learner.actor.outputs],
            learner.config.normalise_returns,
        )

    # Where the action values are the policy, they are kept whatever the discount.
    is_policy = learner.has_action_values and isinstance(learner.actions, DiscreteActions)
    is_current = is_policy or source.task.discount == learner.task.discount
    return is_current and kind(source, trained) == kind(learner, fresh)


def _with_weights(fresh: TrainableWeights, weights: Array) -> TrainableWeights:
    target = None if fresh.target is None else np.array(weights)
    return fresh._replace(weights=np.array(weights), target=target)


def _return_scale(trained: Tree, fresh: Tree) -> Tree:
    if isinstance(fresh, ReturnRange):
        return fresh._replace(low=np.float32(trained.low), high=np.float32(trained.high))
    return tree_map(np.float32, trained._replace(count=2**20))  # Its window then limits the count.


def _scaling(
    source: DeepLearner, trained: LearnerState, learner: DeepLearner, fresh: LearnerState
) -> Any:
    if type(trained.normaliser) is not type(fresh.normaliser):
        raise _mismatch(source, learner)
    if trained.normaliser is None:
        return None
    settled = tree_map(np.asarray, trained.normaliser).settled()
    return tree_map(lambda it, blank: np.array(it, blank.dtype), settled, fresh.normaliser)
