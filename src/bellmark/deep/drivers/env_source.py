"""Making the parallel environments of a run."""

from contextlib import ExitStack
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.deep.drivers.agent_batch import AgentBatch
from bellmark.deep.drivers.env_batch import EnvBatch, SyncEnvBatch, VectorEnvBatch
from bellmark.deep.task import DeepTask
from bellmark.envs import vectors
from bellmark.envs.atari import preprocess_atari
from bellmark.envs.goals import GoalRules
from bellmark.envs.multi_agent import innermost, is_multi_agent
from bellmark.envs.opening import (
    Environment,
    is_environment,
    limit_steps,
    open_environment,
    time_limit,
)
from bellmark.envs.snapshots.state import (
    make_resumable,
)
from bellmark.envs.vectors import is_vector


class EnvSource:
    """Makes parallel environments from an id, a factory, a simulator or an environment."""

    def __init__(self, problem: Any, episode_steps: int | None, exits: ExitStack) -> None:
        self._problem, self._episode_steps, self._exits = problem, episode_steps, exits
        self._first: Any = problem
        if callable(problem) and not (is_environment(problem) or is_vector(problem)):
            self._first = problem()
            if is_environment(self._first) or is_vector(self._first):
                exits.callback(self._first.close)
        if is_vector(self._first):
            if episode_steps is not None:
                raise BellmarkError(
                    "A vector environment sets its own time limit. Leave out episode_steps."
                )
            vectors.refuse_partial_batches(self._first)
            vectors.protect_final_steps(self._first, exits)
            self.example: EnvBatch = VectorEnvBatch(self._first)
        else:
            self._first = self._single(self._first)
            self.example = (AgentBatch if is_multi_agent(self._first) else SyncEnvBatch)(
                [self._first]
            )
        # An existing environment cannot be copied safely, so it is the only one.
        self.is_instance = is_vector(self._first) or is_environment(problem)

    @property
    def arguments(self) -> tuple[Any, int | None]:
        """What another process needs to make a source like this."""
        return self._problem, self._episode_steps

    def task(self, discount: float) -> DeepTask:
        example = self.example
        example.reset(0)  # Only an episode shows whether there are masks.
        encoder, actions = example.encoder, example.actions
        members = vectors.members(self._first) if is_vector(self._first) else [self._first]
        return DeepTask(
            encoder=encoder,
            actions=actions,
            discount=discount,
            time_limit=time_limit(members[0]) if members else None,
            masked=example.masked,
            stacked=example.stacked,
            first_images=tuple(images[:1] for images in example.observation.images),
        )

    def goal_rules(self) -> GoalRules:
        return GoalRules(self._first, self._exits)

    def make_batch(self, count: int) -> EnvBatch:
        if self.is_instance:
            return self.example
        if isinstance(self.example, AgentBatch):
            return AgentBatch(self._make_many(-(-count // self.example.count)))
        return self.make_native_batch(count) or self.make_sync_batch(count)

    def make_native_batch(self, count: int) -> VectorEnvBatch | None:
        """Return the environment's own vectorised implementation, if it is likely to be faster."""
        if self._episode_steps is not None or count <= 4:
            return None
        space = self.example.encoder.space
        env = vectors.make_native_vector(self._problem, count, space, self._exits)
        return None if env is None else VectorEnvBatch(env)

    def make_sync_batch(self, count: int) -> SyncEnvBatch:
        return SyncEnvBatch(self._make_many(count))

    def _make_many(self, count: int) -> list[Environment]:
        envs = [self._single(self._problem) for _ in range(count)]
        if len({id(innermost(env)) for env in (self._first, *envs)}) <= count:
            raise BellmarkError(
                "The function gave the same environment twice, so its copies would disturb each "
                "other. Make a new one at each call, or pass the environment itself."
            )
        return envs

    def _single(self, problem: Any) -> Environment:
        env = preprocess_atari(self._exits.enter_context(open_environment(problem)))
        return make_resumable(limit_steps(env, self._episode_steps))
