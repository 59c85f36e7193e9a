"""A problem defined by pure `reset` and `step` functions, for when it is too large for a table."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Protocol

from bellmark.core.objective import Objective

if TYPE_CHECKING:
    from gymnasium import Space

Namespace = Any  # `numpy`, or `jax.numpy` inside a compiled training loop
State = Any  # An array, or a named tuple of them. Shapes never change.
Size = int | tuple[int, ...] | None


class Random(Protocol):
    """The part of NumPy's `Generator` that is also available in a compiled loop."""

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any: ...

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any: ...

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Any: ...

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any: ...

    def integers(self, low: Any, high: Any = None, size: Size = None) -> Any: ...


class Simulator(ABC):
    """A single environment, written once for both NumPy and JAX.

    Its methods must be pure: they compute with `xp`, draw from `random`, edit no array in place,
    and branch with `xp.where` rather than `if`. Learning then compiles many parallel environments
    into one loop with the algorithm, in 32-bit numbers.

    Attributes:
        observation_space: A Gymnasium space.
        action_space: A Gymnasium space.
        max_steps: The time limit, if any. Episodes are truncated there, not terminated.
    """

    observation_space: "Space[Any]"
    action_space: "Space[Any]"
    max_steps: int | None = None
    objective: Objective | None = None

    @abstractmethod
    def reset(self, xp: Namespace, random: Random) -> State:
        """Return an initial state."""

    @abstractmethod
    def step(
        self, xp: Namespace, state: State, action: Any, random: Random
    ) -> tuple[State, Any, Any]:
        """Return the next state, the reward, and whether the episode has terminated."""

    def observe(self, xp: Namespace, state: State) -> Any:
        """Return what a policy sees, a member of `observation_space`. By default, the state."""
        return state

    def action_mask(self, xp: Namespace, state: State) -> Any:
        """Return a mask of the legal discrete actions, or None if all are always legal."""
        return None
