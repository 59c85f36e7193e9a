"""Reports: one page, which holds the result's own figures, and the user's labels as text."""

import base64
import re
from dataclasses import replace
from html.parser import HTMLParser

import gymnasium
import numpy as np
import polars as pl
import pytest

import bellmark as bm
from bellmark.api.reporting.differences import differences
from bellmark.api.reporting.tables import sorted_by_state
from bellmark.core.number_text import column_texts
from bellmark.core.objective import Discounted

LABELS = ["=1+1", "<script>alert(1)</script>", "</td><img src=x onerror=alert(1)>", "&amp;", "$a^$"]
TAGS = {
    *("html", "head", "meta", "link", "title", "style", "body", "h1", "h2", "p", "div", "img"),
    *("dl", "dt", "dd", "strong", "small", "details", "summary"),
    *("table", "thead", "tbody", "tr", "th", "td"),
}


class Page(HTMLParser):
    """What a reader sees. Reading it checks that it has no script and needs no other file."""

    def __init__(self, path):
        super().__init__()
        self.texts, self.pictures, self.rows = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert tag in TAGS
        assert not [name for name in attributes if name.startswith("on")]
        assert all(attributes.get(name, "data:").startswith("data:") for name in ("src", "href"))
        if tag == "img":
            assert base64.b64decode(attributes["src"].partition(",")[2]).startswith(b"\x89PNG")
            self.pictures.append(attributes["alt"])
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, text):
        self.texts.append(text)
        if self.lasttag in ("td", "th"):
            self.rows[-1].append(text)

    def after(self, name):
        return self.texts[self.texts.index(name) + 1]


@pytest.fixture
def reported(tmp_path):
    def page_of(result, **options):
        bm.report(result, tmp_path / "page.html", **options)
        return Page(tmp_path / "page.html")

    return page_of


def ring(labels):
    """In each state the action of the same name pays 1, so every value is 1 / (1 - 0.5)."""

    def outcomes(state, action):
        return [(1, labels[labels.index(state) - 1], float(state == action))]

    return bm.from_function(outcomes, actions=labels, states=labels, discount=0.5)


def test_a_solution_shows_its_policy_and_keeps_labels_as_text(reported, tmp_path):
    bm.save(bm.solve(ring(LABELS)), tmp_path / "solution")
    page = reported(tmp_path / "solution", title=LABELS[1])
    assert [row[:3] for row in page.rows[1:]] == [[label, label, "2"] for label in LABELS]
    assert page.texts.count(LABELS[1]) >= 4
    assert page.after("Value") == "2"
    assert page.pictures == ["Optimal policy, discounted by 0.5"]


def test_a_bound_is_never_rounded_down(reported):
    page = reported(replace(bm.solve(ring(["a", "b"])), error_bound=0.121))
    assert page.after("Distance from the optimum") == "≤ 0.13"
    assert "NOT within" in page.after("≤ 0.13")


def test_a_long_table_is_cut_and_says_so(reported):
    page = reported(bm.solve(bm.problem("robot")))
    assert len(page.rows) - 1 == len(bm.problem("robot").states)
    line = bm.from_function(
        lambda at, _: [(1, min(at + 1, 1200), 1)], actions=[0], start=0, discount=0.5
    )
    page = reported(bm.solve(line))
    assert len(page.rows) == 1 + 1000
    assert "These are the first 1,000 of 1,201 rows." in page.texts


def shop():
    """Selling earns 4 a step. Waiting earns 1 at 0 and 3 at 1. The states 0 and 1 take turns."""

    def outcomes(day, task):
        earned = 4 if task == "sell" else [1, 3, -90][day]
        yield 1, int(day == 0), earned, {"sales": float(task == "sell")}

    return bm.from_function(outcomes, actions=["wait", "sell"], states=[2, 1, 0], start=0)


