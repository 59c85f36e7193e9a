import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellmark as bm
from bellmark.core.label_parts import state_parts


class Shelf(NamedTuple):
    stock: int
    season: int


@dataclass(frozen=True)
class Store:
    stock: int
    season: int


def shop(kind, **keywords):
    def outcomes(state, order):
        yield 1, kind(min(state.stock + order, 2), 1 - state.season), state.stock - order

    return bm.from_function(outcomes, [0, 1], start=kind(0, 0), discount=0.9, **keywords)


def columns_of(mdp):
    return {part.name: part.values.tolist() for part in state_parts(mdp)}


@pytest.mark.parametrize("kind", [Shelf, Store])
def test_names_reach_frames_and_survive_saving_and_exporting(kind, tmp_path):
    best = bm.solve(model := shop(kind))
    assert columns_of(model)["stock"] == [state.stock for state in model.states]
    bm.save(best, tmp_path / "saved")
    loaded = bm.load(tmp_path / "saved")
    assert loaded.to_frame().columns[:3] == ["stock", "season", "action"]
    assert loaded.policy(kind(1, 0)) == best.policy({"season": 0, "stock": 1}) == 1
    bm.export(loaded, tmp_path / "policy.csv")
    assert bm.evaluate(model, tmp_path / "policy.csv").values == pytest.approx(best.values)


def test_compiled_functions_keep_the_names(tmp_path):
    @numba.njit
    def outcomes(state, order):
        yield 1.0, Shelf(min(state.stock + order, 2), 1 - state.season), state.stock - order

    model = bm.from_function(outcomes, [0, 1], start=Shelf(0, 0), discount=0.9)
    bm.save(model, tmp_path / "saved")
    assert repr(bm.load(tmp_path / "saved").states) == repr(shop(Shelf).states)


def test_sampled_episodes_have_the_parts_as_a_log_does():
    steps = bm.evaluate(shop(Store), lambda state: 1).sample(1, seed=0, max_steps=4)
    assert steps["next_stock"].to_list() == [1, 2, 2, 2]
    assert bm.from_logs(steps, columns={"state": ["stock", "season"]}).states[1] == (1, 1)


@pytest.mark.parametrize(
    ("name", "parameters", "names"),
    [
        ("inventory", {"demand": 1}, ["on_hand", "due_in_1"]),
        ("queue", {"capacity": 1}, ["queue_1", "queue_2"]),
        ("cliff", {}, ["x", "y"]),
        ("gridworld", {}, ["state", "x", "y"]),
    ],
)
def test_built_in_problems_name_their_parts(name, parameters, names, tmp_path):
    best = bm.solve(bm.problem(name, **parameters), discount=0.5)
    bm.save(best, tmp_path / "saved")
    loaded = bm.load(tmp_path / "saved")
    assert repr(loaded.mdp.states) == repr(pickle.loads(pickle.dumps(best.mdp.states)))
    assert loaded.value((1, 1)) == best.value("(1, 1)")
    frame = loaded.to_frame()
    assert frame.columns[: len(names) + 1] == [*names, "action"]
    by_number = frame.rename({names[-2]: "state_0", names[-1]: "state_1"})
    for table in (frame, by_number):
        assert bm.evaluate(best.mdp, table, discount=0.5).values == pytest.approx(
            best.values, abs=2e-6
        )


def test_an_error_shows_the_names():
    with pytest.raises(bm.BellmarkError, match=r"\(on_hand=0, due_in_1=0\)"):
        bm.evaluate(bm.problem("inventory", demand=1), lambda state: 99)


def test_numbered_cells_have_a_row_and_a_column():
    lake = columns_of(bm.from_gymnasium("FrozenLake-v1", desc=["SFF", "HFG"]))
    assert lake == {"row": [0, 0, 0, 1, 1, 1], "column": [0, 1, 2, 0, 1, 2]}


