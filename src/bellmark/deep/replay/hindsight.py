"""Hindsight experience replay (Andrychowicz et al., 2017), with the "future" strategy.

A sampled transition gets, as its goal, one that was achieved later in its episode. It is then a
one-step transition, since the actions that followed were chosen for another goal.
"""

from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.backend.portable import Array, tree_map
from bellmark.deep.networks.input_scaling import Scaling
from bellmark.deep.networks.observation_parts import Part, locate_parts, values_of
from bellmark.deep.networks.observations import Encoder, Observation
from bellmark.deep.replay.buffer import ReplayBuffer, ReplayState, Sample
from bellmark.deep.replay.return_range import ReturnRange
from bellmark.deep.replay.transitions import Transition, flatten_batch, take_rows
from bellmark.deep.task import DeepTask
from bellmark.envs.goals import ACHIEVED, DESIRED
from bellmark.envs.spaces import choices_of, nest

# Storing goals in 32 bits can change the reward of a rare step that ends on the edge of a goal.
_WRONG_REWARDS_ALLOWED, _WRONG_REWARDS_PER_STEP = 2, 1e-4


class GoalSteps(NamedTuple):
    """What relabelling needs of each transition, [capacity]."""

    best_reward: Array  # the reward if the goal had been exactly what the step achieved
    failed: Array  # It terminated, but not by reaching the goal.
    info: Array  # [capacity, n]: the numbers that the environment's functions read


class HindsightState(NamedTuple):
    steps: GoalSteps
    successes: Array  # [2]: how many real successes continued their episode, and how many ended it
    best_reward: Array  # of all steps so far, or 0 if that is more
    wrong_rewards: Array  # the number of real rewards that `compute_reward` did not reproduce


class HindsightBuffer(ReplayBuffer):
    """It runs only in NumPy, because it calls the environment's functions."""

    def __init__(
        self, config: Any, task: DeepTask, round_steps: int, shape: tuple[int, int]
    ) -> None:
        super().__init__(config, task, round_steps, shape)
        assert task.goals is not None
        self._rules, self._goals = task.goals, _Goals(task.encoder)

    def start(self, records_exploration: bool) -> ReplayState:
        size = self._capacity
        info = np.zeros((size, self._rules.info_size))
        steps = GoalSteps(np.zeros(size, np.float32), np.zeros(size, bool), info)
        hindsight = HindsightState(steps, np.zeros(2, np.int64), np.float32(0), np.int64(0))
        return super().start(records_exploration)._replace(hindsight=hindsight)

    def filled_part(self, state: ReplayState, iterations: int) -> ReplayState:
        steps = tree_map(lambda it: it[: iterations * self._round_steps], state.hindsight.steps)
        hindsight = state.hindsight._replace(steps=steps)
        return super().filled_part(state, iterations)._replace(hindsight=hindsight)

    def store(
        self, xp: Namespace, state: ReplayState, rollout: Transition, iterations: Array
    ) -> ReplayState:
        state = super().store(xp, state, rollout, iterations)
        steps, successes, best, wrong_count = state.hindsight
        valid = np.flatnonzero(rollout.valid)
        if not len(valid):
            return state
        rows = iterations % self._slots * self._round_steps + valid
        new: Transition = take_rows(flatten_batch(rollout), valid)
        info = np.zeros((len(rows), 0)) if new.info is None else new.info
        achieved = self._goals.read(new.next_observation, ACHIEVED)
        rewards, succeeded = self._real_outcomes(new, achieved, info)
        wrong = np.flatnonzero(_differ(new.reward, rewards))
        wrong_count = wrong_count + len(wrong)
        step = (iterations + 1) * self._round_steps
        if wrong_count > _WRONG_REWARDS_ALLOWED + _WRONG_REWARDS_PER_STEP * step:
            raise _wrong_reward(new.reward[wrong[0]], rewards[wrong[0]])
        best_rewards, _ = self._outcomes(achieved, achieved, info)
        if not self._rules.computes_termination:
            succeeded = rewards == best_rewards
        for column, values in zip(
            steps, (best_rewards, new.terminated & ~succeeded, info), strict=True
        ):
            column[rows] = values
        successes = successes + np.bincount(new.terminated[succeeded], minlength=2)
        best = np.maximum(best, best_rewards.max())
        return state._replace(hindsight=HindsightState(steps, successes, best, wrong_count))

    def cover_goals(
        self, state: ReplayState, scaling: Scaling | None, returns: ReturnRange, rollout: Transition
    ) -> tuple[Scaling | None, ReturnRange]:
        """Extend the statistics of observations and returns to the goals that a rollout achieved.

        Otherwise a real goal that never varies would have no effect on the network.
        """
        reached = tree_map(np.copy, flatten_batch(rollout.next_observation))
        self._goals.write(reached, (slice(None),), reached)
        high = np.maximum(returns.high, state.hindsight.best_reward)
        return scaling and scaling.update(np, reached), returns._replace(high=high)

    def sample(
        self, xp: Namespace, state: ReplayState, rng: Random, iterations: Array
    ) -> tuple[Array, Sample]:
        all_rows, sample = super().sample(xp, state, rng, iterations)
        is_chosen = rng.uniform(size=self._shape) < self._config.hindsight_probability
        chosen = np.nonzero(is_chosen & (sample.weight > 0))
        if not len(rows := all_rows[chosen]):
            return all_rows, sample
        offsets = rng.integers(0, self._steps_left(state, rows, iterations) + 1)
        future = self._next_observations(state, (rows + offsets * self._copies) % self._capacity)
        reached = self._next_observations(state, rows)
        steps: GoalSteps = take_rows(state.hindsight.steps, rows)
        achieved, desired = (self._goals.read(it, ACHIEVED) for it in (reached, future))
        rewards, terminated = self._outcomes(achieved, desired, steps.info)
        if not self._rules.computes_termination:
            terminated = (rewards == steps.best_reward) & _ends_at_goal(state.hindsight, rewards)
        sample.reward[chosen] = rewards
        sample.discount[chosen] = self._task.discount * ~(terminated | steps.failed)
        if self._config.lookahead > 1:
            tree_map(
                lambda old, new: old.__setitem__(chosen, new), sample.next_observation, reached
            )
        self._goals.write(future, chosen, sample.observation, sample.next_observation)
        return all_rows, sample

    def _real_outcomes(self, new: Transition, achieved: Any, info: Array) -> tuple[Array, Array]:
        """A step that reaches its goal may already show the next goal, or still show its own."""
        later = self._outcomes(achieved, self._goals.read(new.next_observation, DESIRED), info)
        if not (has_moved := _differ(new.reward, later[0])).any():
            return later
        earlier = self._outcomes(achieved, self._goals.read(new.observation, DESIRED), info)
        return tree_map(partial(np.where, has_moved), earlier, later)

    def _outcomes(self, achieved: Any, desired: Any, info: Array) -> tuple[Array, Array]:
        rewards, terminated = self._rules.outcomes(achieved, desired, info)
        return rewards.clip(-1, 1) if self._config.clip_rewards else rewards, terminated

    def _next_observations(self, state: ReplayState, rows: Array) -> Observation:
        return self._load_frames(state, take_rows(state.transitions.next_observation, rows))[0]

    def _steps_left(self, state: ReplayState, rows: Array, iterations: Array) -> Array:
        """Return how many later steps of each row's episode are stored, by binary search.

        Only rows up to the newest are searched, and none of those has been overwritten.
        """
        elapsed = state.transitions.elapsed
        newest = (iterations % self._slots + 1) * self._round_steps - 1
        stored, first = (newest - rows) % self._capacity // self._copies, elapsed[rows]

        def is_same_episode(offsets: Array) -> Array:
            later = elapsed.take(rows + offsets * self._copies, mode="wrap")
            return (offsets <= stored) & (later == first + offsets)

        stride, left = 1, np.zeros_like(rows)
        while is_same_episode(stride).any():
            stride *= 2
        while stride := stride // 2:
            left += stride * is_same_episode(left + stride)
        return left


