"""Parallel environments on the machines of a cluster, with recovery from lost actors.

As in SEED RL (Espeholt et al., 2020), the network stays with the learner, and only observations and
actions are sent. So results do not depend on the number of actors or on where they run.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.system.executors import Host, LostError
from bellmark.deep.backend.libraries import jax
from bellmark.deep.backend.portable import Array, tree_map
from bellmark.deep.drivers.env_batch import BY_COPY, EnvBatch, StepResult, is_by_copy
from bellmark.deep.drivers.env_source import EnvSource
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.transitions import concatenate

_SAVE_INTERVAL_SECONDS = 10.0  # A lost actor replays its steps since the last saved state.
_MAX_RESTARTS = 5  # in one step

Call = tuple[Any, ...]  # the name of a method of `SyncEnvBatch`, and its arguments
_SAVE, _RESTORE = "get_states", "set_states"


class RemoteEnvBatch(EnvBatch):
    """Parallel environments, divided among as many actors as there are free cores."""

    def __init__(self, source: EnvSource, count: int, host: Host) -> None:
        example, self._source = source.example, source
        super().__init__(count, example.encoder.space, example.actions.space, False)
        edges = np.linspace(0, count, np.clip(host.free_cores, 1, count) + 1).astype(int).tolist()
        self._slices = [slice(*ends) for ends in pairwise(edges)]
        self._actors = [
            _RecoverableActor(host, partial(_EnvWorker, *source.arguments, rows.stop - rows.start))
            for rows in self._slices
        ]
        self._saved_at = time.monotonic()

    def _reset(self, seed: int) -> Observation:
        self._ask_all([("reset", seed + rows.start) for rows in self._slices])
        return self.observation

    def step(self, actions: Array) -> StepResult:
        return self._step(actions)  # Each actor converts its own actions and counts its steps.

    def _step(self, actions: Array) -> StepResult:
        parts = self._ask_all([("step", actions[it]) for it in self._slices])
        result: StepResult = concatenate([part._replace(final_infos=()) for part in parts])
        if time.monotonic() - self._saved_at > _SAVE_INTERVAL_SECONDS:
            self.get_state()
        return result._replace(final_infos=[info for part in parts for info in part.final_infos])

    def get_state(self) -> Any:
        states = self._ask_all([(_SAVE,)] * len(self._actors))
        self._saved_at = time.monotonic()
        return BY_COPY, tuple(chain.from_iterable(states))

    def set_state(self, state: Any) -> bool:
        if not is_by_copy(state):  # The run began on one machine.
            here = self._source.make_sync_batch(self.count)
            here.reset(0)
            if not here.set_state(state):
                return False
            state = BY_COPY, here.get_states()
        return all(self._ask_all([(_RESTORE, state[1][rows]) for rows in self._slices]))

    def _ask_all(self, calls: Sequence[Call]) -> list[Any]:
        for actor, call in zip(self._actors, calls, strict=True):
            actor.ask(call)
        answers = [actor.answer() for actor in self._actors]
        self.observation = concatenate([actor.observation for actor in self._actors])
        return answers


class _EnvWorker:
    """Runs on a worker. It makes a list of calls, and returns the last result and observation."""

    def __init__(self, problem: Any, limit: int | None, count: int) -> None:
        self._envs = EnvSource(problem, limit, ExitStack()).make_sync_batch(count)
        self._envs.reset(0)

    def __call__(self, calls: Sequence[Call]) -> tuple[Any, Observation]:
        answer = None
        for method, *arguments in calls:
            answer = getattr(self._envs, method)(*arguments)
        return answer, self._envs.observation


class _RecoverableActor:
    """A remote `_EnvWorker`, and the calls that would bring a new one to the same state."""

    observation: Observation

    def __init__(self, host: Host, make: Callable[[], _EnvWorker]) -> None:
        self._remote, self._history = host.start_actor(make), list[Call]()

    def ask(self, call: Call) -> None:
        self._call, self._reply = call, self._remote.ask([call])

    def answer(self) -> Any:
        try:
            answer, self.observation = self._reply()
        except LostError:
            answer, self.observation = self._recover()
        if self._call[0] == "step":
            self._history.append(self._call)
        else:
            self._history = [(_RESTORE, answer) if self._call[0] == _SAVE else self._call]
        return answer

    def _recover(self) -> tuple[Any, Observation]:
        for _ in range(_MAX_RESTARTS):
            self._remote.replace()
            with suppress(LostError):
                if self._call[0] in ("reset", _RESTORE) or self._replay_history():
                    return self._call_now(self._call)
                return self._restart_episodes()
        raise BellmarkError(
            f"An actor was lost {_MAX_RESTARTS + 1} times in one step, so the environment may be "
            "crashing its process. Try it without the cluster."
        )

    def _replay_history(self) -> bool:
        first, *steps = self._history
        if self._call_now(first)[0] is False:
            return False
        _, observation = self._call_now(*steps)
        return bool(jax.tree.all(tree_map(np.array_equal, observation, self.observation)))

    def _restart_episodes(self) -> tuple[Any, Observation]:
        """Start new episodes. A pending step is used for the reset."""
        logging.getLogger("bellmark").warning(
            "An actor was lost, and its environments could not be restored, so their "
            "episodes start again."
        )
        reset = "reset", int(np.random.default_rng().integers(2**30))
        if self._call[0] == _SAVE:
            return self._call_now(reset, self._call)
        _, observation = self._call_now(reset)
        false, self._call = np.zeros(len(self._call[1]), bool), reset
        return StepResult(
            false.astype(np.float32),
            observation,
            false,
            false,
            false.astype(np.int32),
            false,
            false,
        ), observation

    def _call_now(self, *calls: Call) -> tuple[Any, Observation]:
        reply: tuple[Any, Observation] = self._remote.ask(calls)()
        return reply
