import math

import numpy as np
import pytest

import bellmark as bm
from tests.search.user_games import Nim


def of(*points):
    winners = [{1: at % 2, 0: 1 - at % 2}.get(point) for at, point in enumerate(points)]
    return bm.Match(tuple(bm.GameRecord(None, (), winner) for winner in winners), 0)


def test_deterministic_players_get_varied_openings_each_from_both_sides():
    game = bm.problem("connect-four")
    left, right = (lambda state: game.moves(state)[0]), (lambda state: game.moves(state)[-1])
    played = bm.match(game, left, right, games=20, seed=0)
    openings = [record.moves[:2] for record in played.games]
    assert openings[::2] == openings[1::2]
    assert len(set(openings)) == 10
    assert [record.moves[2] for record in played.games] == [1, 7] * 10
    assert played == bm.match(game, left, right, games=20, seed=0)


def test_openings_vary_in_a_game_that_begins_with_forced_moves():
    class Forced(Nim):
        def moves(self, state):
            return [1] if state[0] > 36 else super().moves(state)

    played = bm.match(Forced(40), lambda _: np.int64(1), lambda _: 1, games=10, seed=0)
    assert len({record.moves for record in played.games}) == 5
    assert {type(move) for record in played.games for move in record.moves} == {int}


def test_perfect_play_wins_from_the_winning_side_only():
    def perfect(state):
        return state[0] % 4 or 1

    played = bm.match(Nim(), perfect, perfect, games=4, openings=[(9, 0), (8, 0)])
    assert played.points == [1, 0, 0, 1]
    assert played.elo == 0
    assert played.to_frame()["side"].to_list() == [0, 1, 0, 1]


def test_a_search_beats_random_moves():
    played = bm.match("tic-tac-toe", "mcts", "random", games=20, openings=0, seed=0)
    assert (played.losses, played.elo_interval[0] > 0) == (0, True)


def test_elo_follows_the_score():
    assert of(1, 1, 1, 0).elo == pytest.approx(400 * math.log10(3))
    sweep = of(*[1] * 20)
    assert sweep.elo == sweep.elo_interval[1] == math.inf
    assert 0 < sweep.elo_interval[0] < 400


@pytest.mark.parametrize("chance", [0.5, 0.8, 0.97])
@pytest.mark.parametrize("same_within_a_pair", [False, True])
def test_the_interval_covers_the_true_score(chance, same_within_a_pair):
    wins = np.random.default_rng(0).random((400, 40)) < chance
    wins = wins[:, ::2].repeat(2, axis=1) if same_within_a_pair else wins
    intervals = [of(*points).interval for points in wins.astype(int).tolist()]
    assert np.mean([low <= chance <= high for low, high in intervals]) > 0.93


@pytest.mark.parametrize(
    ("player", "options", "message"),
    [
        ("random", {"games": 3}, "even"),
        ("random", {"openings": 9}, "shorter openings"),
        ("random", {"openings": []}, "empty"),
        ("random", {"openings": ["5", "14253"]}, "opening 2 the game is already over"),
        (lambda state: 0, {}, "'0' is not a legal move"),
    ],
)
def test_a_match_that_cannot_be_played_is_refused(player, options, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.match("tic-tac-toe", player, "random", **options)