class _Goals:
    """Reads and writes the goals in encoded observations."""

    def __init__(self, encoder: Encoder) -> None:
        self._space = cast(Any, encoder.space)
        self._encoder, located = encoder, locate_parts(encoder)
        self._parts = {
            key: {path[1:]: part for path, part in located.items() if path[0] == key}
            for key in (ACHIEVED, DESIRED)
        }
        achieved, desired = (
            {path: _form(part) for path, part in parts.items()} for parts in self._parts.values()
        )
        if achieved != desired:
            raise BellmarkError(
                f"Hindsight replay puts {ACHIEVED} in place of {DESIRED}, but the first is "
                f"{self._space[ACHIEVED]} and the second {self._space[DESIRED]}. Make them alike."
            )

    def read(self, observation: Observation, key: str) -> Any:
        parts = self._parts[key].values()
        return nest(self._space[key], (values_of(it, self._encoder, observation) for it in parts))

    def write(self, source: Observation, rows: Any, *targets: Observation) -> None:
        """Make what `source` achieved the goal of these rows of each target, in place."""
        for path, achieved in self._parts[ACHIEVED].items():
            desired = self._parts[DESIRED][path]
            for target in targets:
                if achieved.field == "images":
                    target.images[desired.stored.start][rows] = source.images[achieved.stored.start]
                elif achieved.field == "continuous":
                    target.continuous[*rows, desired.stored] = source.continuous[:, achieved.stored]
                else:
                    shift = desired.seen.start - achieved.seen.start
                    target.discrete[*rows, desired.stored] = (
                        source.discrete[:, achieved.stored] + shift
                    )


def _form(part: Part) -> Any:
    """Return what must match for one part to be copied to another."""
    choices = np.array(choices_of(part.space)).tolist() if part.field == "discrete" else None
    return part.field, part.space.shape, choices


def _ends_at_goal(hindsight: HindsightState, rewards: Array) -> Array:
    """Tell whether reaching a goal ends an episode, for an environment that does not say.

    Until a real success shows it, a reward of 0 is taken to: staying at the goal is worth the same.
    """
    continued, ended = hindsight.successes
    return ended >= continued if continued or ended else rewards == 0


def _differ(given: Array, computed: Array) -> Array:
    return ~np.isclose(given, computed, rtol=1e-3, atol=1e-4)


def _wrong_reward(given: float, computed: float) -> BellmarkError:
    return BellmarkError(
        f"A step gave the reward {given:.6g}, but compute_reward gives {computed:.6g} for its "
        "goals, so hindsight replay would learn wrong rewards. Remove any wrapper that changes the "
        "rewards or the goals, or give it a compute_reward of its own. Put any other cost in info, "
        "and add it in compute_reward."
    )
