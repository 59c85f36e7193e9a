"""The interface that every policy implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, Labels, as_label

Carry: TypeAlias = Any  # What a policy remembers of a batch of episodes. None if it has no memory.


class Policy(ABC):
    """A rule for choosing actions, which may remember what it has seen in an episode.

    A subclass implements `act`. One with memory, such as a recurrent network or a belief, also
    implements `initial_state`.
    """

    needs_mask = False  # Whether code that runs episodes must pass `mask`.
    needs_time = False  # Whether it must pass `time`.
    is_network = False  # Whether it is exported as ONNX, not as a table.
    is_stochastic = False  # Whether it acts greedily, and `stochastic` gives what it has learnt.

    @property
    def algorithm(self) -> str | None:
        """The name of the algorithm that learnt it, if it holds that learner's weights."""
        return None

    def initial_state(self, count: int) -> Carry:
        """Return the carry at the start of `count` episodes."""
        return None

    @abstractmethod
    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[Any, Carry]:
        """Return an action for each observation, and the carry for the next step.

        An action may be given as `{action: probability}`, for the caller to sample.

        Args:
            observations: One for each episode.
            carry: From `initial_state`, or from the previous step.
            mask: For each episode, which actions are legal.
            time: The number of steps elapsed, which is the same in every episode.
        """

    def __call__(self, observation: Any, /, *args: Any, **inputs: Any) -> Any:
        """Return the action for one observation. It takes `mask` and `time` as `act` does."""
        self._check_memoryless()
        return Episode(self)(observation, *args, **inputs)

    def batch(self, observations: Iterable[Any], mask: Any = None, time: Any = None) -> Any:
        """Return the action for each of many observations."""
        self._check_memoryless()
        return self.act(observations, None, mask=mask, time=time)[0]

    def probabilities(self, *observation: Any, **inputs: Any) -> dict[Label, float]:
        """Return `{action: probability}` for one observation. It takes what a call takes."""
        return as_distribution(self.stochastic()(*observation, **inputs))

    def sample(self, *observation: Any, **inputs: Any) -> Any:
        """Draw an action for one observation. `rng=` is a NumPy `Generator` or a seed."""
        rng = np.random.default_rng(inputs.pop("rng", None))
        return drawn(self.stochastic(rng)(*observation, **inputs), rng)

    def stochastic(self, rng: Any = None) -> "Policy":
        """Return the policy that samples where this one is greedy, or else this one.

        It answers with `{action: probability}`. Actions that cannot be listed are drawn with `rng`.
        """
        return self

    def episode(self) -> Callable[..., Any]:
        """Return a function to call at each step of one episode, which holds its own carry."""
        return Episode(self) if self.has_memory else self.__call__

    def act_once(self, observation: Any, carry: Carry, mask: Any, time: Any) -> tuple[Any, Carry]:
        """Like `act`, for one episode."""
        masks = None if mask is None else [mask]
        actions, carry = self.act([observation], carry, mask=masks, time=time)
        return actions[0], carry

    def wrap_env(self, env: Any) -> Any:
        """Return an environment with the preprocessing that the policy was trained with."""
        return env

    @property
    def has_memory(self) -> bool:
        """Whether it has a carry, and so needs `episode` or `act`."""
        return self.initial_state(1) is not None

    def _check_memoryless(self) -> None:
        if self.has_memory:
            raise BellmarkError(
                "The policy has memory, so one observation does not determine its action. "
                "Call policy.episode(), and call the function that it returns at each step."
            )


class Episode:
    """A policy with its carry in one episode. Call it with each observation in turn."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self._carry = policy, policy.initial_state(1)

    def __call__(self, observation: Any, mask: Any = None, time: int | None = None) -> Any:
        action, self._carry = self.policy.act_once(observation, self._carry, mask, time)
        return action


class PointwisePolicy(Policy):
    """A policy without memory that handles one observation at a time.

    A subclass implements `__call__`, with the parameters `mask` and `time` if it needs them.
    """

    @abstractmethod
    def __call__(self, observation: Any, /) -> Any: ...

    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[list[Any], Carry]:
        choose: Callable[..., Any] = self.__call__
        if self.needs_time and time is not None:
            choose = partial(choose, time=time)
        if mask is None or not self.needs_mask:
            return list(map(choose, observations)), carry
        pairs = zip(observations, mask, strict=True)
        return [choose(observation, mask=legal) for observation, legal in pairs], carry


class ModelPolicy(PointwisePolicy):
    """A policy from the labelled states of an MDP to its labelled actions."""

    states: Labels
    actions: Labels

    def __repr__(self) -> str:
        return f"<policy over {len(self.states):,} states>"


def as_distribution(answer: Any) -> dict[Label, float]:
    """Return a policy's answer as `{action: probability}`. An array becomes a tuple."""
    if isinstance(answer, Mapping):
        return dict(answer)
    return {} if answer is None else {as_label(answer): 1.0}


def drawn(answer: Any, rng: np.random.Generator) -> Any:
    """Return a policy's answer if it is an action, or else a draw from its probabilities."""
    if not isinstance(answer, Mapping):
        return answer
    weights = np.fromiter(answer.values(), float)
    return list(answer)[rng.choice(len(weights), p=weights / weights.sum())] if answer else None


@runtime_checkable
class _HasPolicy(Protocol):
    @property
    def policy(self) -> Any: ...


def policy_of(result: Any) -> Any:
    """Return the policy of a solution, run, evaluation or agent, and anything else unchanged."""
    if isinstance(result, Episode):  # As a function, it would keep one carry through all episodes.
        return result.policy
    if callable(result) or isinstance(result, dict | list | np.ndarray):  # Skips a slow test.
        return result
    return result.policy if isinstance(result, _HasPolicy) else result
