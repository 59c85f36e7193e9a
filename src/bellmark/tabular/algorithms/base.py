"""The base classes of the tabular algorithms' configs, and the update rule protocol."""

from typing import Any, ClassVar, Protocol

from bellmark.core.arrays import Floats
from bellmark.core.learning.registry import Algorithm
from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.tabular.components.policy_gradient import Critic
from bellmark.tabular.table import AUTOMATIC, Allocator, CompiledSchedule, Step, Table


class TabularRule(Protocol):
    """An update rule: a `NamedTuple` of settings and arrays, in Numba's subset of Python."""

    def update(self, table: Table, step: Step) -> float:
        """Learn from one transition, and return its one-step TD error."""


class TabularAlgorithm(Algorithm):
    """The config of a tabular algorithm."""

    family = "tabular"

    step_size: float | Schedule | None = setting(
        None,
        "The learning rate (alpha). By default it decays with the visits.",
        above=0,
        at_most=1,
    )
    initial_value: float = setting(
        0.0, "The initial value of every estimate, as a reward or a cost."
    )

    needs_next_action: ClassVar[bool] = False  # The rule reads `step.next_pair`, or spans steps.
    stores_steps: ClassVar[bool] = False  # The rule uses `table.entries`.
    can_centre_rewards: ClassVar[bool] = True  # The rule allows `table.reward_offset` to change.
    # How the automatic step size and epsilon decay: see `Table`.
    step_decay_visits: ClassVar[float] = 10.0
    exploration_visits: ClassVar[float] = 100.0
    exploration_visits_with_starts: ClassVar[float] = 10.0  # Exploring starts do most of the work.

    def update_rule(self, allocator: Allocator) -> TabularRule:
        """Return the update rule in its initial state."""
        raise NotImplementedError

    def exploration(self) -> tuple[float | Schedule, float | Schedule, float | Schedule]:
        """Return the exploration rate, the temperature and the count bonus."""
        return 0.0, 0.0, 0.0

    def is_automatic(self) -> bool:
        """Tell whether the step size, the initial value and exploration are all at the defaults."""
        chosen = self.step_size, self.initial_value, self.exploration()[0]
        return chosen == (None, 0, AUTOMATIC)

    def start_from(self, table: Table, rule: Any) -> None:
        """Bring the rule's own arrays in line with a table that was copied from `initial`."""

    def preferences(self, table: Table, rule: Any) -> Floats:
        """Return the array that the learnt policy is greedy with respect to."""
        return table.values

    def state_values(self, rule: Any) -> Floats | None:
        """Return the array of state values, if the preferences are not action values."""
        return None


class Control(TabularAlgorithm):
    """A control algorithm: it learns a policy."""

    exploration_rate: float | Schedule | None = setting(
        None,
        "Epsilon: the probability of a random action. By default it decays with the visits.",
        at_least=0,
        at_most=1,
    )
    temperature: float | Schedule | None = setting(
        None, "The temperature of softmax (Boltzmann) exploration.", at_least=0
    )
    count_bonus: float | Schedule | None = setting(
        None, "An exploration bonus: this over the square root of an action's visits.", at_least=0
    )

    def exploration(self) -> tuple[float | Schedule, float | Schedule, float | Schedule]:
        chosen = self.exploration_rate, self.temperature, self.count_bonus
        if chosen == (None, None, None):
            return AUTOMATIC, 0.0, 0.0
        return self.exploration_rate or 0.0, self.temperature or 0.0, self.count_bonus or 0.0


class OnPolicyControl(Control):
    """An on-policy algorithm. It values its own exploration, so its epsilon decays sooner."""

    needs_next_action = True
    exploration_visits = 3.0
    exploration_visits_with_starts = 0.01


class Planning(Control):
    """An algorithm that also learns a model, and plans with it."""

    planning_steps: int = setting(
        10, "Planning updates from the model after each real step.", at_least=0, at_most=1_000_000
    )

    stores_steps = True
    step_decay_visits = 1.0


class TabularPolicyGradient(TabularAlgorithm):
    """The table holds action preferences. `step_size` and `initial_value` are the critic's."""

    policy_step_size: float | Schedule | None = setting(
        None,
        "The actor's learning rate. By default it adapts to the size of the errors.",
        above=0,
    )
    exploration_rate: float | Schedule | None = setting(
        None,
        "Epsilon: the probability of a random action. By default it decays with the visits.",
        at_least=0,
        at_most=1,
    )

    exploration_visits = 1.0
    exploration_visits_with_starts = 0.01

    def critic(self, allocator: Allocator) -> Critic:
        policy_step_size = CompiledSchedule.of(self.policy_step_size or AUTOMATIC)
        return Critic(
            policy_step_size, allocator.initial_values(), allocator.zeros(), allocator.zeros()
        )

    def exploration(self) -> tuple[float | Schedule, float, float]:
        return AUTOMATIC if self.exploration_rate is None else self.exploration_rate, 1.0, 0.0

    def start_from(self, table: Table, rule: Any) -> None:
        rule.critic.updates[:] = table.state_visits

    def state_values(self, rule: Any) -> Floats:
        return rule.critic.values  # type: ignore[no-any-return]


class Prediction(TabularAlgorithm):
    """A prediction algorithm: it learns the state values of a given policy."""

    needs_next_action = True
