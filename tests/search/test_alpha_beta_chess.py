import chess
import pytest

import bellmark as bm

GAME = bm.problem("chess")
SEARCHER = bm.AlphaBeta(nodes=30_000)
MORPHYS_PROBLEM = "kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1"  # Black is left with no good move.
ROOK_MATES_IN_TWO = "k7/8/2K5/8/8/8/8/7R w - - {clock} 90"


def can_force_mate(board, moves):
    """Try everything, with python-chess."""

    def is_lost():
        return board.is_checkmate() or (moves > 1 and not board.is_game_over() and all(replies()))

    def replies():
        for reply in list(board.legal_moves):
            following = board.copy(stack=False)
            following.push(reply)
            yield can_force_mate(following, moves - 1)

    for move in list(board.legal_moves):
        board.push(move)
        is_mate = is_lost()
        board.pop()
        if is_mate:
            return True
    return False


@pytest.mark.parametrize(
    ("fen", "moves"),
    [
        ("6k1/5ppp/8/8/8/8/8/R3K3 w Q - 0 1", 1),
        (ROOK_MATES_IN_TWO.format(clock=0), 2),
        (MORPHYS_PROBLEM, 2),
        ("8/k1P5/2K5/8/8/8/8/8 w - - 0 1", 2),  # A queen would be stalemate.
    ],
)
def test_the_shortest_mate_is_proved(fen, moves):
    assert can_force_mate(chess.Board(fen), moves)
    assert moves == 1 or not can_force_mate(chess.Board(fen), moves - 1)
    plan = bm.plan(GAME, fen, SEARCHER)
    assert (plan.value, plan.proved, plan.ends_in) == (1, True, 2 * moves - 1)
    assert GAME.winner(GAME.after(plan.line, GAME.read(fen))) == 0
    if moves > 1:
        defence = bm.plan(GAME, GAME.play(fen, plan.action), SEARCHER)
        assert (defence.value, defence.proved, defence.ends_in) == (-1, True, 2 * moves - 2)


def test_pruning_does_not_hide_a_mate_within_the_depth():
    assert bm.plan(GAME, MORPHYS_PROBLEM, bm.AlphaBeta(depth=3)).action == "a1a6"


def test_a_remembered_mate_is_not_claimed_when_the_fifty_moves_run_out_first():
    player = SEARCHER.player(GAME, 0)
    for clock, value in [(0, 1), (98, 0), (97, 1)]:
        # Under a time limit, a player keeps its table from one game to the next.
        plan = player.think(GAME.read(ROOK_MATES_IN_TWO.format(clock=clock)), seconds=10**6)
        assert (plan.value, plan.proved) == (value, True)


def test_the_side_that_is_losing_takes_a_third_repetition():
    position = "qqq3nk/8/8/8/8/8/6PP/6NK b - - moves Nf6 Nf3 Ng8 Ng1 Nf6 Nf3 Ng8"
    plan = bm.plan(GAME, position, bm.AlphaBeta(depth=6))
    assert (plan.action, plan.value) == ("f3g1", 0)


def test_quiescence_sees_a_recapture_beyond_the_depth_limit():
    guarded, loose = (f"4k3/8/{pawn}/3p4/8/8/8/3QK3 w - -" for pawn in ("4p3", "7p"))
    assert bm.plan(GAME, guarded, bm.AlphaBeta(depth=1)).action != "d1d5"
    assert bm.plan(GAME, loose, bm.AlphaBeta(depth=1)).action == "d1d5"


@pytest.mark.parametrize("fen", ["8/8/8/4k3/8/8/8/KQ6 w - -", "8/8/8/4k3/8/8/8/KR6 w - -"])
def test_a_bare_king_is_mated(fen):
    state, player = GAME.read(fen), bm.AlphaBeta(nodes=20_000).player(GAME, 0)
    while GAME.moves(state):
        state = GAME.play(state, player.think(state).action)
    assert GAME.winner(state) == 0
