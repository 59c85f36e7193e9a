"""A partially observed model as a problem."""

from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.problem import Problem


class POMDPProblem(Problem):
    source: POMDP
    description = "a partially observed model"
    remedy = "Use solve, evaluate or learn. Its `.mdp` is the same model with the state in view."

    @classmethod
    def accepts(cls, source: object) -> bool:
        return isinstance(source, POMDP)

    @property
    def objective(self) -> Objective | None:
        return self.source.mdp.objective
