"""A partially observed model as a problem."""

from dataclasses import replace
from functools import partial

from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.problem import Environments, Problem, View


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

    @property
    def data(self) -> POMDP:
        return self.source

    def view(self, kind: type[View]) -> View | None:
        if kind is not Environments:
            return super().view(kind)
        from bellmark.envs.to_gymnasium import to_gymnasium

        # A learner has its own objective, so the model's horizon must not end its episodes.
        endless = replace(self.source, mdp=replace(self.source.mdp, objective=None))
        environments = Environments(partial(to_gymnasium, endless))
        return environments if isinstance(environments, kind) else None


def with_hidden_state(problem: Problem, table: str, encoding: str | None) -> POMDPProblem:
    """Hide the state of a problem's MDP, given the file that says what is observed."""
    from bellmark.models.builders.observations import partially_observed

    return POMDPProblem(
        partially_observed(problem.to_mdp(), table, encoding=encoding), problem.name
    )


def model_of(problem: Problem) -> MDP | POMDP:
    """Return a problem's known model, whether its state is seen or not."""
    return problem.view(POMDP) or problem.to_mdp()