@pytest.mark.parametrize(
    ("objective", "figures", "losses"),
    [
        # The visits are 4/3 and 2/3, and each loses 3 and 1.
        ({"discount": 0.5}, ["3.333", "8.000", "4.667"], [4, 2 / 3]),
        ({"average": True}, ["2", "4", "2"], [1.5, 0.5]),
        ({"horizon": 3}, ["5", "12", "7"], [6, 1]),
    ],
)
def test_an_evaluation_splits_the_gap_among_the_states_reached(
    reported, objective, figures, losses
):
    page = reported(bm.evaluate(shop(), lambda _: "wait", **objective), rule=0)
    names = ["Current policy", "Best policy", "The change is worth"]
    assert [page.after(name) for name in names] == figures
    sales = next(row for row in page.rows if row[0] == "sales")
    assert [float(cell) for cell in sales[1:]] == [0, float(figures[1]) / 4, float(figures[1]) / 4]
    rows = [row for row in page.rows if row[-1].endswith("%")]
    assert [(row[0], *row[-4:-2]) for row in rows] == [("0", "wait", "sell"), ("1", "wait", "sell")]
    assert [float(row[-2]) for row in rows] == pytest.approx(losses, abs=1e-3)


def test_the_losses_add_up_in_continuous_time():
    # It fails at rate 1 and earns 6 while up. A repair has rate 1, or rate 3 at a cost of 1.
    def events(state, action):
        rate, reward = (1, 0) if state == "up" else {"slow": (1, 0), "fast": (3, -1)}[action]
        return [(rate, "down" if state == "up" else "up", reward)]

    mdp = bm.from_rates(
        events, ["slow", "fast"], reward_rate=lambda state, _: 6 * (state == "up"), start="up"
    )
    for objective in {"discount": 0.5}, {"average": True}:
        found = differences(slow := bm.evaluate(mdp, lambda _: "slow", **objective))
        assert found.adds_up
        assert found.amounts == pytest.approx([0, slow.regret])
    assert slow.regret == pytest.approx(3.75 - 3)


def test_a_report_opens_with_the_money_and_the_shortest_good_rule(reported):
    page = reported(bm.solve(shop(), discount=0.5))
    assert page.texts.index("Value") < page.texts.index("always: sell") < page.texts.index("Policy")
    assert "This rule's value is 8. It loses nothing against the best policy." in page.texts
    assert [row[0] for row in page.rows[-4:]] == ["day", "0", "1", "2"]


def test_the_changes_that_a_log_supports_come_before_the_policy(reported):
    # Each action is taken half of the time, so always calling gains about 4.5.
    rewards = np.tile([1.0, 10.0], 100) + np.random.default_rng(0).normal(0, 0.1, 200)
    steps = {"state": "lead", "action": ["mail", "call"] * 100, "next_state": "end", "done": True}
    mdp = bm.from_logs(pl.DataFrame({"reward": rewards} | steps), discount=0.9, start="lead")
    for result in bm.solve(mdp), bm.improve(mdp):
        page = reported(result)
        assert float(page.after("Expected gain")) == pytest.approx(4.5, abs=0.1)
        assert page.rows[1][:3] == ["lead", "mail", "call"]


def test_a_poor_rule_is_shown_only_if_asked_for(reported):
    best = bm.solve(ring(list("abcdefghij")))
    assert any(text.startswith("No rule of up to 6 lines") for text in reported(best).texts)
    # One action pays in one state of ten, so it earns 0.2 of 2.
    assert any("It loses 1.8 (90%)" in text for text in reported(best, rule=1).texts)


@pytest.mark.parametrize(
    "labels",
    [
        ["bin -3", "bin 1.25", "bin 1.5", "bin 2", "bin 10"],
        ["(2, 9)", "(2, 10)", "(10, 1)"],
        ["8-9", "8-12", "10-11"],
    ],
)
def test_numbers_in_text_sort_as_numbers(labels):
    frame = pl.DataFrame({"state": labels[::-1], "action": 0, "value": 0.0})
    assert sorted_by_state(frame)["state"].to_list() == labels


def test_numbers_are_rounded_but_never_to_0_or_1():
    for discount, text in [(1 / 1.035, "0.9662"), (0.999999, "0.999999"), (1 - 2**-53, None)]:
        assert str(Discounted(discount)) == f"discounted by {text or discount}"
    numbers = np.array([0.999999, 2e-7, 12.3456, -1234.5, 20, np.inf, np.nan])
    assert column_texts(numbers) == ["0.999999", "2e−07", "12.35", "−1,234.50", "20.00", "∞", ""]


