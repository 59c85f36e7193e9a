"""A problem given as a pure `reset` and `step`, for when it is too large for a table."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Protocol

from bellmark.core.objective import Objective

if TYPE_CHECKING:
    from gymnasium import Space

Namespace = Any  # `numpy`, or `jax.numpy` inside a compiled training loop
State = Any  # An array, or a named tuple of them. Shapes never change.
Size = int | tuple[int, ...] | None


class Random(Protocol):
    """The part of NumPy's `Generator` that is also on offer in a compiled loop."""

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any: ...

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any: ...

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Any: ...

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any: ...

    def integers(self, low: Any, high: Any = None, size: Size = None) -> Any: ...


class Simulator(ABC):
    """One copy of a problem, written once for NumPy and for JAX.

    Its methods compute with `xp` and draw from `random`, and do nothing else: they edit no array
    in place, and choose with `xp.where` rather than `if`. Learning then compiles many copies into
    one loop with the learner, in 32-bit numbers.
    """

    observation_space: "Space[Any]"
    action_space: "Space[Any]"
    max_steps: int | None = None  # Episodes are cut off here, which is not an ending.
    objective: Objective | None = None

    @abstractmethod
    def reset(self, xp: Namespace, random: Random) -> State:
        """Return a state in which an episode begins."""

    @abstractmethod
    def step(
        self, xp: Namespace, state: State, action: Any, random: Random
    ) -> tuple[State, Any, Any]:
        """Return the next state, the reward, and whether the episode has ended."""

    def observe(self, xp: Namespace, state: State) -> Any:
        """Return what a policy sees, a member of `observation_space`. By default, the state."""
        return state

    def action_mask(self, xp: Namespace, state: State) -> Any:
        """Return which discrete actions are allowed, or None if all always are."""
        return None
