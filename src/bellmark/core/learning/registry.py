"""Every learning algorithm by name: the built-in ones, and those that users define."""

import logging
import re
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any, ClassVar

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import Settings, configured, name_in

# A class is imported on first use. One that is listed here also joins its family's tests.
BUILT_IN = {
    "q-learning": "bellmark.tabular.algorithms.q_learning:QLearning",
    "sarsa": "bellmark.tabular.algorithms.sarsa:Sarsa",
    "expected-sarsa": "bellmark.tabular.algorithms.expected_sarsa:ExpectedSarsa",
    "double-q-learning": "bellmark.tabular.algorithms.double_q_learning:DoubleQLearning",
    "n-step-sarsa": "bellmark.tabular.algorithms.n_step_sarsa:NStepSarsa",
    "monte-carlo": "bellmark.tabular.algorithms.monte_carlo:MonteCarlo",
    "sarsa-lambda": "bellmark.tabular.algorithms.sarsa_lambda:SarsaLambda",
    "q-lambda": "bellmark.tabular.algorithms.q_lambda:QLambda",
    "dyna-q": "bellmark.tabular.algorithms.dyna_q:DynaQ",
    "dyna-q-plus": "bellmark.tabular.algorithms.dyna_q_plus:DynaQPlus",
    "prioritised-sweeping": "bellmark.tabular.algorithms.prioritised_sweeping:PrioritisedSweeping",
    "reinforce": "bellmark.tabular.algorithms.reinforce:Reinforce",
    "actor-critic": "bellmark.tabular.algorithms.actor_critic:ActorCritic",
    "monte-carlo-prediction": "bellmark.tabular.algorithms.monte_carlo:MonteCarloPrediction",
    "td": "bellmark.tabular.algorithms.temporal_difference:TD",
    "td-lambda": "bellmark.tabular.algorithms.temporal_difference:TDLambda",
    "epsilon-greedy": "bellmark.bandits.algorithms.epsilon_greedy:EpsilonGreedyBandit",
    "optimistic": "bellmark.bandits.algorithms.optimistic:OptimisticBandit",
    "softmax": "bellmark.bandits.algorithms.softmax:SoftmaxBandit",
    "ucb1": "bellmark.bandits.algorithms.ucb:UCB1",
    "discounted-ucb": "bellmark.bandits.algorithms.ucb:DiscountedUCB",
    "thompson": "bellmark.bandits.algorithms.thompson:Thompson",
    "gaussian-thompson": "bellmark.bandits.algorithms.thompson:GaussianThompson",
    "reinforcement-comparison": "bellmark.bandits.algorithms.gradient:ReinforcementComparison",
    "gradient-bandit": "bellmark.bandits.algorithms.gradient:GradientBandit",
    "linucb": "bellmark.bandits.algorithms.linear:LinUCB",
    "linear-thompson": "bellmark.bandits.algorithms.linear:LinearThompson",
    "logistic": "bellmark.bandits.algorithms.logistic:LogisticBandit",
    "dqn": "bellmark.deep.algorithms.dqn:DQN",
    "a2c": "bellmark.deep.algorithms.a2c:A2C",
    "ppo": "bellmark.deep.algorithms.ppo:PPO",
    "trpo": "bellmark.deep.algorithms.trpo:TRPO",
    "ddpg": "bellmark.deep.algorithms.ddpg:DDPG",
    "td3": "bellmark.deep.algorithms.td3:TD3",
    "d4pg": "bellmark.deep.algorithms.d4pg:D4PG",
    "sac": "bellmark.deep.algorithms.sac:SAC",
    "bc": "bellmark.deep.algorithms.bc:BC",
    "iql": "bellmark.deep.algorithms.iql:IQL",
    "alphazero": "bellmark.deep.alpha_zero.config:AlphaZero",
}

_CUSTOM: dict[str, type["Algorithm"]] = {}


class Algorithm(Settings):
    """The config of a learning algorithm. `class Mine(PPO, name="mine")` registers a new one."""

    family: ClassVar[str]  # "tabular", "bandit", "deep" or "self-play". It selects the trainer.
    is_registered: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None) -> None:
        # A subclass never inherits a name, or it would be saved and resumed as its parent.
        super().__init_subclass__(cls.__name__ if name is None else name)
        cls.is_registered = name is not None
        if name is not None:
            _register(cls, name)


def find_algorithm(name: str) -> type[Algorithm] | None:
    name = name_in(name)
    return resolve_name(BUILT_IN[name]) if name in BUILT_IN else _CUSTOM.get(name)


def built_in_algorithms(*families: str) -> list[Any]:
    """Import and return the built-in config classes of these families, or by default of all."""
    return [it for it in map(resolve_name, BUILT_IN.values()) if _is_of(it, families)]


def all_algorithms(*families: str) -> Iterator[type[Algorithm]]:
    """Yield the same, followed by those that the user has defined."""
    yield from built_in_algorithms(*families)
    yield from (it for it in _CUSTOM.values() if _is_of(it, families))


def algorithm_config(algorithm: object, *families: str) -> Any:
    """Return the config for a config, its class, or text such as "sarsa:step_size=0.1"."""
    if isinstance(algorithm, str):
        found = find_algorithm(algorithm)
    else:
        found = algorithm if isinstance(algorithm, type) else type(algorithm)
    if found is not None and issubclass(found, Algorithm) and _is_of(found, families):
        return configured(algorithm, [found])
    return configured(algorithm, all_algorithms(*families))  # It raises, and lists the choices.


def _is_of(config: type[Algorithm], families: tuple[str, ...]) -> bool:
    return not families or config.family in families


def _register(config: type[Algorithm], name: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w+-]*", name)):
        raise BellmarkError(
            f"{config.__name__} is named {name!r}. Use letters, digits and hyphens, as in 'my-ppo'."
        )
    name = name_in(name)
    if name in BUILT_IN:
        if BUILT_IN[name] != f"{config.__module__}:{config.__name__}":
            raise BellmarkError(
                f"{config.__name__} is named {name!r}, which is the name of a built-in algorithm. "
                "Choose another name."
            )
        return
    # The latest definition wins, so that a notebook cell can be run again.
    if (earlier := _CUSTOM.get(name, config)).__name__ != config.__name__:
        logging.getLogger("bellmark").warning(
            "%s replaces %s as the algorithm %r, also for saved runs.",
            config.__name__,
            earlier.__name__,
            name,
        )
    _CUSTOM[name] = config
