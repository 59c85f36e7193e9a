import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.game.record import GameRecord
from bellmark.core.game.training_examples import Examples
from bellmark.deep.alpha_zero.training import augment
from bellmark.search.compilation import compile_game
from bellmark.search.encoded_position import recorded_examples
from bellmark.training.comparison.scheduling import schedule
from bellmark.training.options import train_options
from bellmark.training.selection import TrainingSetup
from tests.search.dice_games import Reroll
from tests.search.user_games import Nim, Noughts, SeenGraph

TIC_TAC_TOE = bm.problem("tic-tac-toe")
BRIEF = bm.AlphaZero(games=6, simulations=8)
TINY = bm.AlphaZero(
    games=1, simulations=2, channels=8, blocks=0, batch_size=16, step_size=0.02, passes=0.1
)


@pytest.fixture(scope="module")
def run():
    return bm.learn(TIC_TAC_TOE, bm.AlphaZero(), steps=25_000, seed=0)


def test_with_no_search_it_never_loses_at_tic_tac_toe(run):
    @cache
    def can_lose(state, side):
        if not TIC_TAC_TOE.moves(state):
            return TIC_TAC_TOE.winner(state) == 1 - side
        is_mine = TIC_TAC_TOE.player(state) == side
        moves = [run.policy(state)] if is_mine else TIC_TAC_TOE.moves(state)
        return any(can_lose(TIC_TAC_TOE.play(state, move), side) for move in moves)

    assert not can_lose(TIC_TAC_TOE.start(), 0)
    assert not can_lose(TIC_TAC_TOE.start(), 1)


def test_a_new_run_starts_from_an_initial_network(run):
    tuned = bm.learn(TIC_TAC_TOE, BRIEF, steps=1, seed=1, initial=run.policy)
    assert tuned.value("52") == pytest.approx(run.value("52"), abs=0.15)
    assert tuned.policy.sample("52") in TIC_TAC_TOE.moves("52")
    with pytest.raises(bm.BellmarkError, match="are for channels=32"):
        bm.learn(TIC_TAC_TOE, TINY, steps=1, initial=run)


def test_values_are_for_the_player_to_move(run):
    assert abs(run.value("")) < 0.4
    assert run.value("52") > 0.5  # An edge is a losing answer to the centre.
    assert run.value("521") < -0.5
    assert run.value("14253") == run.value("142596") == -1  # The player to move has just lost.
    assert run.q("1425")[3] == 1
    assert run.q("1425")[9] < -0.5
    assert sum(run.policy.probabilities("52").values()) == pytest.approx(1)
    assert run.policy.batch(["1425", "14253"]) == [3, None]


def test_the_curve_shows_the_losses_falling(run):
    curve = run.curve
    assert curve["step"][-1] == run.steps >= 25_000
    assert curve["value_loss"][-1] < curve["value_loss"][0] / 2
    assert curve["policy_loss"][-1] < curve["policy_loss"][0]


def test_a_run_guides_a_search(run):
    assert bm.plan(TIC_TAC_TOE, "1", run, seed=0).action == 5  # All else loses.
    assert bm.match(TIC_TAC_TOE, run, "random", games=10, openings=0, seed=0).losses == 0
    with pytest.raises(bm.BellmarkError, match="trained on tic-tac-toe"):
        bm.plan("connect-four", None, run)


def test_a_seed_fixes_the_result_whatever_the_threads_and_the_breaks(monkeypatch):
    whole = bm.learn(TIC_TAC_TOE, BRIEF, steps=150, seed=1)
    monkeypatch.setenv("BELLMARK_THREADS", "1")
    first = bm.learn(TIC_TAC_TOE, BRIEF, steps=1, seed=1)
    rest = bm.learn(TIC_TAC_TOE, first, steps=150 - first.steps)
    assert rest.steps == whole.steps
    assert rest.q("5") == whole.q("5") != bm.learn(TIC_TAC_TOE, BRIEF, steps=150, seed=2).q("5")


def test_a_target_or_a_callback_stops_a_run():
    scored = bm.learn(TIC_TAC_TOE, BRIEF, steps=5000, seed=0, target=0, evaluation_episodes=2)
    assert len(scored.curve["score"]) == 1
    assert bm.learn(TIC_TAC_TOE, BRIEF, steps=5000, seed=0, callback=lambda _: np.True_).steps < 200


def test_a_users_game_in_plain_python_is_learnt():
    settings = replace(TINY, games=20, simulations=16, passes=20)
    policy = bm.learn(Nim(), settings, steps=800, seed=0).policy
    assert [policy((stones, 1)) for stones in (1, 2, 3, 5, 6, 7)] == [1, 2, 3, 1, 2, 3]
    assert policy.value((4, 0)) < -0.5


