import shutil
import subprocess
from itertools import cycle

import numpy as np
import pytest

import bellmark as bm
from bellmark.games.go.clock import Clock
from bellmark.games.go.gtp import Engine, serve
from bellmark.search.encoded_position import encode_position

GO = bm.problem("go", size=5, komi=0.5)
KO = "B3 C3 C2 D2 C4 D4 A1 E3 D3"  # Black has just taken the stone on C3.


def test_a_capture_clears_its_points():
    assert GO.stones("A2 A1 B1") == {"A2": 0, "B1": 0}


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ("C3 c3", "Move 2: C3 is taken"),
        ("A2 pass B1 A1", "A1 would be suicide"),
        (f"{KO} C3", "C3 would repeat an earlier board"),
        ("F1", "from A1 to E5"),
        ("pass pass A1", "over"),
    ],
)
def test_an_illegal_move_is_refused_with_its_cause(moves, message):
    with pytest.raises(bm.BellmarkError, match=message):
        GO.read(moves)


def test_a_ko_may_be_retaken_once_the_board_has_changed():
    assert "C3" in GO.moves(f"{KO} A5 B5")


def test_area_counts_stones_and_the_points_that_reach_one_colour():
    state = GO.set_up([f"B{row}" for row in range(1, 6)], [f"D{row}" for row in range(1, 6)])
    assert GO.score(state) == -0.5
    assert GO.winner(GO.after(["pass", "pass"], state)) == 1
    assert GO.winner(GO.after(["C3", "pass", "pass"], state)) == 0
    assert bm.problem("go", komi=0).winner("pass pass") is None


def test_an_evaluator_is_given_states_equal_to_those_that_play_gives():
    game, seen = bm.problem("go", size=5), []
    bm.plan(game, "C3", bm.MCTS(simulations=200, evaluator=lambda it: seen.append(it) or 0))
    assert {game.play("C3", move) for move in game.moves("C3")[:-1]} <= set(seen)


def test_a_board_is_not_set_up_for_a_third_player():
    with pytest.raises(bm.BellmarkError, match="player is 2"):
        bm.problem("go").set_up(["C3"], player=2)


def test_a_search_takes_the_win_that_a_pass_offers():
    found = bm.plan(GO, "C3 pass", "mcts", seed=0)
    assert (found.action, found.proved) == ("pass", True)


@pytest.fixture
def gnugo():
    yield from gnugo_with("--positional-superko --capture-all-dead")


@pytest.fixture
def gnugo_leaving_dead_stones():
    yield from gnugo_with("--never-resign --seed 1")


def gnugo_with(options):
    program = shutil.which("gnugo") or shutil.which("gnugo", path="/usr/games")
    if program is None:
        pytest.skip("GNU Go is not installed.")
    options = f"--mode gtp --level 0 --chinese-rules {options}"
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen([program, *options.split()], **pipes) as process:

        def ask(command):
            print(command, file=process.stdin, flush=True)
            answer = "".join(iter(process.stdout.readline, "\n"))
            assert answer.startswith("="), (command, answer)
            return answer[1:].split()

        yield ask


@pytest.mark.parametrize(("size", "games"), [(5, 20), (9, 3), (19, 1)])
def test_random_games_agree_with_gnu_go(gnugo, size, games):
    game, random = bm.problem("go", size=size), np.random.default_rng(size)
    for _ in range(games):
        gnugo(f"boardsize {size}")
        gnugo("clear_board")
        state = game.start()
        for turn in range(min(6 * size * size, 480)):
            *legal, _ = game.moves(state)
            assert set(legal) == set(gnugo(f"all_legal {'bw'[turn % 2]}"))
            if not legal:
                break
            move = legal[random.integers(len(legal))]
            state = game.play(state, move)
            gnugo(f"play {'bw'[turn % 2]} {move}")
        stones = {it: side for side in (0, 1) for it in gnugo(f"list_stones {'bw'[side]}")}
        assert game.stones(state) == stones


