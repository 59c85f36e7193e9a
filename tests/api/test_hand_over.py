"""From a table in the user's own words to a rule, a report and a workbook."""

import fastexcel
import polars as pl
import pytest

import bellmark as bm
from bellmark.cli.options.limits import read_limits
from bellmark.core.trees.cases import without_idle_levels
from bellmark.core.trees.features import Features
from bellmark.core.trees.nodes import Leaf, Level, Split
from bellmark.core.trees.nodes import Test as Threshold

HEADINGS = {"state": "Stock", "action": "Order"}
# One part is needed at each step. It costs 3, and to go without costs 1.
ROWS = pl.DataFrame(
    [(0, 0, 0, 1, 1, 1), (0, 1, 0, 1, 3, 0), (1, 0, 0, 1, 0, 0)],
    ["Stock", "Order", "next_state", "probability", "cost", "lost"],
    orient="row",
)


@pytest.fixture
def depot():
    return bm.from_table(ROWS, columns=HEADINGS, measures=["lost"], start=0, discount=0.5)


@pytest.mark.parametrize("build", [bm.from_table, bm.from_logs])
def test_a_policy_file_may_have_the_headings_of_the_model(build):
    model = build(ROWS, columns=HEADINGS, start=0, discount=0.5)
    today = pl.DataFrame({"Stock": [0, 1], "Order": [1, 0]})
    assert bm.evaluate(model, today).mean == pytest.approx(6)
    with pytest.raises(bm.BellmarkError, match=r"with the heading 'action'\.$"):
        bm.evaluate(model, today.rename({"Order": "Buy"}))


def test_a_report_sets_a_rule_within_limits_beside_the_current_policy(depot, tmp_path):
    careful = bm.solve(depot, at_most={"lost": 0.5})
    rule, path = bm.simplify(careful, leaves=2), tmp_path / "page.html"
    assert str(rule) == "if Stock <= 0: Order 1; else: Order 0"
    assert rule.regret == pytest.approx(1)
    bm.report(bm.evaluate(depot, {0: 0}), path, rule=rule)
    loss = "It loses 4 (200%) against the best policy with no limits, and keeps lost at most 0.5."
    assert loss in path.read_text(encoding="utf-8")
    for other in [bm.solve(depot, discount=0.9), bm.solve(depot, at_most={"lost": 0.1})]:
        with pytest.raises(bm.BellmarkError, match="another model, objective or limits"):
            bm.report(other, path, rule=rule)


def test_the_workbook_of_an_evaluation_has_the_measures_of_the_best_policy_too(depot, tmp_path):
    bm.export(bm.evaluate(depot, {0: 1}), path := tmp_path / "today.xlsx")
    rows = fastexcel.read_excel(path).load_sheet("Summary", header_row=None).to_polars().rows()
    lost = {note.split(",")[0]: float(total) for name, total, note in rows if name == "lost"}
    assert lost == pytest.approx({"under the current policy": 0, "under the best policy": 2})


def test_a_level_that_always_gives_one_action_becomes_that_action(depot):
    features, up_to_one = Features(depot, None), Leaf(0, (Level(0, 0, 1, 1.0),))
    assert without_idle_levels(features, up_to_one) == up_to_one
    tree = Split(Threshold(0, 0.0), up_to_one, up_to_one)
    assert without_idle_levels(features, tree) == Split(tree.test, Leaf(1), Leaf(0))


def test_a_limit_on_the_command_line_may_be_a_percentage():
    assert read_limits("--at-least", ["served=97.5%"]) == {"served": 0.975}
