"""Whatever is saved is the same when it is loaded, and other tools read it too."""

import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bellmark as bm
from bellmark.core.learning.snapshot import named_arrays
from bellmark.problems.catalogue import GAMES, PROBLEMS
from bellmark.store.encoding.values import decode, encode

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def reopened(tmp_path_factory):
    def through_a_folder(thing):
        bm.save(thing, path := tmp_path_factory.mktemp("saved"))
        return bm.load(path)

    return through_a_folder


def assert_same_model(one, other):
    assert (one.states, one.actions) == (other.states, other.actions)
    for name in "objective", "minimize", "reward_error":
        assert getattr(one, name) == getattr(other, name)
    assert one.notes.keys() == other.notes.keys()
    np.testing.assert_equal(named_arrays(vars(one)), named_arrays(vars(other)))


def seasons(stock, order, time):
    yield 0.5, stock + order, -order * (1 + time % 3)
    yield 0.5, max(stock + order - 1, 0), 3 * (stock + order > 0) - order


def growing():
    return bm.from_function(seasons, actions=[0, 1], start=0, horizon=6)


def fleet():
    return bm.from_logs(EXAMPLES / "fleet.csv", unit="machine", time="week", discount=0.9)


@pytest.mark.parametrize("name", [it for it in PROBLEMS if it not in GAMES])
def test_every_built_in_model(name, reopened):
    model = bm.problem(name)
    if isinstance(model, bm.MDP):
        assert_same_model(reopened(model), model)
    elif isinstance(model, bm.POMDP):
        loaded = reopened(model)
        assert_same_model(loaded.mdp, model.mdp)
        assert loaded.observations == model.observations
        np.testing.assert_equal(loaded.observation_rows, model.observation_rows)
    elif isinstance(model, bm.BanditProblem):
        np.testing.assert_equal(
            named_arrays(reopened(model).distributions), named_arrays(model.distributions)
        )
    else:
        with pytest.raises(bm.BellmarkError, match="cannot be saved"):
            reopened(model)


SOLVED = {
    "discounted": lambda: bm.solve(bm.from_table(EXAMPLES / "machine.csv"), discount=0.95),
    "total": lambda: bm.solve(bm.problem("gridworld")),
    "infinite": lambda: bm.solve(bm.problem("hunger"), discount=1),
    "average": lambda: bm.solve(bm.problem("recycling-robot"), average=True),
    "horizon": lambda: bm.solve(bm.problem("gridworld"), horizon=900, final_reward={(1, 1): 1}),
    "changing": lambda: bm.solve(growing()),
    "map": lambda: bm.solve(bm.from_map(EXAMPLES / "rooms.maze", slip=0.2)),
    "table of an environment": lambda: bm.solve(bm.from_gymnasium("FrozenLake-v1"), discount=0.9),
}


@pytest.mark.parametrize("case", SOLVED)
def test_a_solution_of_every_kind(case, reopened):
    loaded = reopened(solution := SOLVED[case]())
    assert_same_model(loaded.mdp, solution.mdp)
    assert loaded.to_frame().equals(solution.to_frame())
    assert (repr(loaded), loaded.error_bound) == (repr(solution), solution.error_bound)
    assert [it[:3] for it in loaded.history] == [it[:3] for it in solution.history]
    assert loaded.q(first := solution.mdp.states[0]) == solution.q(first)
    np.testing.assert_equal(loaded.policy.choices, solution.policy.choices)


def test_a_long_timeline_is_recomputed(reopened, monkeypatch):
    monkeypatch.setattr("bellmark.store.kinds.solutions._MAX_STORED", 1)
    for solution in SOLVED["horizon"](), SOLVED["changing"]():
        assert reopened(solution).to_frame().equals(solution.to_frame())


def test_what_a_builder_knew_beyond_the_numbers_still_works(reopened):
    solution, market = bm.solve(fleet()), bm.problem("trading")
    one, other = (bm.resample(it, resamples=40, seed=0) for it in (reopened(solution), solution))
    assert one.to_frame().equals(other.to_frame())
    one, other = (bm.backtest(it, lambda _: "long") for it in (reopened(market), market))
    assert one.to_frame().equals(other.to_frame())


def at_random(state):
    legal = bm.problem("gridworld").legal_actions(state)
    return dict.fromkeys(legal, 1 / len(legal))


EVALUATED = {
    "mixed": lambda: bm.evaluate("gridworld", at_random),
    "by time": lambda: bm.evaluate(growing(), lambda _, time: int(time in (2, 3))),
    "simulated": lambda: bm.evaluate("CartPole-v1", lambda _: 0, episodes=3, seed=0),
}


