"""Planning one action in an MDP or a simulator."""

import math
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.rules import MAX_PLIES, CompiledGame
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.results.plan import Plan
from bellmark.core.seeds import new_stream
from bellmark.core.simulator import Simulator
from bellmark.search.mcts.config import MCTS
from bellmark.search.mcts.player import SearchSettings, TreeSearch
from bellmark.search.mcts.simulation import TreeConfig

_NEGLIGIBLE = 1e-3  # A simulation ends once the discount has fallen to this.


def plan_in_model(
    problem: MDP | Simulator, state: Any, config: MCTS, objective: Objective, time: int, seed: int
) -> Plan:
    if objective.average:
        raise BellmarkError("A search cannot use an average. Give a discount or a horizon.")
    steps_left = math.inf if objective.horizon is None else objective.horizon - time
    if steps_left <= 0 or (time and objective.horizon is None):
        raise BellmarkError(f"The time is {time}. It must lie before the end of a horizon.")
    lookahead = min(steps_left, MAX_PLIES)
    if objective.discount < 1:
        effective_horizon = math.log(_NEGLIGIBLE) / math.log(max(objective.discount, _NEGLIGIBLE))
        lookahead = min(lookahead, math.ceil(effective_horizon))
    compiled: CompiledGame
    if isinstance(problem, MDP):
        from bellmark.search.adapters.models import ModelGame

        state = checked_state(problem, state, time)
        compiled, sign = ModelGame(problem, objective, time, new_stream(seed, 1)), problem.sign
    else:
        from bellmark.search.adapters.simulators import SimulatorGame

        state = problem.reset(np, np.random.default_rng([seed, 1])) if state is None else state
        compiled, sign = SimulatorGame(problem, steps_left, seed), 1.0
        lookahead = min(lookahead, problem.max_steps or lookahead)
    tree_config = TreeConfig(
        config.exploration,
        False,
        True,
        objective.discount,
        int(lookahead),
        int(lookahead),
        is_scored=True,
    )
    search = TreeSearch(SearchSettings.of(config), compiled, tree_config, sign)
    return search.run(search.new_tree(state, new_stream(seed)), None, None)[0]


def checked_state(mdp: MDP, state: Any, time: int) -> Any:
    if state is None and None not in mdp.states:
        if mdp.start is None or np.count_nonzero(mdp.start) != 1:
            raise BellmarkError("The problem has no single start. Say which state to plan from.")
        state = mdp.states[int(mdp.start.argmax())]
    if not mdp.covers(time)[mdp.states.index(state)]:
        raise BellmarkError(f"The model does not describe the state {state!r} at time {time}.")
    if not mdp.at(time).legal_actions(state):
        raise BellmarkError(f"The state {state!r} is terminal, so there is no action to plan.")
    return state