def new_engine():
    return Engine(GO, bm.MCTS(simulations=300), seed=0)


def test_a_whole_game_against_gnu_go(gnugo):
    engine, passes = new_engine(), 0
    gnugo("boardsize 5")
    gnugo("komi 0.5")
    while passes < 2:
        gnugo(f"play b {(move := engine.answer(['genmove', 'b']))}")
        (reply,) = gnugo("genmove w")
        if reply == "resign":
            break
        engine.answer(["play", "w", reply])
        passes = [move, reply.lower()].count("pass")
    stones = gnugo("list_stones b") + gnugo("list_stones w")
    listed = " ".join(engine.answer(["final_status_list", it]) for it in ("alive", "dead", "seki"))
    assert sorted(listed.split()) == sorted(stones)


def test_fixed_handicaps_are_gnu_gos(gnugo):
    engine = new_engine()
    for size, most in [(7, 4), (9, 9), (10, 4), (13, 9), (19, 9)]:
        for count in range(2, most + 1):
            engine.answer(["boardsize", str(size)])
            gnugo(f"boardsize {size}")
            ours = engine.answer(["fixed_handicap", str(count)])
            assert set(ours.split()) == set(gnugo(f"fixed_handicap {count}"))


def told(*lines):
    engine = new_engine()
    for line in lines:
        engine.answer(line.split())
    return engine


def drawn(board):
    """Return the commands that place the stones of a drawing."""
    rows = board.split()
    return [f"boardsize {len(rows)}"] + [
        f"play {'bw'['XO'.index(mark)]} {'ABCDEFGHJ'[column]}{len(rows) - row}"
        for row, marks in enumerate(rows)
        for column, mark in enumerate(marks)
        if mark != "."
    ]


@pytest.mark.parametrize(
    ("board", "dead", "seki", "score"),
    [
        # 4 columns against 3, with a dead stone in each side's area.
        ("...XO.. .O.XO.. ...XO.. ...XO.X ...XO.. ...XO.. ...XO..", "B6 G4", "", "B+6.5"),
        # White's only eye is three points, with Black on the vital one.
        (".X.OX.. OOOOX.. XXXXX.. ....... ....... ....... .......", "D7 A6 B6 C6 D6", "", "B+48.5"),
        # Whoever fills A7 or E7 is captured: White has 7 points, and Black 40.
        (
            ".XXX.OX OOOOOOX XXXXXXX ....... ....... ....... .......",
            "",
            "B7 C7 D7 F7 A6 B6 C6 D6 E6 F6",
            "B+32.5",
        ),
    ],
)
def test_dead_stones_are_taken_off_and_a_seki_is_not(board, dead, seki, score):
    engine = told(*drawn(board), "komi 0.5")
    assert set(engine.answer(["final_status_list", "dead"]).split()) == set(dead.split())
    assert set(engine.answer(["final_status_list", "seki"]).split()) == set(seki.split())
    assert engine.answer(["final_score"]) == score


def test_white_gets_a_point_for_each_handicap_stone(tmp_path):
    engine = told("boardsize 9", "fixed_handicap 4", "komi 0.5")
    assert engine.answer(["final_score"]) == "B+76.5"
    engine.answer(["clear_board"])
    assert engine.answer(["final_score"]) == "W+0.5"
    (tmp_path / "game.sgf").write_text("(;SZ[9]HA[2]KM[0.5]AB[cc][gg])")
    engine.answer(["loadsgf", str(tmp_path / "game.sgf")])
    assert engine.answer(["final_score"]) == "B+78.5"


@pytest.mark.parametrize("handicap", [0, 3])
def test_a_finished_game_is_scored_as_gnu_go_scores_it(gnugo_leaving_dead_stones, handicap):
    gnugo = gnugo_leaving_dead_stones
    lines = ["boardsize 9", "komi 6.5"] + [f"fixed_handicap {handicap}"] * (handicap > 0)
    for line in lines:
        gnugo(line)
    colours = cycle("wb" if handicap else "bw")
    while not all(line.endswith("PASS") for line in lines[-2:]):
        lines.append(f"play {(colour := next(colours))} {gnugo(f'genmove {colour}')[0]}")
    engine = told(*lines)
    for question in ("final_score", "final_status_list dead"):
        assert set(engine.answer(question.split()).split()) == set(gnugo(question))