def test_a_saved_run_shows_its_exact_regret_and_settings(reported, tmp_path):
    mdp, learner = bm.problem("treasure"), bm.QLearning(step_size=0.25)
    run = bm.learn(mdp, learner, steps=300, seed=7, out=tmp_path / "run")
    page, regret = reported(tmp_path / "run"), bm.evaluate(mdp, run.policy).regret
    assert regret > 0
    assert float(page.after("Distance from the optimum")) == pytest.approx(regret, rel=1e-4)
    assert (page.after("step_size"), page.after("seed")) == ("0.25", "7")
    assert len(page.pictures) == 2


def test_a_run_in_an_environment_is_scored_afresh(reported):
    run = bm.learn("FrozenLake-v1", "q-learning", steps=2_000, seed=0, discount=0.9)
    page = reported(run, episodes=20)
    assert re.fullmatch(
        r"95% interval .* over 20 fresh episodes", page.texts[page.texts.index("Mean return") + 2]
    )
    assert float(page.after("Distance from the optimum")) >= 0
    assert len(page.pictures) == 2


def test_a_run_whose_environment_is_missing_still_has_a_page(
    reported, tmp_path, monkeypatch, caplog
):
    bm.learn("MountainCar-v0", "q-learning", steps=500, seed=0, discount=1, out=tmp_path / "run")
    monkeypatch.delitem(gymnasium.registry, "MountainCar-v0")
    page = reported(tmp_path / "run")
    assert page.after("Last mean return") == "−200"
    assert "The greedy action" in page.pictures
    assert "could not be evaluated" in caplog.text


def test_a_problems_parameters_and_the_features_are_among_the_settings(reported):
    run = bm.learn(
        "MountainCar-v0", "q-learning", steps=50, seed=1, discount=1, features=bm.Bins(4)
    )
    run = replace(run, spec=replace(run.spec, parameters={"seed": 7}))
    page = reported(run, episodes=0, title=2030)
    assert (page.after("parameters"), page.after("seed")) == ("seed=7", "1")
    assert "count=4" in page.after("features")
    assert "2030" in page.texts


def test_a_bandit_run_names_its_arm(reported):
    page = reported(bm.learn(bm.bernoulli_arms([0.0, 1.0]), "ucb1", steps=100, seed=0))
    assert page.after("Chosen arm") == "1"


def test_a_run_on_a_game_is_scored_against_rollouts(reported, tmp_path):
    pytest.importorskip("jax")
    tiny = bm.AlphaZero(games=4, simulations=4, channels=8, blocks=0)
    bm.learn("tic-tac-toe", tiny, steps=50, seed=0, out=tmp_path / "run")
    page = reported(tmp_path / "run", episodes=4)
    assert 0 <= float(page.after("Score")) <= 1
    assert any("in 4 games against" in text for text in page.texts)
    assert len(page.pictures) == 1


def test_a_comparison_puts_the_best_first_with_intervals(reported):
    learners = {LABELS[1]: bm.QLearning(step_size=1e-9, initial_value=5), LABELS[0]: bm.QLearning()}
    page = reported(bm.compare("treasure", learners, steps=20_000, seeds=3, checkpoints=2))
    assert [row[0] for row in page.rows[:3]] == ["algorithm", *LABELS[:2]]
    assert re.fullmatch(r"\S+\n\(\S+ to \S+\)", page.rows[1][1])
    assert page.after("seeds") == "0 to 2"
    assert page.pictures == ["Means of 3 runs, with 95% intervals"]


def test_refusals_give_the_remedy_and_write_nothing(tmp_path):
    solution = bm.solve(ring(["a", "b"]))
    for result, name, options, message in [
        (solution, "page.pdf", {}, r"must end in \.html"),
        (solution, "page.html", {"rule": -1}, "rule"),
        (solution.mdp, "page.html", {}, "Cannot report on this MDP"),
        (solution, "page.html", {"problem": "FrozenLake-v1"}, "Leave it out"),
        (tmp_path / "nothing", "page.html", {}, "does not exist"),
    ]:
        with pytest.raises(bm.BellmarkError, match=message):
            bm.report(result, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
