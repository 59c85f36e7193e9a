"""Proofs in random games with loops, extra turns and draws, against backward induction."""

import random

import pytest

import bellmark as bm
from tests.search.user_games import Graph

WIN = 1000


class Misleading(Graph):
    def estimate(self, state):
        return random.Random(state).uniform(-1, 1)


def random_game(choices):
    names = [f"state {number}" for number in range(choices.randint(2, 14))]
    targets = [*names * choices.randint(1, 3), "first wins", "second wins", "drawn"]
    return Misleading(
        **{
            name: (
                choices.randrange(2),
                dict(enumerate(choices.sample(targets, choices.randint(1, 3)))),
            )
            for name in names
        }
    )


def move_scores(game):
    """Score each move for its player: WIN less the moves to a win, and 0 for endless play."""
    for_first = dict.fromkeys([*game.states, "drawn"], 0) | {"first wins": WIN, "second wins": -WIN}
    for _ in range(len(game.states) + 1):
        sooner = {state: it - (it > 0) + (it < 0) for state, it in for_first.items()}
        scores = {
            state: {move: (1 - 2 * player) * sooner[target] for move, target in moves.items()}
            for state, (player, moves) in game.states.items()
        }
        for state, own in scores.items():
            for_first[state] = (1 - 2 * game.player(state)) * max(own.values())
    return scores


@pytest.mark.parametrize("nodes", [5, 40, 100_000])
def test_what_is_proved_is_true_and_with_enough_nodes_all_is_proved(nodes):
    choices, proved = random.Random(nodes), []
    for _ in range(40):
        game = random_game(choices)
        # Under a time limit, a player keeps its table from one game to the next.
        player = bm.AlphaBeta(nodes=nodes, seconds=10**6, megabytes=1).player(game, 0)
        for state, scores in move_scores(game).items():
            plan, best = player.think(state), max(scores.values())
            proved.append(plan.proved)
            if plan.proved:
                assert plan.value == round(best / WIN) == round(scores[plan.action] / WIN)
            if plan.ends_in is not None:
                assert plan.ends_in == WIN - abs(best) == WIN - abs(scores[plan.action])
    assert all(proved) if nodes == 100_000 else 0 < sum(proved) < len(proved)
