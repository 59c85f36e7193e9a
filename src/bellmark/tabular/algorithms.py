"""Every tabular learner. One that is listed here has a command name and joins the test suites."""

from bellmark.tabular.config import Tabular
from bellmark.tabular.rules.actor_critic import ActorCritic
from bellmark.tabular.rules.double_q_learning import DoubleQLearning
from bellmark.tabular.rules.dyna_q import DynaQ
from bellmark.tabular.rules.dyna_q_plus import DynaQPlus
from bellmark.tabular.rules.expected_sarsa import ExpectedSarsa
from bellmark.tabular.rules.monte_carlo import MonteCarlo, MonteCarloPrediction
from bellmark.tabular.rules.n_step_sarsa import NStepSarsa
from bellmark.tabular.rules.prioritised_sweeping import PrioritisedSweeping
from bellmark.tabular.rules.q_lambda import QLambda
from bellmark.tabular.rules.q_learning import QLearning
from bellmark.tabular.rules.reinforce import Reinforce
from bellmark.tabular.rules.sarsa import Sarsa
from bellmark.tabular.rules.sarsa_lambda import SarsaLambda
from bellmark.tabular.rules.temporal_difference import TD, TDLambda

TABULAR: tuple[type[Tabular], ...] = (
    QLearning,
    Sarsa,
    ExpectedSarsa,
    DoubleQLearning,
    NStepSarsa,
    MonteCarlo,
    SarsaLambda,
    QLambda,
    DynaQ,
    DynaQPlus,
    PrioritisedSweeping,
    Reinforce,
    ActorCritic,
    MonteCarloPrediction,
    TD,
    TDLambda,
)
