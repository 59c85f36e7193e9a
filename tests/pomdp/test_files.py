import random

import numpy as np
import pytest

import bellmark as bm
from bellmark.core.objective import Objective
from bellmark.pomdp.search import search
from benchmarks import hidden_state

TIGER = """# Two doors.
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: hear-left hear-right
T: listen
identity
T: open-left uniform
T: open-right : * : * 0.5
O: * uniform
O: listen
0.85 0.15
0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: 2 : 1 : * : * -1e2
"""


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8", **options):
        (tmp_path / "model.pomdp").write_bytes(text.encode(encoding))
        return bm.from_pomdp(tmp_path / "model.pomdp", **options)

    return from_text


def dense(model):
    """Return the transitions, observation probabilities and rewards, by pair or by arrival."""
    rows, seen = model.mdp.rows, model.observation_rows
    moves = np.zeros((len(rows.reward), len(model.states)))
    moves[np.arange(len(moves)).repeat(np.diff(rows.first_outcome)), rows.next_state] = (
        rows.probability
    )
    signals = np.zeros((len(seen.first) - 1, len(model.observations)))
    signals[np.arange(len(signals)).repeat(np.diff(seen.first)), seen.observation] = (
        seen.probability
    )
    return moves, signals, model.mdp.sign * rows.reward


def bounds(model, seconds):
    _, lower, upper = search(model, model.mdp.objective, 0.001, seconds).history[-1]
    return lower, upper


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TIGER, "utf-8"),
        (TIGER.replace("\n", "\r\n"), "utf-8-sig"),
        (TIGER.replace("\n", "\r"), "utf-8"),
        (TIGER, "utf-16"),
        (TIGER.replace("Two doors.", "Deux portes, côté gauche: é"), "cp1252"),
        (TIGER.replace(" : ", ":").replace(": ", "\t:\xa0"), "utf-8"),
        (TIGER.replace(" -1", " - 1").replace("* 10", "* + 10"), "utf-8"),
        (" ".join(TIGER.splitlines()[1:]), "utf-8"),
        (TIGER.replace(":", "\n:\n"), "utf-8"),
    ],
)
def test_the_tiger_however_it_is_saved(read, text, encoding):
    model = read(text, encoding)
    np.testing.assert_allclose(
        np.hstack([*map(np.ravel, dense(model))]),
        np.hstack([*map(np.ravel, dense(bm.problem("tiger")))]),
    )
    assert model.start == {"left": 0.5, "right": 0.5}
    assert model.mdp.objective == Objective.given(0.95)


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("start: 0.25 0.75", {"left": 0.25, "right": 0.75}),
        ("start: 0 1", {"right": 1}),
        ("start: right", {"right": 1}),
        ("start: 0", {"left": 1}),
        ("start: uniform", {"left": 0.5, "right": 0.5}),
        ("start include: 0 right", {"left": 0.5, "right": 0.5}),
        ("start exclude: left", {"right": 1}),
    ],
)
def test_each_form_of_start_and_a_reset_to_it(read, line, start):
    model = read(TIGER.replace("T: listen", f"{line}\nT: listen") + "T: 1 : left reset")
    assert model.start == start
    assert model.update({"left": 1}, "open-left", "hear-left") == start


def test_options_replace_what_the_file_says(read):
    model = read(TIGER.replace("reward", "cost"), horizon=3, start="left")
    assert (model.mdp.minimize, model.mdp.objective.horizon, model.start) == (True, 3, {"left": 1})