@pytest.mark.parametrize("case", EVALUATED)
def test_an_evaluation(case, reopened):
    loaded = reopened(evaluation := EVALUATED[case]())
    assert (repr(loaded), loaded.interval) == (repr(evaluation), evaluation.interval)
    assert loaded.to_frame().equals(evaluation.to_frame())


def test_a_plan_a_frame_and_a_policy(reopened):
    plan = bm.Plan(action=(1, "a"), value=np.inf, line=((1, "a"), 2), visits={(1, "a"): 3})
    assert reopened(plan) == plan
    solution = SOLVED["total"]()
    assert reopened(solution.to_frame()).equals(solution.to_frame())
    states = list(solution.mdp.states)
    assert list(reopened(solution.policy).batch(states)) == list(solution.policy.batch(states))


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        ("runs/first", "path second"),
        (lambda state: 0, "solution, run or evaluation"),
        (bm.Sarsa(), "model, solution"),
        (pl.DataFrame({"x": [object()]}), "Python objects"),
    ],
)
def test_anything_else_is_refused_and_nothing_is_written(thing, message, tmp_path):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.save(thing, tmp_path / "new")
    assert not list(tmp_path.iterdir())


class Weather(Enum):
    WET = 1


class Gear(IntEnum):
    LOW = 1


class Cell(NamedTuple):
    row: int
    column: int


@dataclass(frozen=True)
class Shelf:
    stock: int
    where: Cell


ODD = [
    *(Weather.WET, Gear.LOW, Cell(1, 2), Shelf(3, Cell(0, 0)), frozenset({1, "a"}), b"\xff", None),
    *(date(2020, 2, 29), datetime(2020, 1, 1, tzinfo=UTC), timedelta(1.5), UUID(int=5), 2j),
    *(Decimal("2.10"), Fraction(1, 3), np.inf, np.float32(0.1), 2**80, "1", "=1+1", "\n", ()),
]


def test_the_users_labels_find_their_states_though_their_classes_are_not_saved(reopened):
    def outcomes(state, action):
        yield 1.0, state, list(map(repr, ODD)).index(repr(state)) * (action is Weather.WET)

    model = bm.from_function(outcomes, states=ODD, actions=["dry", Weather.WET], discount=0)
    loaded = reopened(reopened(bm.solve(model)))
    assert list(map(loaded.value, ODD)) == list(range(len(ODD)))
    assert loaded.policy(Shelf(3, Cell(0, 0))) == Weather.WET
    assert bm.evaluate(model, loaded.policy).worst_regret == 0


def test_a_label_that_only_code_could_restore_is_refused_before_learning(tmp_path):
    only = object()
    model = bm.from_function(lambda *_: [(1.0, only, 0)], actions=[0], start=only, discount=0.5)
    with pytest.raises(bm.BellmarkError, match="Label states and actions with"):
        bm.learn(model, steps=10**12, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.recursive(ATOMS, lambda it: st.lists(it) | st.lists(it).map(tuple), max_leaves=8))
def test_any_plain_value_survives_strict_json(value):
    assert repr(decode(json.loads(json.dumps(encode(value), allow_nan=False)))) == repr(value)


OTHER_TOOLS = """
import json, sys
import duckdb, pandas, safetensors.numpy
sys.modules["bellmark"] = None
about = duckdb.sql("SELECT algorithm, settings.step_size, seed FROM 'runs/*/bellmark.json'")
rows = duckdb.sql("SELECT count(*), max(step) FROM 'runs/*/curve.parquet'")
best = duckdb.sql("SELECT state, action FROM 'best/solution.parquet' ORDER BY value LIMIT 1")
print(json.dumps([
    sorted(about.fetchall()), rows.fetchall(), best.fetchall(),
    pandas.read_json("runs/0/bellmark.json", typ="series")["steps"],
    duckdb.read_parquet("runs/1/curve.parquet").df()["regret"].tolist(),
    safetensors.numpy.load_file("runs/1/policy.safetensors")["values"].tolist(),
]))
"""


def test_duckdb_and_pandas_read_a_folder_without_bellmark(tmp_path):
    for seed in 0, 1:
        options = {"steps": 100, "checkpoints": 4, "out": tmp_path / "runs" / str(seed)}
        run = bm.learn("maze", bm.Sarsa(step_size=0.5), seed=seed, **options)
    bm.save(SOLVED["discounted"](), tmp_path / "best")
    printed = subprocess.check_output([sys.executable, "-c", OTHER_TOOLS], cwd=tmp_path)
    assert json.loads(printed) == [
        [["sarsa", 0.5, 0], ["sarsa", 0.5, 1]],
        [[8, 100]],
        [["new", "run"]],
        100,
        run.curve["regret"].to_list(),
        list(map(run.value, run.problem.states)),
    ]
