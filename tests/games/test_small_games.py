import pytest

import bellmark as bm


def layers(game):
    states = {game.start()}
    while states:
        yield states
        states = {game.play(state, move) for state in states for move in game.moves(state)}


def test_tic_tac_toe_has_the_published_positions():
    game = bm.problem("tic-tac-toe")
    states = [state for layer in layers(game) for state in layer]
    assert len(states) == 5478
    winners = [game.winner(state) for state in states if not game.moves(state)]
    assert [winners.count(side) for side in (0, 1, None)] == [626, 316, 16]


def test_connect_four_has_the_published_positions():
    published = [1, 7, 49, 238, 1120, 4263]
    found = zip(published, layers(bm.problem("connect-four")), strict=False)
    assert [len(layer) for _, layer in found] == published


@pytest.mark.parametrize(
    ("columns", "winner"),
    [
        ("1212121", 0),
        ("71122334", 1),
        ("1122334", 0),
        ("12234334744", 0),
        ("112233", None),
    ],
)
def test_connect_four_knows_a_four(columns, winner):
    assert bm.problem("connect-four").winner(columns) == winner


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("connect-four", "1111111", "Move 7: Column 1 is full"),
        ("connect-four", "408", "Move 2: '0' is not a legal move"),
        ("connect-four", "12121212", "Move 8: The game is over"),
        ("tic-tac-toe", "55", "Move 2: '5' is not a legal move"),
    ],
)
def test_an_impossible_position_is_refused_with_its_cause(name, text, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.problem(name).read(text)


def test_a_state_of_another_game_is_refused():
    with pytest.raises(bm.BellmarkError, match="a state of <Game: tic-tac-toe>"):
        bm.problem("connect-four").moves(bm.problem("tic-tac-toe").start())
