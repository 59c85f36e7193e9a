"""Monte Carlo tree search by rollouts, beside OpenSpiel's C++ search. Needs open_spiel."""

import argparse
import runpy
import subprocess
import sys
import time
from functools import partial
from importlib.metadata import version
from itertools import product

import pyspiel

import bellmark as bm
from benchmarks.timing import best_seconds, print_table

EXPLORATION = 1.4
# Our game, OpenSpiel's, and the simulations of one search.
RACES = [
    (bm.problem("connect-four"), "connect_four", 100_000),
    (bm.problem("go", size=9), "go(board_size=9,komi=7.5)", 10_000),
    (bm.problem("go", size=19), "go(board_size=19,komi=7.5)", 1_000),
]
PIG_RACES = [
    (bm.problem("pig"), "pig(winscore=100)", 1_000),
    (bm.problem("pig"), "pig(winscore=100)", 100_000),
    (bm.problem("pig", target=20), "pig(winscore=20)", 100_000),
]
cpu_seconds = partial(best_seconds, clock=time.process_time)


def our_rate(game: bm.Game, simulations: int) -> float:
    config = bm.MCTS(simulations=simulations, exploration=EXPLORATION)
    search = partial(bm.plan, game, None, config, seed=0)
    return search().statistics["simulations"] / cpu_seconds(search)


def peer_rate(name: str, simulations: int) -> float:
    """Return OpenSpiel's best rate, with or without its proofs and by either selection rule."""
    game, rates = pyspiel.load_game(name), []
    for solve, rule in product((False, True), pyspiel.ChildSelectionPolicy.__members__.values()):
        rollouts = pyspiel.RandomRolloutEvaluator(1, 0)
        bot = pyspiel.MCTSBot(game, rollouts, EXPLORATION, simulations, 4096, solve, 0, False, rule)
        seconds = cpu_seconds(partial(bot.mcts_search, game.new_initial_state()))
        rates.append(simulations / seconds)
    return max(rates)


def race(game: bm.Game, name: str, simulations: int) -> list[object]:
    theirs, ours = peer_rate(name, simulations), our_rate(game, simulations)
    return [name, f"{simulations:,}", f"{theirs:,.0f}", f"{ours:,.0f}", ours / theirs]


def start_up(*arguments: str) -> list[object]:
    command = [sys.executable, "-m", "bellmark", "plan", *arguments]
    run = partial(subprocess.run, command, capture_output=True, text=True, check=True)
    run()
    return [" ".join(command[2:]), best_seconds(run), "Compiling" in run().stderr]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pig", action="store_true", help="Time only Pig.")
    only_pig = parser.parse_args().pig
    print(f"OpenSpiel {version('open_spiel')}\n")
    header = ["Game", "Simulations", "OpenSpiel, a second", "bellmark", "Ratio"]
    print_table(header, (race(*row) for row in (PIG_RACES if only_pig else RACES + PIG_RACES)))
    if only_pig:
        return
    games = runpy.run_path("tests/search/user_games.py")  # pgx installs a package named `tests`.
    forms = {
        "Python": games["Noughts"](),
        "Compiled": games["CompiledNoughts"](),
        "Built in": bm.problem("tic-tac-toe"),
    }
    print_table(
        ["Tic-tac-toe", "Simulations a second"],
        ([name, f"{our_rate(game, 5_000):,.0f}"] for name, game in forms.items()),
    )
    print_table(
        ["Command", "Seconds", "Compiles"],
        (start_up(game, "--simulations", "100") for game in ("connect-four", "go")),
    )


if __name__ == "__main__":
    main()