def test_a_board_may_be_repeated_but_a_ko_not_retaken_at_once():
    engine = told(*drawn("..... ..... .XO.. XO.O. .XO.."), "play b C2")
    with pytest.raises(bm.BellmarkError, match="illegal move"):
        engine.answer(["play", "w", "B2"])
    for line in ("play w pass", "play b pass", "play w b2"):
        engine.answer(line.split())
    assert " 2 X O . O ." in engine.answer(["showboard"])
    assert engine.answer(["reg_genmove", "b"]) != "C2"


@pytest.mark.parametrize(
    ("header", "score"),
    [
        ("KM[375]", "W+7.5"),
        ("KM[375]RU[Chinese]AP[GNU Go:3.8]AP[foxwq]", "W+7.5"),
        ("KM[325]", "W+6.5"),
        ("KM[650]RU[Japanese]", "W+6.5"),
        ("KM[750]RU[Chinese]", "W+7.5"),
        ("KM[350]RU[Chinese]", "W+7"),
        ("KM[50]RU[Japanese]AP[GNU Go:3.8]AP[foxwq]", "W+0.5"),
        ("KM[50]", "W+50"),
        ("KM[3.75]", "W+7.5"),
        ("KM[6,5]", "W+6.5"),
        ("KM[-5.50]", "B+5.5"),
        ("KM[999]", None),
        ("KM[six]", None),
    ],
)
def test_a_records_komi_is_read_in_points_or_refused(tmp_path, header, score):
    (tmp_path / "game.sgf").write_text(f"(;GM[1]SZ[19]{header})")
    answers = []
    serve(new_engine(), [f"loadsgf {tmp_path / 'game.sgf'}", "final_score"], answers.append)
    assert f"= {score}\n" == answers[1] if score else answers[0] == "? cannot load file\n"


def test_no_bad_line_stops_the_engine():
    dialogue = {
        "1 protocol_version\r\n": "=1 2",
        "# a comment": None,
        "\tknown_command  genmove # why": "= true",
        "2 dance": "?2 unknown command",
        "3": "?3 unknown command",
        "boardsize 99": "? unacceptable size",
        "boardsize five": "? syntax error",
        "komi nan": "? syntax error",
        "undo": "? cannot undo",
        "play b": "? syntax error",
        "play red A1": "? syntax error",
        "play b \x00c3": "= ",
        "play W C3": "? illegal move",
        "play W T19": "? illegal move",
        "play black D3": "= ",
        "fixed_handicap 2": "? invalid number of stones",
        "set_free_handicap A1 A2": "? board not empty",
        "komi 3": "= ",
        "final_score": "= B+22",
        "time_settings 0 1 1": "= ",
        "time_left b 0 1": "= ",
        "play w pass": "= ",
        "play b pass": "= ",
        "play w A1": "= ",
        "9 final_score": "=9 B+22",
        "loadsgf no-such-file": "? cannot load file",
        "QUIT": "? unknown command",
        "clear_board": "= ",
        "place_free_handicap 25": "? invalid number of stones",
        "place_free_handicap 24": "= B2 D4 B4 D2",
        "quit": "= ",
        "name": None,
    }
    answers = []
    serve(new_engine(), dialogue, answers.append)
    assert answers == [f"{answer}\n" for answer in dialogue.values() if answer]


def test_a_proved_loss_is_resigned_however_few_the_simulations():
    game = bm.problem("go", size=5, komi=0.5)
    engine = Engine(game, bm.MCTS(simulations=20), 0, resigns=True)
    engine.answer(["set_free_handicap", *{*game.moves("")} - {"A1", "E5", "pass"}])
    assert engine.answer(["genmove", "w"]) == "resign"


