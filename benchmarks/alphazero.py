"""How well AlphaZero plays after training with its defaults.

    python -m benchmarks.alphazero tic-tac-toe|connect-four|go|chess [--steps N] [--out DIR]

The time is the processor time of all threads since the process began,
compiling included and these measurements left out. If DIR already holds a run, that is measured and
nothing is trained.

- `tic-tac-toe`: every line of play that beats the network, with no search, from either side.
- `connect-four`: 200 simulations against rollouts with 2,000, and the share of Pascal Pons's set
  L2_R1 in which the move keeps the true result. The set is read from ../shared/data/connect4.
- `go`: on 5 × 5, against rollouts, with 200 simulations each.
- `chess`: against random moves, with 64 simulations.
"""

import sys
import time
from argparse import ArgumentParser
from functools import cache
from pathlib import Path

import bellmark as bm
from benchmarks.timing import print_table

L2_R1 = Path(__file__).parents[2] / "shared/data/connect4/Test_L2_R1"
GAMES = 100


def tic_tac_toe(game, policy):
    @cache
    def defeats(state, side):
        if not game.moves(state):
            return int(game.winner(state) == 1 - side)
        moves = [policy(state)] if game.player(state) == side else game.moves(state)
        return sum(defeats(game.play(state, move), side) for move in moves)

    return {"lines that beat it": defeats(game.start(), 0) + defeats(game.start(), 1)}


def connect_four(game, policy):
    guided = bm.MCTS(simulations=200, evaluator=policy)
    player = guided.player(game, 0)
    return {
        "200 against 2,000": score(game, guided, bm.MCTS(simulations=2000), GAMES),
        "L2_R1 kept": kept(game, lambda state: player.think(state).action),
        "kept with no search": kept(game, policy),
    }


def go(game, policy):
    rival = bm.MCTS(simulations=200)
    return {
        "200 against 200": score(game, bm.MCTS(simulations=200, evaluator=policy), rival, GAMES),
        "no search against 200": score(game, policy, rival, GAMES),
    }


def chess(game, policy):
    guided = bm.MCTS(simulations=64, evaluator=policy)
    return {"against random moves": score(game, guided, "random", 10)}


def score(game, player, rival, games):
    played = bm.match(game, player, rival, games=games, seed=0)
    low, high = played.interval
    return f"{played.score:.1%} ({low:.0%} to {high:.0%})"


def kept(game, choose):
    count = 0
    positions = [line.split() for line in L2_R1.read_text().splitlines()]
    for columns, published in positions:
        state = game.read(columns)
        result = -result_of(game, game.play(state, choose(state)))
        count += result == (int(published) > 0) - (int(published) < 0)
    return f"{count / len(positions):.1%}"


@cache
def result_of(game, state):
    if not game.moves(state):
        return 0 if game.winner(state) is None else -1
    found = solver(game).think(state)
    assert found.proved
    return found.value


@cache
def solver(game):
    return bm.AlphaBeta(seconds=10**6).player(game, 0)


TRIALS = {
    "tic-tac-toe": ({}, tic_tac_toe, 30_000),
    "connect-four": ({}, connect_four, 160_000),
    "go": ({"size": 5}, go, 30_000),
    "chess": ({}, chess, 3_000),
}


def main(name, steps, seed, out):
    parameters, measure, usual_steps = TRIALS[name]
    game, rows, measuring = bm.problem(name, **parameters), [], 0.0

    def note(checkpoint):
        nonlocal measuring
        began = time.process_time()
        row = {"positions": f"{checkpoint.step:,}", "core-seconds": round(began - measuring)}
        rows.append(row | measure(game, checkpoint.policy))
        print(rows[-1], file=sys.stderr)
        measuring += time.process_time() - began

    if out is not None and out.exists():
        run = bm.load(out)
        rows.append({"positions": f"{run.steps:,}"} | measure(game, run.policy))
    else:
        steps = steps or usual_steps
        bm.learn(game, "alphazero", steps=steps, seed=seed, out=out, checkpoints=1, callback=note)
    print_table(list(rows[0]), (row.values() for row in rows))


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("name", choices=TRIALS)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path)
    main(**vars(parser.parse_args()))
