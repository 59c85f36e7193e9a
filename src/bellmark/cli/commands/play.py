"""`bellmark play`: a game against the computer, in the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bellmark.cli.options import games as shared
from bellmark.cli.options.folders import CustomAlgorithm
from bellmark.cli.output.printing import print_line
from bellmark.cli.stdio import input_lines
from bellmark.core.errors import BellmarkError

if TYPE_CHECKING:
    from bellmark.core.game.base import Game
    from bellmark.core.results.plan import Player

_HELP = "Type a move, or one of: moves, hint, undo, quit."


def command(
    name: shared.GameName,
    second: Annotated[
        bool, Option("--second", help="Let the computer move first, or play alone.")
    ] = False,
    position: shared.Position = None,
    searcher: shared.SearcherText = None,
    seconds: shared.Seconds = None,
    depth: shared.Depth = None,
    nodes: shared.Nodes = None,
    simulations: shared.Simulations = None,
    seed: shared.Seed = None,
    parameters: shared.Parameters = None,
    algorithm: CustomAlgorithm = None,
) -> None:
    """Play a game against the computer, or a game of one player with its hints."""
    import numpy as np

    from bellmark.core.game.base import needs_mcts
    from bellmark.core.game.chance import chance_steps
    from bellmark.core.seeds import checked_seed
    from bellmark.search.match import has_one_player

    game = shared.load_game(name, parameters)
    state = game.start() if position is None else game.read(position)
    limits = dict(seconds=seconds, depth=depth, nodes=nodes, simulations=simulations)
    default = "mcts" if name == "go" or needs_mcts(game) else "alpha-beta"
    config, seed = shared.searcher_config(searcher, default, **limits), checked_seed(seed)
    computer, history, lines = config.player(game, seed), list[Any](), input_lines()
    human, dice = None, np.random.default_rng(seed)
    while True:
        for move, after in chance_steps(game, state, dice):
            print_line(f"Chance gives {move}.")
            state = after
        if not game.legal_moves(state):
            break
        if human is None:
            human = game.player(state) ^ second
            if not has_one_player(game):
                print_line(f"You are {game.side_names[human]}. {_HELP}")
            elif not second:
                print_line(_HELP)
        if game.player(state) != human:
            result = computer.think(state)
            print_line(f"I play {result.action}.")
            state = game.play(state, result.action)
            continue
        _draw(game, state)
        if (state := _human_turn(game, state, computer, history, lines)) is None:
            return
    _draw(game, state)
    print_line(f"{game.describe_result(state)}.")


def _human_turn(
    game: "Game", state: Any, computer: "Player", history: list[Any], lines: Iterator[str]
) -> Any:
    """Read the user's move, and return the next state, or None if they quit."""
    while True:
        print("Your move: ", end="", flush=True)
        line = next(lines, "")
        word = line.strip().casefold()
        try:
            move = game.read_move(state, line)
        except BellmarkError as error:
            if not line or word in ("quit", "exit", "resign"):
                print_line()
                return None
            if word == "undo" and history:
                return history.pop()
            if word == "hint":
                print_line(f"I would play {computer.think(state).action}.")
            elif word == "moves":
                print_line(" ".join(map(str, game.legal_moves(state))))
            else:
                others = {"undo": "There is no move to take back.", "help": _HELP, "": _HELP}
                print_line(others.get(word, str(error)))
        else:
            history.append(state)
            return game.play(state, move)


def _draw(game: "Game", state: Any) -> None:
    for row in ["", *game.show(state).splitlines(), ""]:
        print_line(row)