def test_the_clock_cuts_a_search_short():
    engine = Engine(GO, bm.MCTS(simulations=10**12), seed=0)
    engine.answer(["time_settings", "0.5", "0", "0"])
    assert engine.answer(["genmove", "b"]) in GO.moves(GO.start())


@pytest.mark.parametrize("settings", [(60, 0, 0), (0, 5, 1), (0, 30, 10), (10, 20, 5), (1, 1, 1)])
def test_a_player_who_takes_its_allowance_never_runs_out(settings):
    clock, (left, period, stones), due = Clock(*settings), settings, 0
    for move in range(45):
        seconds = clock.allowance(81 - 2 * move)
        clock.charge(seconds)
        left -= seconds
        if left < 0 and not due:
            left, due = left + period, stones
        assert left > 0 < seconds
        if due:
            left, due = (period, stones) if due == 1 else (left, due - 1)


@pytest.mark.parametrize("settings", [(), (0, 1, 0), (600, 30, 0)])
def test_a_period_for_no_stones_is_no_limit(settings):
    assert Clock(*settings).allowance(81) is None


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "game.sgf").write_text(text, encoding)
    return list(GO.read_games(tmp_path / "game.sgf"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_sgf_gives_the_main_line(tmp_path, encoding):
    text = """From: René
    (;GM[1]SZ[5]PB[René]RE[W+R]AB[aa:ab] [ee]C[a \\] (;B[cc\\]) in
    a comment];W[cc](;B[bd];W[](;B[dd])(;B[ea]))(;B[ae]))
    (;SZ[5:5]RE[?];Black[cc];B[bb];W[tt];W[aa])"""
    first, second = read(tmp_path, text, encoding)
    assert GO.stones(first.start) == {"A5": 0, "A4": 0, "E1": 0}
    assert first[1:] == (("C3", "B2", "pass", "D2"), 1, True)
    assert GO.stones(second.start) == {"C3": 0}
    assert second[1:] == (("B4", "pass", "pass"), None, False)


@pytest.mark.parametrize(("charset", "name"), [("Shift_JIS", "十"), ("GBK", "誠"), ("Big5", "功")])
def test_half_a_character_is_not_taken_for_a_backslash(tmp_path, charset, name):
    assert name.encode(charset).endswith(b"\\")
    (record,) = read(tmp_path, f"(;CA[{charset}]SZ[5]PB[{name}]RE[B+R];B[cc])", charset)
    assert record[1:] == (("C3",), 0, True)


@pytest.mark.parametrize(
    ("written", "winner", "finished"),
    [
        *[(it, 0, True) for it in ("B+R", "b+3.5", "B+", "B", "Black+Time", "Black wins")],
        *[(it, 1, True) for it in ("W+0.5", "W + R", "White won by resignation")],
        *[(it, None, True) for it in ("0", "Draw", "Jigo")],
        *[(it, None, False) for it in ("Both lost", "Black resigned", "Win by Black", "Void")],
        *[(it, None, False) for it in ("Disqualified", "0-1", "?", "")],
    ],
)
def test_a_result_is_known_only_if_it_names_a_winner_or_a_draw(tmp_path, written, winner, finished):
    (record,) = read(tmp_path, f"(;SZ[5]RE[{written}];B[cc])")
    assert (record.winner, record.finished) == (winner, finished)


def test_written_games_read_back(tmp_path):
    start = GO.set_up(["B2", "D4"], ["C3"], player=1)
    games = bm.match(GO, "random", "random", games=4, seed=0, openings=[start, GO.start()]).games
    found = read(tmp_path, "".join(map(GO.sgf, games)))
    assert [(GO.stones(it.start), *it[1:]) for it in found] == [
        (GO.stones(it.start), *it[1:]) for it in games
    ]
    engine = new_engine()
    engine.answer(["loadsgf", str(tmp_path / "game.sgf"), "2"])
    assert engine.answer(["showboard"]) == "\n" + GO.show(GO.play(start, games[0].moves[0]))


def test_the_engine_loads_a_game_that_goes_on_after_two_passes(tmp_path):
    (record,) = read(tmp_path, "(;SZ[5]KM[2];B[];W[];B[aa];B[bb];AE[aa];W[cc])")
    assert record.moves == ("pass", "pass")
    engine, command = new_engine(), ["loadsgf", str(tmp_path / "game.sgf")]
    engine.answer([*command, "5"])
    with pytest.raises(bm.BellmarkError, match="cannot load file"):
        engine.answer(command)
    assert engine.answer(["final_status_list", "alive"]) == "B4 A5"
    assert engine.answer(["final_score"]) == "B+23"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no game"),
        ("(;SZ[5];B[aa]\n;W[bb", r"sgf:2: '\[bb' is out of place"),
        ("(;SZ[5];B[aa]", "ends in the middle"),
        ("(;B[aa])", "size 19, not 5"),
        ("\n(;SZ[5];B[aa];W[aa])", "sgf:2: Move 2: A5 is taken"),
        ("(;SZ[5];B[af])", "'af' is not a point"),
        ("(;SZ[5];B[aa])\n;W[bb])", r"sgf:2: ';W\[bb\]\)' is out of place"),
        ("(;SZ[5:7])", "size 5 × 7"),
        ("(;SZ[5]AB[aa]AW[ab][ba])", "no liberty"),
        ("(;GM[2]SZ[5])", "not Go"),
        pytest.param(f"(;SZ[5]{';B[]' * 5001})", "more than 5,000 moves", id="long"),
        pytest.param(f"(;SZ[5]C[{'!' * 2_000_000}])", "over 2 MB", id="large"),
    ],
)
def test_a_bad_record_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(bm.BellmarkError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "bad",
    [
        "(;SZ[9];B[aa])",
        "(;GM[2]SZ[5])",
        "(;SZ[5];B[aa];W[aa])",
        "(;SZ[5];B[aa](;W[bb])",
        "(;SZ[5];B[aa]);W[bb])",
        "(;SZ[5];B[aa]];W[bb])",
        "(;SZ[5];B[aa];W[b",
        "(;SZ[5];B[aa]C[cut off in a comm",
    ],
)
def test_a_bad_game_is_skipped_with_its_place(tmp_path, caplog, bad, place):
    games = ["(;GM[1]SZ[5];B[cc](;W[dd])(;W[ee]))", "(;PB[B]SZ[5];B[bb])"]
    games.insert(place, bad)
    assert [it.moves for it in read(tmp_path, "\n".join(games))] == [("C3", "D2"), ("B4",)]
    (message,) = caplog.messages
    assert "game.sgf:" in message


def test_the_planes_show_liberties_the_last_move_and_areas():
    state = GO.read("A5 B5 E1 C3 E2")  # White is to move.
    planes = encode_position(GO, GO.pack(state)).planes.reshape(5, 5, -1)[::-1]

    def marked(plane):
        return {f"{'ABCDE'[x]}{5 - y}" for y, x in np.argwhere(planes[..., plane] > 0)}

    assert (marked(2), marked(3)) == (set(), {"A5"})  # in atari: White's, then Black's
    assert (marked(10), marked(11), marked(12)) == ({"B5"}, set(), {"E1", "E2"})
    assert (marked(13), marked(14), marked(15)) == ({"E2"}, {"B5", "C3"}, set())


def test_the_extra_targets_are_ownership_and_the_score():
    state = GO.set_up([f"B{row}" for row in range(1, 6)], [f"D{row}" for row in range(1, 6)])
    targets = GO.extra_targets(state, 1)
    assert targets["ownership"].reshape(5, 5).tolist() == [[-1, -1, 0, 1, 1]] * 5
    assert targets["score"] == pytest.approx(np.arctan(0.5 / 10))
