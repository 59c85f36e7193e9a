"""A problem of any kind, and the views through which algorithms use it."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

from bellmark.core.errors import BellmarkError, ModelError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective

View = TypeVar("View")


class Environments(NamedTuple):
    """The view of a problem that is stepped through Gymnasium's interface."""

    source: Any  # an environment, a vector environment, an id, a factory or a simulator
    is_instance: bool = False  # It is already made, so no independent copy can be.
    is_vector: bool = False


class FixedLog:
    """The base of `Dataset`. Asking for this view does not import Gymnasium, as that one would."""

    schema: Any


@dataclass(frozen=True, eq=False)
class Problem:
    """What a user asked to solve or learn. Each kind of problem is a subclass.

    The API resolves its argument to a `Problem` once. Later code asks for the view that it needs:
    an `MDP`, a `BanditProblem`, a `Game`, a `Simulator` or `Environments`.
    """

    source: Any
    name: str
    parameters: dict[str, Any] | None = None  # None unless it can be rebuilt from name and these

    description: ClassVar[str]  # for messages, such as "an MDP"
    remedy: ClassVar[str]  # for messages: what can be done with this kind of problem

    @classmethod
    def accepts(cls, source: object) -> bool:
        """Return whether an object is a problem of this kind."""
        raise NotImplementedError

    @classmethod
    def from_object(cls, source: Any) -> "Problem":
        """Wrap an object that was given without a name."""
        return cls(source, type(source).__name__)

    @property
    def objective(self) -> Objective | None:
        """The problem's own objective, if it has one."""
        return None

    @property
    def data(self) -> Any:
        """The problem in a form that holds no code and is saved with a run, if it has one."""
        return self.view(MDP)

    def view(self, kind: type[View]) -> View | None:
        """Return the problem as a `kind`, or None if it is not one. Nothing is converted."""
        return self.source if isinstance(self.source, kind) else None

    def require(self, kind: type[View], needed: str) -> View:
        """Return `view(kind)`, or raise an error that says what is `needed`, such as "a game"."""
        if (view := self.view(kind)) is None:
            raise self.unsuitable(needed)
        return view

    def to_mdp(self) -> MDP:
        """Return the transition model, building it if necessary, or raise a `ModelError`."""
        if (mdp := self.view(MDP)) is None:
            raise ModelError(str(self.unsuitable("a model with a table of transitions")))
        return mdp

    def unsuitable(self, needed: str) -> BellmarkError:
        """Return the error for a caller that needs another kind of problem."""
        return BellmarkError(
            f"{self.name} is not {needed}: it is {self.description}. {self.remedy}"
        )
