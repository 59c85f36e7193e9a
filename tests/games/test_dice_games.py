from collections import Counter

import numpy as np
import pytest

import bellmark as bm
from bellmark.jit.decorators import interpreted
from bellmark.search.encoded_position import encode_position

TURNS = {"left": 0, "up": 1, "right": 2, "down": 3}


def slid(tiles, move):
    """Return the tiles after a slide and its points, by the rules as they are usually told."""
    rows, points = [], 0
    for row in np.rot90(tiles, TURNS[move]).tolist():
        waiting, done = [tile for tile in row if tile], []
        while waiting:
            done.append(waiting.pop(0))
            if waiting and waiting[0] == done[-1] < 32768:
                done[-1] += waiting.pop(0)
                points += done[-1]
        rows.append(done + [0] * (4 - len(done)))
    return np.rot90(rows, -TURNS[move]), points


def random_boards(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        powers = rng.choice([*rng.integers(1, 16, 4), rng.integers(2), 15], (4, 4))
        yield np.where(powers, 2**powers, 0)


def read(game, tiles):
    return game.read(" ".join(map(str, tiles.ravel())))


def test_2048_slides_and_scores_by_the_rules():
    game = bm.problem("2048")
    for tiles in random_boards(300):
        state = read(game, tiles)
        assert game.largest_tile(state) == tiles.max()
        for move in TURNS:
            expected, points = slid(tiles, move)
            assert (move in game.moves(state)) == (expected != tiles).any()
            if move in game.moves(state):
                after = game.play(state, move)
                assert (game.tiles(after).tolist(), game.score(after)) == (
                    expected.tolist(),
                    points,
                )
                assert game.player(after) == bm.CHANCE


def test_the_symmetries_of_2048_move_slides_with_the_board():
    game, tiles = bm.problem("2048"), next(random_boards(1))
    planes = encode_position(game, game.pack(read(game, tiles))).planes
    assert (2 ** planes.argmax(axis=1) == np.maximum(tiles.ravel(), 1)).all()
    for cells, moves in zip(game.encoding.cell_orders, game.encoding.policy_orders, strict=True):
        for image, move in enumerate(moves):
            after = slid(tiles.ravel()[cells].reshape(4, 4), game.move_label(image))[0]
            assert (after.ravel() == slid(tiles, game.move_label(move))[0].ravel()[cells]).all()


@pytest.mark.parametrize(
    ("name", "text", "move", "probability"),
    [("pig", "roll", 4, 1 / 6), ("2048", "2@16", "4@1", 0.1 / 15), ("2048", "", "2@7", 0.9 / 16)],
)
def test_searches_draw_chance_moves_by_their_probabilities(name, text, move, probability):
    game = bm.problem(name)
    chances, position = {move: chance for chance, move in game.chances(text)}, game.pack(text)
    draws = (np.arange(2400) + 0.5) / 2400
    with interpreted():
        drawn = Counter(game.move_label(game.rules.chance_move(position, it)) for it in draws)
    assert chances[move] == pytest.approx(probability)
    assert {move: count / 2400 for move, count in drawn.items()} == pytest.approx(chances)


def test_pig_banks_loses_and_wins():
    game = bm.problem("pig", target=12)
    assert game.read("roll 4 roll 3 hold roll 6") == game.read("7 0 6 1")
    assert game.points("roll 4 roll 3 hold roll 6 roll 1") == (7, 0, 0)
    assert game.player("roll 4 roll 3 hold roll 6 roll 1") == 0
    assert game.winner("roll 4 hold roll 6 roll 5") is None
    assert game.winner("roll 4 hold roll 6 roll 6") == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pig", "90 0 10"),
        ("pig", "1 2"),
        ("pig", "1 2 3 2"),
        ("2048", "2 2"),
        ("2048", "3 " * 16),
        ("2048", "0 " * 16),
        ("2048", "2 " * 18),
    ],
)
def test_text_that_is_no_position_is_refused(name, text):
    with pytest.raises(bm.BellmarkError, match="is no position of"):
        bm.problem(name).read(text)
