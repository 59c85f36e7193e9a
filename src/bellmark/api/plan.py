"""Choosing one move by search."""

import logging
import warnings
from dataclasses import replace
from functools import lru_cache
from typing import Any

from bellmark.api.inputs.games import resolve_game, resolve_searcher
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.errors import BellmarkError, ConvergenceWarning
from bellmark.core.game.base import Game, needs_mcts
from bellmark.core.game.chance import is_chance
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.settings import checked_count
from bellmark.core.mdp import MDP
from bellmark.core.objective import Discounted, Objective
from bellmark.core.problem import Environments
from bellmark.core.results.plan import Plan
from bellmark.core.results.run import DEFAULT_DISCOUNT
from bellmark.core.seeds import checked_seed
from bellmark.core.simulator import Simulator
from bellmark.models.uniformisation import uniformised
from bellmark.search.adapters.checks import locate_error
from bellmark.search.alpha_beta.config import AlphaBeta
from bellmark.search.mcts.config import MCTS

# The largest models that are solved to give a plan its exact values.
_MAX_TRANSITIONS = 1_000_000
_MAX_TRANSITIONS_OVER_HORIZON = 100_000_000


@explains_keywords
def plan(
    game: Any,
    state: Any = None,
    searcher: Any = None,
    *,
    seed: int | None = None,
    discount: float | None = None,
    horizon: int | None = None,
    time: int = 0,
) -> Plan:
    """Search from one state, with alpha-beta or MCTS, and return the best move found.

    Args:
        game: A `Game`, an `MDP`, a `Simulator`, a Gymnasium environment that has a transition
            table, or the name of one of these.
        state: The state to search from: by default, the start. A built-in game also takes a
            position as text. Chance moves at the start are drawn from the seed.
        searcher: A config such as `MCTS(simulations=5000)`, its name, or an `AlphaZero` run or its
            folder. The default is one second of alpha-beta, but `MCTS()` for a model and for
            a game with dice or points.
        seed: The random seed. It fixes the result unless the search has a time limit.
        discount, horizon: The objective of an MDP or a simulator, which replaces its own.
        time: The current time step, if there is a horizon.
    """
    problem, seed = resolve_problem(game), checked_seed(seed)
    objective, time = Objective.given(discount, horizon), checked_count("time", time, at_least=0)
    if problem.view(Game) is not None:
        if objective or time:
            raise BellmarkError("A game takes no discount, horizon or time. Leave them out.")
        return _plan_in_game(resolve_game(problem), state, searcher, seed)
    if (simulator := problem.view(Simulator)) is not None:
        config, objective = _mcts(searcher), objective or problem.objective or _default_objective()
        return _search(simulator, state, config, objective, time, seed)
    if problem.view(MDP) is None and problem.view(Environments) is None:
        raise problem.unsuitable("a game, an MDP or a simulator")
    mdp, config = problem.to_mdp(), _mcts(searcher)
    objective = mdp.objective_for(discount, horizon)
    if mdp.rates is None:
        result = _search(mdp, state, config, objective, time, seed)
    else:
        ticking = uniformised(mdp, objective)
        result = _search(ticking, state, config, ticking.objective_for(), time, seed)
    return _with_exact_values(result, mdp, state, objective, time)


def _plan_in_game(game: Game, state: Any, searcher: Any, seed: int) -> Plan:
    if state is None and is_chance(game, state := game.start()):
        state = game.after_chance(state, seed)
        message = "The game starts with chance moves, so the plan is for this draw of them:\n%s"
        logging.getLogger("bellmark").warning(message, game.show(state))
    try:
        legal = game.legal_moves(state)
    except BellmarkError:
        raise
    except Exception as error:  # It may not be a state of the user's game at all.
        if isinstance(state, str) and not isinstance(game.start(), str):
            raise BellmarkError(f"{state!r} is text, not a state. Pass game.read(text).") from error
        raise locate_error(error, game) from error
    if not legal:
        raise BellmarkError(
            f"The game is over, so there is no move to plan. {game.describe_result(state)}."
        )
    default = MCTS if needs_mcts(game) else AlphaBeta
    return resolve_searcher(searcher or default).player(game, seed).think(state)


def _mcts(searcher: Any) -> MCTS:
    config = resolve_searcher(searcher or MCTS)
    if not isinstance(config, MCTS):
        raise BellmarkError(f"Only MCTS can plan in an MDP or a simulator, not {config.name}.")
    return config


def _default_objective() -> Objective:
    logging.getLogger("bellmark").warning(
        "The problem has no objective, so planning uses a discount of %s.", DEFAULT_DISCOUNT
    )
    return Discounted(DEFAULT_DISCOUNT)


def _search(
    model: MDP | Simulator, state: Any, config: MCTS, objective: Objective, time: int, seed: int
) -> Plan:
    from bellmark.search.mcts.models import plan_in_model

    result = plan_in_model(model, state, config, objective, time, seed)
    # Random rollouts find a good action long before their values converge, and cannot tell how
    # large the error still is. So those values are not reported.
    return result if config.evaluator is not None else replace(result, value=None, q={})


def _with_exact_values(result: Plan, mdp: MDP, state: Any, objective: Objective, time: int) -> Plan:
    """Add the values from solving the model, if it is small enough."""
    from bellmark.search.mcts.models import checked_state

    if mdp.is_estimated:
        result = replace(result, origin=mdp.origin, proved=False)
    if not _is_small(mdp, objective) or (solution := _cached_solution(mdp, objective)) is None:
        return result
    state = checked_state(mdp, state, time)
    if mdp.is_estimated:
        low, high = _cached_intervals(solution, time)[mdp.states.index(state)].tolist()
        result = replace(result, interval=(low, high))
    where = (state,) if objective.horizon is None else (state, time)
    return replace(result, value=solution.value(*where), q=solution.q(*where))


def _is_small(mdp: MDP, objective: Objective) -> bool:
    models = mdp.stages.models if mdp.stages else [mdp]
    size = max(max(it.transition_count, len(it.pair_action)) for it in models)
    work = size * (objective.horizon or 1)
    return size <= _MAX_TRANSITIONS and work <= _MAX_TRANSITIONS_OVER_HORIZON


@lru_cache(maxsize=1)  # A caller may plan at every step of an episode.
def _cached_solution(mdp: MDP, objective: Objective) -> Any:
    from bellmark.api.solve import solve

    try:
        with warnings.catch_warnings(action="error", category=ConvergenceWarning):
            return solve(mdp, **objective.keywords())
    except (BellmarkError, ConvergenceWarning):
        return None


@lru_cache(maxsize=64)
def _cached_intervals(solution: Any, time: int) -> Any:
    current = solution if solution.objective.horizon is None else solution.at(time)
    return current.resampling.intervals
