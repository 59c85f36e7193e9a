"""`bellmark plan`: search for the best move from one state."""

from bellmark.cli.options import games as shared
from bellmark.cli.options.folders import CustomAlgorithm
from bellmark.cli.options.groups import expands_groups
from bellmark.cli.options.problem import Json, ProblemOptions
from bellmark.cli.output.plan import print_plan
from bellmark.cli.output.printing import print_json
from bellmark.core.errors import BellmarkError


@expands_groups
def command(
    problem: ProblemOptions,
    position: shared.Position = None,
    searcher: shared.SearcherText = None,
    seconds: shared.Seconds = None,
    depth: shared.Depth = None,
    nodes: shared.Nodes = None,
    simulations: shared.Simulations = None,
    seed: shared.Seed = None,
    as_json: Json = False,
    algorithm: CustomAlgorithm = None,
) -> None:
    """Search for the best move in a game, or the best action in one state of a model."""
    from bellmark.api.inputs.games import resolve_game
    from bellmark.api.plan import plan
    from bellmark.core.game.base import Game, needs_mcts
    from bellmark.core.simulator import Simulator

    resolved, state = problem.resolve(), position
    is_game = resolved.view(Game) is not None
    if problem.average:
        raise BellmarkError("A search cannot use --average. Give --discount or --horizon.")
    if position is not None and resolved.view(Simulator) is not None:
        raise BellmarkError(
            "A simulator's state cannot be typed. Leave out --position, or use Python."
        )
    if position is not None and is_game:
        state = resolve_game(resolved).read(position)
    default = "alpha-beta" if is_game and not needs_mcts(resolve_game(resolved)) else "mcts"
    limits = dict(seconds=seconds, depth=depth, nodes=nodes, simulations=simulations)
    config = shared.searcher_config(searcher, default, **limits)
    result = plan(
        resolved, state, config, seed=seed, discount=problem.discount, horizon=problem.horizon
    )
    if as_json:
        print_json({"searcher": str(config), **result.parts()})
    else:
        print_plan(result, is_game)
