"""Whatever is typed, there is a result or a refusal."""

import re
from contextlib import suppress
from random import Random

import pytest

import bellmark as bm
from bellmark.games.go.gtp import Engine, serve

ROUNDS = 400
GO = bm.problem("go", size=5)
ODDITIES = [*"()[];:\\ \t\r\0#-.,é²٣ß", "tt", "pass", "0", "19", "9" * 5000, "nan", "1e99", ""]
SGF = "(;GM[1]SZ[5]KM[.5]RE[B+R]AB[aa:ab]AW[ee]PL[W]C[a\\]];W[cc](;B[bd];W[];B[dd];AE[aa])(;B[ae]))"
COMMANDS = """boardsize 7, boardsize 5, clear_board, komi 6.5, play b C3, play w B2, play w pass,
    play black pass, 3 genmove b, genmove w, reg_genmove w, undo, fixed_handicap 2, final_score,
    place_free_handicap 3, set_free_handicap A1 B2, time_settings 1 1 1, time_left b 1 0, showboard,
    final_status_list dead, known_command play, list_commands, loadsgf game.sgf 3"""


def mangled(text, random):
    for _ in range(random.randrange(3)):
        at, source = random.randint(0, len(text)), random.randint(0, len(text))
        piece = random.choice(
            [random.choice(ODDITIES), text[source : source + random.randrange(7)]]
        )
        text = text[:at] + piece + text[at + random.randrange(3) :]
    return text


@pytest.mark.parametrize(
    ("name", "text"),
    [("tic-tac-toe", "5193"), ("connect-four", "4444453"), ("go", "B3 C3 pass d2, A1 J9")],
)
def test_positions(name, text):
    game, random, states = bm.problem(name), Random(0), set()
    for _ in range(ROUNDS):
        with suppress(bm.BellmarkError):
            states.add(game.read(mangled(text, random)))
    assert len(states) > 1  # Not everything was refused.


def test_recorded_games(tmp_path):
    random, path, ends = Random(0), tmp_path / "game.sgf", set()
    for _ in range(ROUNDS):
        path.write_text(mangled(SGF, random), "utf-8")
        records = []
        with suppress(bm.BellmarkError):
            records = list(GO.read_games(path))
        ends.update(GO.after(record.moves, record.start) for record in records)
    assert len(ends) > 1


def test_gtp_answers_every_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, engine = Random(0), Engine(GO, bm.MCTS(simulations=20), seed=0)
    for _ in range(3 * ROUNDS):
        (tmp_path / "game.sgf").write_text(mangled(SGF, random), "utf-8")
        answers = []
        serve(engine, [f"7 {mangled(random.choice(COMMANDS.split(',')), random)}"], answers.append)
        assert re.fullmatch(r"[=?]7 .*(\n.+)*\n", *answers)
