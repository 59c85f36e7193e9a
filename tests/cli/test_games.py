import json
import subprocess
import sys

import pytest


def run(*arguments, typed=b""):
    command = [sys.executable, "-m", "bellmark", *arguments]
    done = subprocess.run(command, input=typed, capture_output=True)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_plan_prints_the_action_and_its_value():
    _, printed, _ = run("plan", "connect-four", "--position", "445566", "--json")
    found = json.loads(printed)
    assert (found["action"] in (3, 7), found["value"], found["proved"]) == (True, 1, True)


def test_plan_takes_a_model_and_its_state():
    _, printed, _ = run("plan", "maze", "--position", "2", "--simulations", "1e4", "--seed", "0")
    assert printed.split()[:4] == ["Action", "right", "Value", "90"]


def test_plan_says_when_it_has_no_value():
    _, printed, _ = run("plan", "replacement", "--horizon", "1000000", "--simulations", "20")
    assert "not known" in printed
    assert printed.split()[-6:-4] == ["action", "visits"]


def test_a_person_plays_and_may_mistype():
    typed = b"\xff\nundo\n3\nundo\nhint\n3\n6\n7\n8\n9\n"
    status, printed, _ = run(
        "play", "tic-tac-toe", "--position", "152", "--searcher", "mcts", typed=typed
    )
    assert status == 0
    assert "is not a legal move" in printed
    assert "There is no move to take back." in printed
    assert "I would play 3." in printed
    assert printed.splitlines()[-1] in ("X has won.", "It is a draw.")


def test_match_reports_the_first_players_score():
    options = "--games", "4", "--openings", "0", "--json"
    _, printed, _ = run(
        "match", "tic-tac-toe", "mcts", "mcts:simulations=5000", *options, "--seed", "0"
    )
    assert json.loads(printed)["draws"] == 4


def test_a_person_plays_a_game_with_dice_to_its_end():
    options = "--set", "target=10", "--simulations", "100", "--seed", "0"
    status, printed, _ = run("play", "pig", *options, typed=b"roll\n" * 50)
    assert (status, "Chance gives" in printed, printed.endswith("has won.\n")) == (0, True, True)


def test_match_scores_one_player():
    found = json.loads(run("match", "2048", "random", "--games", "5", "--seed", "0", "--json")[1])
    assert found["mean"] == pytest.approx(sum(found["scores"]) / 5)
    assert found["interval"][0] < found["mean"] < found["interval"][1]


def test_gtp_answers_on_standard_output():
    typed = b"\xff\xfe\nboardsize 5\nplay b C3\nplay w pass\n7 genmove b\n"
    status, printed, _ = run("gtp", "--simulations", "500", typed=typed)
    assert (status, printed) == (0, "? unknown command\n\n" + "= \n\n" * 3 + "=7 pass\n\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "connect-four", "--position", "1111111"], "Column 1 is full"),
        (["plan", "go", "--depth", "2", "--simulations", "9"], "MCTS has no setting 'depth'"),
        (["play", "maze"], "maze is not a game"),
        (["solve", "tic-tac-toe"], "plan"),
        (["evaluate", "tic-tac-toe", "--policy", "examples/machine.csv"], "match"),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    status, _, complaint = run(*arguments)
    assert (status, message in complaint, "Traceback" in complaint) == (2, True, False)
