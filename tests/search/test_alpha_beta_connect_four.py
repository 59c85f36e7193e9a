import random
import threading
import time

import pytest

import bellmark as bm

GAME = bm.problem("connect-four")


def published(shared_data, name, count):
    lines = (shared_data / "connect4" / f"Test_{name}").read_text().splitlines()
    return [(columns, int(score)) for columns, score in map(str.split, lines[:count])]


@pytest.mark.parametrize(
    ("name", "count"), [("L3_R1", 300), ("L2_R1", 300), ("L2_R2", 30), ("L1_R1", 200)]
)
def test_exact_scores_match_the_published_ones(shared_data, name, count):
    player = bm.AlphaBeta(seconds=10**6).player(GAME, 0)
    for columns, score in published(shared_data, name, count):
        plan = player.think(GAME.read(columns))
        assert (plan.proved, plan.score, plan.value) == (True, score, (score > 0) - (score < 0))
        end = GAME.after(plan.line, GAME.read(columns))
        assert not GAME.moves(end)
        assert GAME.winner(end) == ((len(columns) + (score < 0)) % 2 if score else None)
        assert plan.ends_in == (len(plan.line) if score else None)


def test_a_search_cut_short_never_claims_a_false_result(shared_data):
    limits = random.Random(0)
    proved = 0
    for columns, score in published(shared_data, "L2_R2", 150):
        searcher = bm.AlphaBeta(nodes=int(10 ** limits.uniform(0, 4.7)), megabytes=1)
        plan = bm.plan(GAME, columns, searcher)
        assert plan.statistics["nodes"] <= searcher.nodes
        assert plan.action in GAME.moves(columns)
        assert plan.score in (None, score)
        assert not plan.proved or plan.value == (score > 0) - (score < 0)
        proved += plan.proved
    assert 0 < proved < 150


def test_two_in_an_open_bottom_row_win_in_three_moves():
    plan = bm.plan(GAME, "4455")
    assert plan.action in (3, 6)
    # The first player wins with a fourth stone, and 22 - 4 = 18.
    assert (plan.value, plan.proved, plan.ends_in, plan.score) == (1, True, 3, 18)


def test_a_player_refuses_a_finished_game():
    with pytest.raises(bm.BellmarkError, match="no move"):
        bm.AlphaBeta().player(GAME, 0).think(GAME.read("1212121"))


def test_a_depth_limit_is_kept_and_gives_the_same_plan_every_time():
    first, second = (bm.plan(GAME, "", bm.AlphaBeta(depth=7)) for _ in range(2))
    assert first.statistics["depth"] == 7
    assert (first.proved, first.score) == (False, None)
    assert -1 < first.value < 1
    assert (first.line, first.value) == (second.line, second.value)
    assert first.statistics["nodes"] == second.statistics["nodes"]


def test_a_second_game_is_played_as_a_fresh_player_would():
    def own_game(player):
        state, plans = GAME.read("4"), []
        while GAME.moves(state):
            plans.append(player.think(state))
            state = GAME.play(state, plans[-1].action)
        return [(plan.line, plan.statistics["depth"]) for plan in plans]

    player = bm.AlphaBeta(nodes=2_000).player(GAME, 0)
    assert own_game(player) == own_game(player)


def test_the_table_is_kept_over_the_reply():
    searcher = bm.AlphaBeta(depth=10)
    player = searcher.player(GAME, 0)
    state = GAME.after(player.think("").line[:2])
    kept, fresh = player.think(state), bm.plan(GAME, state, searcher)
    assert kept.statistics["nodes"] < fresh.statistics["nodes"]


def test_time_and_stop_end_a_search_that_would_take_minutes():
    player = bm.AlphaBeta(depth=42).player(GAME, 0)
    stop = threading.Event()
    stop.set()
    for ending in ({"seconds": 0.05}, {"stop": stop}):
        began = time.process_time()
        assert not player.think(GAME.start(), **ending).proved
        assert time.process_time() - began < 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"depth": 0}, "depth"), ({"seconds": 0}, "seconds"), ({"megabytes": 10**9}, "does not fit")],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(bm.BellmarkError, match=cause):
        bm.plan(GAME, "", bm.AlphaBeta(**settings))