def test_a_game_of_one_player_with_dice_is_learnt():
    settings = replace(TINY, games=200, simulations=32, passes=4, step_size=0.01)
    run = bm.learn(Reroll(), settings, steps=4_000, seed=0, checkpoints=1, evaluation_episodes=200)
    assert [run.policy((total, 0, 1)) for total in (3, 5, 9, 11)] == [1, 1, 0, 0]
    assert run.value((4, 0, 1)) == pytest.approx(7, abs=0.5)
    assert run.value((10, 0, 1)) == pytest.approx(10, abs=0.5)
    # A total below 7 is rolled again: (15 * 7 + 42 + 40 + 36 + 30 + 22 + 12) / 36.
    assert run.curve["score"][-1] == pytest.approx(287 / 36, abs=0.6)


@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        ("planes", lambda state: np.array([state[0] * 1000]), "Divide its numbers"),
        ("planes", lambda state: (np.zeros(3), 1), "one array"),
        ("symmetries", lambda: [np.fliplr], "pairs of functions"),
    ],
)
def test_a_badly_encoded_game_with_points_is_refused(method, given, message):
    setattr(game := Reroll(), method, given)
    with pytest.raises(bm.BellmarkError, match=message):
        bm.learn(game, TINY, steps=1, seed=0)


def test_a_round_always_has_a_position_to_train_on():
    run = bm.learn(TIC_TAC_TOE, replace(TINY, full_searches=0.01), steps=1, seed=0)
    assert run.curve["policy_loss"][-1] > 0


class TurningNoughts(Noughts):
    def all_moves(self):
        return list(np.ndindex(3, 3))

    def planes(self, state):
        return state.marks

    def symmetries(self):
        return [(np.rot90, lambda move: (2 - move[1], move[0]))]


@pytest.mark.parametrize(
    ("game", "images"),
    [
        (TurningNoughts(), [[(0, 0), (0, 1), (1, 2)], [(2, 0), (1, 0), (0, 1)]]),
        (TIC_TAC_TOE, ["126", "148", "324", "368", "742", "786", "962", "984"]),
    ],
    ids=["a user's", "built in"],
)
def test_an_augmented_example_is_the_example_of_the_transformed_game(game, images):
    def lessons(examples):
        rows = zip(*examples[:3], strict=True)
        return {
            (planes.tobytes(), policy_indices[policy_targets.argmax()])
            for planes, policy_indices, policy_targets in rows
        }

    form = compile_game(game)
    examples = [recorded_examples(game, form, GameRecord(game.start(), it, 0)) for it in images]
    copies = Examples.concatenate(examples[:1] * 100)
    found = augment(copies, form.encoding, np.random.default_rng(0))
    assert lessons(found) == lessons(Examples.concatenate(examples))


class Declared(TurningNoughts):
    def __init__(self, *pairs, marked=()):
        self.pairs, self.marked = pairs, marked

    def start(self):
        state = super().start()
        for move in self.marked:
            state = self.play(state, move)
        return state

    def symmetries(self):
        return self.pairs


def mirrored(move):
    return move[0], 2 - move[1]