@pytest.mark.parametrize("seed", range(20))
def test_later_entries_override_earlier_ones_as_in_dense_arrays(read, seed):
    rng, lines = np.random.default_rng(seed), ["states: 3 actions: 2 observations: 4"]
    tables = {"T": np.zeros((2, 3, 3)), "O": np.zeros((2, 3, 4)), "R": np.zeros((2, 3, 3, 4))}
    for step, name in enumerate("TO" + "TOR" * 8):
        shape = tables[name].shape
        named = rng.integers(len(shape) - 2, len(shape) + (name == "R"))
        index = ["*" if step < 2 or rng.random() < 0.4 else rng.integers(n) for n in shape[:named]]
        values = rng.integers(-3, 4, shape[named:])
        if name != "R":
            values = rng.multinomial(4, np.ones(shape[-1]) / shape[-1], shape[named:-1]) / 4
        tables[name][tuple(slice(None) if at == "*" else at for at in index)] = values
        lines += [f"{name}: {' : '.join(map(str, index))}", *map(str, np.ravel(values))]
    moves, signals, rewards = dense(read("\n".join(lines)))
    arrives = tables["T"].any(axis=1)[..., None]
    np.testing.assert_allclose(moves, tables["T"].swapaxes(0, 1).reshape(6, 3))
    np.testing.assert_allclose(signals, (tables["O"] * arrives).reshape(6, 4))
    np.testing.assert_allclose(rewards, np.einsum("ast,ato,asto->sa", *tables.values()).ravel())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.95", "0,95", r":2: '0,95' .* not a number"),
        ("0.95", "95", ":2: the discount is 95"),
        ("values:", "value:", r":3: 'value' does not start .* Did you mean 'values'"),
        ("reward", "profit", ":3: write 'values: reward'"),
        ("states: left right", "states: left left", ":4: 'left' is listed twice"),
        ("states: left right", "states: 99999999999999999999999", ":4: give from 1 to 1,000,000"),
        ("states: left right", "", ":7: add states:"),
        ("states: left right", "states: 100000", ":9: .* more than 30,000,000"),
        ("T: listen", "start: 0.5 0.6\nT: listen", ":7: the start sums to 1.1"),
        ("T: listen", "T: lisen", r":7: there is no action 'lisen'. Did you mean 'listen'"),
        ("T: listen\nidentity", "", r"pomdp: the T: .* 'listen' from the state 'left' sum to 0,"),
        ("* 0.5", "* 0.4", r":10: the T: .* 'open-right' .* sum to 0.8"),
        ("0.15 0.85", "0.15", ":12: this O statement needs 4 numbers and has 3"),
        ("0.15 0.85", "0.25 0.85", r":12: the O: .* into the state 'right' sum to 1.1"),
        ("0.15 0.85", "-0.15 1.15", ":12: the probability -0.15"),
        ("R: 2 : 1", "R: 2 : 2", ":18: there is no state '2'"),
        ("-1e2", "nan", ":18: 'nan'"),
        ("-1e2", ": * 1", ":18: write this as"),
        ("-1e2", "1\ndiscount: 1", ":19: move discount:"),
        (TIGER, "", ":1: there is no statement"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(read, old, new, message):
    with pytest.raises(bm.ModelError, match=message):
        read(TIGER.replace(old, new))


def test_damaged_files_are_read_or_refused(read):
    rng, words, refusals = random.Random(0), TIGER.replace("\n", " \n ").split(" "), []
    for _ in range(400):
        damaged = list(words)
        for _ in range(rng.randint(1, 3)):
            extra = ["", ":", "*", "-1", "1e999", "reset", "start", "include:", "²", "٣", "\0"]
            damaged[rng.randrange(len(words))] = rng.choice(rng.choice([words, extra]))
        try:
            assert np.allclose(dense(read(" ".join(damaged)))[0].sum(axis=1), 1)
        except bm.ModelError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert all("model.pomdp" in refusal for refusal in refusals)


def test_every_published_file_loads_and_agrees_with_sarsop(shared_data):
    models = {path.stem: bm.from_pomdp(path) for path in (shared_data / "pomdp").glob("*.pomdp")}
    for name, (low, high) in (hidden_state.SMALL | hidden_state.HARD).items():
        lower, upper = bounds(models[name], 0.2)
        printed = 5e-6 * abs(high)  # SARSOP's figures have six digits.
        assert lower <= high + printed, name
        assert upper >= low - printed, name


def test_the_tiger_is_worth_what_was_published():
    assert bounds(bm.problem("tiger"), 60) == pytest.approx((19.3714, 19.3714), abs=0.0011)


def test_an_inspection_by_bayes_rule():
    # New with probability 0.92 after a step. A report of level 1 is a mistake 0.1, or right 0.9.
    belief = bm.problem("inspection").update({0: 1}, "inspect", "level 1")
    assert belief == pytest.approx({0: 0.092 / 0.164, 1: 0.072 / 0.164})


def test_a_rock_check_is_less_reliable_from_afar():
    rover = bm.problem("rock-sample")
    belief = rover.update(rover.start, "check-1", "good")  # The rock is two cells south.
    assert len(rover.states) == 12_545
    good = sum(share for (_, _, rocks), share in belief.items() if rocks & 2)
    assert good == pytest.approx((1 + 2**-0.1) / 2)


def test_a_rover_on_its_only_rock_checks_it_first():
    # Check, then sample and leave if it is good, or else leave.
    worth = 0.95 * (0.5 * (10 + 0.95 * 10) + 0.5 * 10)
    rover = bm.problem("rock-sample", size=1, rocks=1)
    assert bounds(rover, 60) == pytest.approx((worth, worth), abs=0.001)


def test_a_lost_robot_finds_its_cell_from_the_walls():
    robot = bm.problem("robot", map="#####\n#..G#\n#####", slip=0, sensor_error=0.1)
    assert robot.start == {(1, 1): 0.5, (2, 1): 0.5}
    assert robot.update(robot.start, "up", "up down left") == pytest.approx(
        {(1, 1): 0.9, (2, 1): 0.1}
    )


def test_a_start_of_ones_and_zeros_is_probabilities_even_if_states_have_those_names(read):
    text = "states: 0 1 2\nactions: 1\nobservations: 1\nstart: 0 1 0\nT: * identity\nO: * uniform"
    assert read(text).start == {"1": 1.0}
