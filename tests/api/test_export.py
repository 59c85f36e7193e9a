"""Table policies, as files that read back to the same decisions."""

import csv
import zipfile

import polars as pl
import pytest

import bellmark as bm
from bellmark.models.policies.files import read_policy

LABELS = [
    *("=1+1", "'=1+1", "+1+1", "-1+1", "@SUM(A1)", "\uff1d1+1", "a;=1+1", 'a,"=1+1'),
    *("<script>alert(1)</script>", "<r><t>x</t></r>", "{=1+1}", "_x003D_1", "&amp;", "007"),
]


def named(labels):
    """In each state, the action of the same name pays, and leads on to the next."""

    def outcomes(state, action):
        return [(1, labels[labels.index(state) - 1], float(state == action))]

    return bm.from_function(outcomes, actions=labels, states=labels, discount=0.5)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_labels_read_back_from_a_solution_a_run_and_a_policy(tmp_path, suffix):
    mdp, path = named(LABELS), tmp_path / f"policy{suffix}"
    run = bm.learn(mdp, "q-learning", steps=50_000, seed=0)
    for result in bm.solve(mdp), run, run.policy:
        bm.export(result, path)
        assert read_policy(path, mdp) == {label: label for label in LABELS}


@pytest.mark.parametrize("separator", [",", ";"])
def test_no_cell_of_a_csv_begins_a_formula(tmp_path, separator):
    bm.export(bm.solve(named(LABELS[:6])), tmp_path / "policy.csv")
    with (tmp_path / "policy.csv").open(encoding="utf-8-sig") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert len(cells) >= 7
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@\uff1d"))]


def test_a_workbook_holds_labels_as_plain_text(tmp_path):
    bm.export(bm.solve(named(LABELS)), tmp_path / "policy.xlsx")
    with zipfile.ZipFile(tmp_path / "policy.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert not [tag for tag in ("<f>", "<f ", "<script", "<r>") if tag in sheet]
    assert pl.read_excel(tmp_path / "policy.xlsx")["state"].to_list() == LABELS


def test_a_workbook_is_sorted_keeps_every_digit_and_has_a_summary(tmp_path):
    def outcomes(stock, order):
        yield 1, stock, stock / 3, {"=1+1": 2.0}

    mdp = bm.from_function(outcomes, actions=[0], states=[10, 2, 1], start=2, discount=0.5)
    best, path = bm.solve(mdp), tmp_path / "policy.xlsx"
    bm.export(best, path)
    assert pl.read_excel(path).select("state", "value").rows() == [
        (stock, best.value(stock)) for stock in (1, 2, 10)
    ]
    rows = pl.read_excel(path, sheet_name="Summary", has_header=False).rows()
    figures = {row[0]: row[1] for row in rows}
    assert [float(figures[name]) for name in ("Value", "=1+1")] == pytest.approx([4 / 3, 4])
    assert figures["Column state"] == "stock"
    with zipfile.ZipFile(path) as book:
        assert b"#,##0.000" in book.read("xl/styles.xml")
        assert b"<f>" not in book.read("xl/worksheets/sheet2.xml")
    assert bm.evaluate(mdp, path).regret == 0


def test_a_policy_that_heeds_the_time_has_a_row_for_each_change(tmp_path):
    def outcomes(state, action):  # Saving gives up 1 now, and lets 3 be spent next time.
        return [(1, "rich", 0)] if action == "save" else [(1, "poor", 3 if state == "rich" else 1)]

    mdp = bm.from_function(outcomes, actions=["spend", "save"], states=["poor", "rich"], horizon=2)
    run = bm.learn(mdp, "q-learning", steps=5_000, seed=0)
    for result in bm.solve(mdp).policy, run:
        bm.export(result, tmp_path / "policy.csv")
        table = pl.read_csv(tmp_path / "policy.csv")
        assert table.select("time", "state", "action").rows() == [
            (0, "poor", "save"),
            (0, "rich", "spend"),
            (1, "poor", "spend"),
        ]
        assert bm.evaluate(mdp, tmp_path / "policy.csv").regret == 0
    assert table["value"].to_list() == pytest.approx([3, 4, 1], abs=0.05)


def test_a_run_in_an_environment_lists_the_states_it_met(tmp_path):
    run = bm.learn("Blackjack-v1", "q-learning", steps=2_000, seed=0, discount=1)
    bm.export(run, tmp_path / "policy.parquet")
    rows = pl.read_parquet(tmp_path / "policy.parquet").rows()
    assert len(rows) > 100
    for *state, action, value in rows:
        assert (action, value) == (run.policy(tuple(state)), run.value(tuple(state)))


def test_an_agent_is_never_listed_with_an_action_that_was_not_on_offer(tmp_path):
    agent = bm.Agent({"shop": ["buy", "=leave"], "home": ["rest"]}.get, seed=0)
    agent.observe("shop", "=leave", 1.0, "home")
    bm.export(agent, tmp_path / "policy.xlsx")
    table = pl.read_excel(tmp_path / "policy.xlsx")
    assert table.select("state", "action").rows() == [("shop", "=leave"), ("home", "rest")]


def test_a_bandit_run_lists_its_arms(tmp_path):
    run = bm.learn(bm.bernoulli_arms([0.0, 1.0]), "ucb1", steps=100, seed=0)
    bm.export(run, tmp_path / "arms.csv")
    assert pl.read_csv(tmp_path / "arms.csv").rows() == [(0, 0.0, False), (1, 1.0, True)]


def test_a_prediction_lists_its_values(tmp_path):
    mdp = named(["a", "b"])
    run = bm.learn(mdp, "td", policy=lambda state: state, steps=500, seed=0, out=tmp_path / "run")
    bm.export(tmp_path / "run", tmp_path / "values.parquet")
    assert pl.read_parquet(tmp_path / "values.parquet").rows() == [
        (state, run.value(state)) for state in "ab"
    ]


def test_no_table_replaces_a_file_of_a_saved_folder(tmp_path):
    run = bm.learn(named(["a", "b"]), "q-learning", steps=100, seed=0, out=tmp_path)
    with pytest.raises(bm.BellmarkError, match="part of a saved folder"):
        bm.export(run, tmp_path / "curve.parquet")
    bm.export(run, tmp_path / "policy.parquet")
    assert bm.load(tmp_path).curve.equals(run.curve)


def test_refusals_give_the_remedy_and_write_nothing(tmp_path):
    solution = bm.solve(named(["a", "b"]))
    tiled = bm.learn("MountainCar-v0", "q-learning", steps=10, seed=0, discount=1)
    for result, name, message in [
        (solution, "policy.onnx", r"is a table. Name a file that ends in \.csv"),
        (solution, "policy.txt", r"must end in \.csv, .*\.onnx"),
        (solution.mdp, "policy.csv", "not a policy"),
        (tiled, "policy.csv", "served from Python"),
        (solution, "policy\0.csv", "must be the name of a file"),
        (bm.solve(named(["a" * 40_000])), "policy.xlsx", "holds 32,767 characters"),
    ]:
        with pytest.raises(bm.BellmarkError, match=message):
            bm.export(result, tmp_path / name)
    assert not list(tmp_path.iterdir())