LOG = """Stock level,price,action,reward,next stock level,price_next,done
0,low,buy,-1,1,high,
1,high,sell,5,0,low,
1,high,sell,3,,,yes
0,low,buy,-1,1,high,
"""
PARTS = {"state": ["Stock level", "price"]}


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "log.csv").write_text(LOG)
    return path


@pytest.mark.parametrize("read", [str, pl.read_csv, pd.read_csv])
def test_a_logs_state_spans_columns(log, read, tmp_path):
    model = bm.from_logs(read(log), columns=PARTS, start=(0, "low"), discount=1)
    best = bm.solve(model)
    # A round earns 4 - 1, and there are two rounds on average.
    assert best.value((0, "low")) == pytest.approx(6)
    assert best.policy((1.0, "high")) == best.policy("price=high, Stock level=1") == "sell"
    assert model.states[1].price == "high"
    assert best.to_frame()["price"].to_list() == ["low", "high", None]
    bm.export(best, tmp_path / "policy.csv")
    (typed := tmp_path / "typed.csv").write_text(
        "price,stock level,action\nlow,0,buy\nhigh,1,sell\n"
    )
    for policy in (tmp_path / "policy.csv", typed):
        assert bm.evaluate(model, policy).value((1, "high")) == pytest.approx(7)


@pytest.mark.parametrize("seed", range(3))
def test_histories_in_columns_give_the_same_model_as_in_one(seed):
    age, wear, action = np.random.default_rng(seed).integers(3, size=(3, 400))
    shared = {"action": action, "reward": age - wear * action, "unit": np.arange(400) % 2}
    split = pl.DataFrame({"age": age, "wear": wear, **shared})
    split = bm.from_logs(split, unit="unit", columns={"state": ["age", "wear"]})
    joined = bm.from_logs(pl.DataFrame({"state": 3 * age + wear, **shared}), unit="unit")
    assert [3 * state.age + state.wear for state in split.states] == list(joined.states)
    assert split.notes["counts"].tolist() == joined.notes["counts"].tolist()
    assert split.rows.probability.tolist() == joined.rows.probability.tolist()


def test_a_tables_states_and_actions_span_columns():
    rows = [(0, 0, "a", 1, 0, 1, 1.0, 2.0), (0, 1, "b", 2, 0, 0, 1.0, 4.0)]
    table = pl.DataFrame(
        rows, ["x", "y", "to", "speed", "u", "v", "probability", "reward"], orient="row"
    )
    columns = {"state": ["x", "y"], "action": ["to", "speed"], "next_state": ["u", "v"]}
    best = bm.solve(bm.from_table(table, columns=columns), discount=0.5)
    assert best.value((0, 0)) == pytest.approx((2 + 0.5 * 4) / 0.75)
    assert repr(best.policy((0, 1))) == "(to='b', speed=2)"


@pytest.mark.parametrize(
    ("old", "new", "columns", "message"),
    [
        ("", "", {}, "spans several columns"),
        ("", "", {"state": "price,stock"}, "no column 'stock' among"),
        ("", "", {"state": ["price", "Price"]}, "each of them once"),
        ("", "", PARTS | {"next_state": "price_next"}, "as many"),
        ("", "", PARTS | {"reward": ["a", "b"]}, "Give one"),
        ("price_next", "then", PARTS, "no column 'next_price' or 'price_next'"),
        ("1,high,sell,5", "1,,sell,5", PARTS, "csv:3: the state's price is empty"),
        ("5,0,low", "5,0,Low", PARTS, "both the state's price 'low' and"),
        ("5,0,low", "5,2,low", PARTS, r"state \(Stock level='2', price='low'\)"),
    ],
)
def test_faults_in_the_columns_are_named(log, old, new, columns, message):
    log.write_text(LOG.replace(old, new))
    with pytest.raises(bm.ModelError, match=message):
        bm.from_logs(log, columns=columns)
