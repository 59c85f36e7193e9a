"""A finite Markov decision process."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Floats, Indices, owners
from bellmark.core.errors import BellmarkError
from bellmark.core.grid.dynamics import Dynamics
from bellmark.core.grid.nodes import End, Grid, GridStates
from bellmark.core.labels import Label, Labels
from bellmark.core.measure import Measure
from bellmark.core.objective import Objective
from bellmark.core.rates import Rates
from bellmark.core.rows import Rows

NEVER = 2**32 - 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Stages:
    """The model at each time, for one that changes with time or was cut off at its horizon.

    A state's rows may be unknown at a time at which it is unreachable from the start. It then has
    no pairs, or pairs that lead to such states, and no value.
    """

    models: tuple["MDP", ...]  # All different, over the same states and actions.
    schedule: Indices  # [horizon]: each time's position in `models`
    known_from: tuple[Indices, ...]  # For each model, [states]: the first time known, or NEVER.
    terminal: Bools  # [states]: terminal at every time


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MDP:
    """An immutable model with labelled states and actions. The `from_*` builders make one.

    Attributes:
        states: The states' labels, in the order of every array of values.
        actions: Every action that is legal somewhere.
        measures: The quantities that are tracked beside the reward, by the same names at every
            time.
        start: The initial probability of each state, or None.
        minimize: Whether the user's numbers are costs.
        objective: The objective that is used where a call gives none.
        notes: Metadata from the builder, such as a map's layout or a log's counts.
    """

    states: Labels
    actions: Labels
    rows: Rows
    pair_action: Indices  # [pairs]: each pair's position in `actions`
    # [outcomes], signed like `rows.reward`. None where rewards depend on the pair alone.
    outcome_reward: Floats | None = None
    # How far rounding may have moved any of `rows.reward` from the true mean of its outcomes.
    reward_error: float = 0.0
    measures: Mapping[str, Measure] = field(default_factory=dict)
    # None in discrete time. Otherwise `rows` is the jump chain, and measures are per unit of time.
    rates: Rates | None = None
    start: Floats | None = None
    # [states], signed like `rows.reward`: each state's reward at the end of a horizon.
    final_reward: Floats | None = None
    minimize: bool = False
    objective: Objective | None = None
    # None unless the model holds only up to its horizon. The fields above are then for time 0.
    stages: Stages | None = None
    # On a grid, for each end that outcomes pass, [pairs]: the mean distance beyond it.
    overshoots: Mapping[End, Floats] = field(default_factory=dict)
    dynamics: Dynamics | None = None  # On a grid, the user's functions. They are never saved.
    notes: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # `replace` copies every field that it is not given, but measures belong to their pairs.
        if any(len(it.amount) != len(self.pair_reward) for it in self.measures.values()):
            object.__setattr__(self, "measures", {})

    # Unlike `rows`, the next four are as cheap for a `PostDecisionMDP` as for a flat model.
    @property
    def first_pair(self) -> Indices:
        return self.rows.first_pair

    @property
    def pair_reward(self) -> Floats:
        return self.rows.reward

    @property
    def transition_count(self) -> int:
        """The number of outcomes that are stored."""
        return len(self.rows.next_state)

    @property
    def arrays(self) -> dict[str, NDArray[Any] | None]:
        """The arrays that define the pairs and their outcomes, by their names in a folder."""
        others = {"pair_action": self.pair_action, "outcome_reward": self.outcome_reward}
        return self.rows._asdict() | others | (self.rates._asdict() if self.rates else {})

    @property
    def flat(self) -> "MDP":
        """The same model with a row of outcomes for each pair."""
        return self

    @property
    def sign(self) -> float:
        """The factor that turns the rewards in `rows` into the user's rewards or costs."""
        return -1.0 if self.minimize else 1.0

    @property
    def is_terminal(self) -> Bools:
        """For each state, whether it has no actions."""
        terminal: Bools = np.diff(self.first_pair) == 0
        return terminal

    @property
    def grid(self) -> Grid | None:
        """The nodes that stand for the real parts of the states, if it was built with `grid=`."""
        return self.states.grid if isinstance(self.states, GridStates) else None

    @property
    def is_estimated(self) -> bool:
        """Whether the model was estimated from a log, so that error bounds hold only within it."""
        return "counts" in self.notes

    @property
    def origin(self) -> str:
        """A phrase that describes the log behind an estimated model, or "" for a known model."""
        if not self.is_estimated:
            return ""
        steps, gaps = int(self.notes["counts"].sum()), self.notes.get("gaps")
        left_out = f" ({gaps:,} more left out at gaps; step='row' counts them)" if gaps else ""
        return f"estimated from {steps:,} logged step{'s' * (steps > 1)}{left_out}"

    @property
    def file_notes(self) -> dict[str, str]:
        """The sheet that the model was read from, or its file's encoding if that is not UTF-8."""
        return {name: self.notes[name] for name in ("sheet", "encoding") if name in self.notes}

    @property
    def changes_with_time(self) -> bool:
        return self.stages is not None and len(self.stages.models) > 1

    def at(self, time: int) -> "MDP":
        """Return the model whose rows apply after `time` steps."""
        return self if self.stages is None else self.stages.models[self.stages.schedule[time]]

    def covers(self, time: int) -> Bools:
        """Mark the states that have a value at a time. They include all that are reachable then."""
        if self.stages is None or time == len(self.stages.schedule):
            return np.ones(len(self.states), bool)
        known: Bools = self.stages.known_from[self.stages.schedule[time]] <= time
        return known

    def pairs_of(self, index: int) -> range:
        """Return the pairs of the state at this position in `states`."""
        return range(self.first_pair[index], self.first_pair[index + 1])

    def legal_actions(self, state: Label) -> list[Label]:
        """Return the actions available in a state: none if it is terminal."""
        pairs = self.pairs_of(self.states.index(state))
        return [self.actions[self.pair_action[pair]] for pair in pairs]

    def objective_for(
        self, discount: float | None = None, horizon: int | None = None, average: bool = False
    ) -> Objective:
        """Return the objective that these keywords give, or else the model's own."""
        objective = Objective.given(discount, horizon, average) or self.objective
        if objective is None:
            raise BellmarkError(
                "The problem has no objective. Give a discount (discount=0.95, or 1 for the "
                "total), a horizon (horizon=100) or average=True. On the command line these are "
                "--discount, --horizon and --average."
            )
        return self.checked_objective(objective)

    def checked_objective(self, objective: Objective) -> Objective:
        """Return the objective, or raise an error if it looks beyond what the model covers."""
        if self.rates is not None:
            return objective.in_continuous_time()
        if self.stages is not None:
            built = len(self.stages.schedule)
            if objective.horizon is None or objective.horizon > built:
                raise BellmarkError(
                    f"The model was built for {built:,} steps and is not defined beyond them, "
                    "since its functions take `time` or still found new states by then. Give a "
                    f"horizon of at most {built:,}, or pass the new objective to from_function."
                )
        return replace(objective, is_continuous=False) if objective.is_continuous else objective

    def __repr__(self) -> str:
        file = "".join(f", {name} {used}" for name, used in self.file_notes.items())
        where = f" on a grid of {self.grid.size:,} nodes" if self.grid else ""
        where += " in continuous time" * (self.rates is not None)
        return (
            f"<MDP{where}{self.origin and ' '}{self.origin}: {len(self.states):,} states, "
            f"{len(self.pair_action):,} state-action pairs, "
            f"{self.transition_count:,} transitions{file}>"
        )


def stage_models(mdp: MDP) -> tuple[MDP, ...]:
    """Return each model that applies at some time."""
    return (mdp,) if mdp.stages is None else mdp.stages.models


def always_terminal(mdp: MDP) -> Bools:
    """Mark the states that are terminal at every time."""
    return mdp.is_terminal if mdp.stages is None else mdp.stages.terminal


def pair_table(mdp: MDP, dtype: type = np.int64) -> NDArray[Any]:
    """Return [states, actions]: each pair's number, or -1 where the action is not legal."""
    table: NDArray[Any] = np.full((len(mdp.states), len(mdp.actions)), -1, dtype)
    table[owners(mdp.first_pair), mdp.pair_action] = np.arange(len(mdp.pair_action))
    return table


def stated_for(problem: object, objective: Objective | None) -> Objective | None:
    """Return the objective, marked as per unit of time if the problem is in continuous time."""
    is_continuous = isinstance(problem, MDP) and problem.rates is not None
    return objective.in_continuous_time() if objective and is_continuous else objective