def swapping(one, other):
    """Return a pair that swaps two cells, and the moves on them."""
    order = np.arange(9).reshape(3, 3)
    order[one], order[other] = order[other], order[one]
    return lambda board: board.ravel()[order], lambda it: {one: other, other: one}.get(it, it)


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (Declared((np.fliplr, lambda move: move)), "symmetry 1 turns the moves"),
        (Declared((np.fliplr, mirrored), (lambda board: board, mirrored)), "symmetry 2 turns"),
        (Declared((np.rot90, lambda move: (move[1], 2 - move[0]))), "the transformed planes"),
        (Declared(swapping((0, 0), (0, 1))), "who moves or wins"),
        (Declared((np.fliplr, lambda move: move), marked=[(0, 0)]), "its cells elsewhere"),
        (Declared((np.rot90, lambda move: move), marked=[(0, 0), (1, 1)]), "symmetry 1"),
        (Declared((lambda board: board + 1, lambda move: move)), "rearrange the cells"),
        (
            Declared((lambda board: board.reshape(1, 9), lambda move: move)),
            "within the board's shape",
        ),
    ],
)
def test_a_false_symmetry_is_refused(game, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.learn(game, TINY, steps=1, seed=0)


@pytest.mark.parametrize("marked", [[], [(0, 0)], [(0, 1), (2, 2)]])
def test_true_symmetries_are_accepted_from_any_start(marked):
    pairs = [
        *TurningNoughts().symmetries(),
        (np.fliplr, mirrored),
        (np.transpose, lambda it: it[::-1]),
    ]
    assert bm.learn(Declared(*pairs, marked=marked), TINY, steps=1, seed=0).steps > 0


def test_a_comparison_on_an_accelerator_starts_no_helper_on_the_cpu(monkeypatch):
    monkeypatch.setattr("bellmark.training.comparison.scheduling.thread_count", lambda: 4)
    monkeypatch.setattr("bellmark.training.comparison.scheduling.available_memory", lambda: 2**40)
    problem = resolve_problem(TIC_TAC_TOE)
    setup = TrainingSetup(problem, train_options(problem, 10, {}))
    assert schedule(setup, TINY, 4, False).executor.helpers == 3
    monkeypatch.setattr("bellmark.deep.backend.libraries.jax.default_backend", lambda: "gpu")
    assert schedule(setup, TINY, 4, False).executor.helpers == 0


def test_chess_starts_from_pgn(tmp_path):
    path = tmp_path / "games.pgn"
    path.write_text("1. a4 a5 2. Ra3 1-0\n\n1. a4 *\n")
    run = bm.learn("chess", TINY, steps=1, seed=0, records=path)
    assert run.policy.batch(["", "a4", "a4 a5"]) == ["a2a4", "a7a5", "a1a3"]
    assert run.value("a4") < 0 < run.value("a4 a5")


def test_go_starts_from_sgf(tmp_path):
    (tmp_path / "game.sgf").write_text("(;GM[1]SZ[5]RE[B+R];B[cc];W[cb];B[bb];W[db])")
    game = bm.problem("go", size=5)
    run = bm.learn(game, replace(TINY, blocks=1, step_size=0.01), steps=1, seed=0, records=tmp_path)
    assert run.policy(game.start()) == "C3"
    assert run.policy("C3 B3 B2") == "B4"  # The same game, turned.
    assert run.value("C3") < 0 < run.value("")


def test_the_command_takes_records(tmp_path):
    command = ["learn", "chess", "--steps", "1", "--records", str(tmp_path)]
    done = subprocess.run(
        [sys.executable, "-m", "bellmark", *command], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "no .pgn or .sgf file" in done.stderr


def test_a_match_serves_as_records():
    match = bm.match(
        TIC_TAC_TOE, *[lambda state: TIC_TAC_TOE.moves(state)[0]] * 2, games=2, openings=0
    )
    run = bm.learn(TIC_TAC_TOE, replace(BRIEF, passes=0.1), steps=1, seed=0, records=match)
    assert run.policy("") in (1, 3, 7, 9)
    assert run.value("1") < -0.5


def test_the_last_few_records_do_not_outweigh_the_rest():
    records = [GameRecord("", (5,), 0)] * 200 + [GameRecord("", (1,), 1)]
    settings = replace(BRIEF, window=200, passes=0.1)
    run = bm.learn(TIC_TAC_TOE, settings, steps=1, seed=0, records=records)
    assert run.policy.probabilities("")[5] > 0.9


@pytest.mark.parametrize(
    ("game", "settings", "options", "cause"),
    [
        (Noughts(), BRIEF, {}, "needs all_moves and planes"),
        (SeenGraph(start=(0, {})), BRIEF, {}, "over at its start"),
        (TIC_TAC_TOE, "ppo", {}, "alphazero"),
        (TIC_TAC_TOE, BRIEF, {"discount": 0.9}, "takes no discount"),
        (TIC_TAC_TOE, BRIEF, {"records": 3}, "not a recorded game"),
        (TIC_TAC_TOE, BRIEF, {"records": []}, "no moves to learn from"),
        (TIC_TAC_TOE, BRIEF, {"records": "games.pgn"}, "only chess"),
        (TIC_TAC_TOE, BRIEF, {"records": GameRecord("", (5, 5), 0)}, "Move 2 of a recorded"),
        (TIC_TAC_TOE, replace(BRIEF, step_size=1e30, passes=20), {}, "Lower the step_size"),
        ("chess", bm.AlphaZero(games=10**6), {}, "smaller window"),
        ("chess", bm.AlphaZero(channels=1024, blocks=100, batch_size=2**16), {}, "fewer channels"),
    ],
)
def test_bad_input_is_refused_with_its_cause(game, settings, options, cause):
    with pytest.raises(bm.BellmarkError, match=cause):
        bm.learn(game, settings, steps=1, seed=0, **options)
