"""Building partially observed models, and Bayes's rule."""

import numpy as np
import polars as pl
import pytest

import bellmark as bm
from tests.pomdp.machines import boxes, tiger

HEARING = """Action;Next state;Observation;Probability
listen;left;hear left;85%
listen;left;hear right;15%
listen;right;hear right;85%
listen;right;hear left;15%
open left;left;hear left;100%
open left;right;hear left;100%
open right;left;hear left;100%
open right;right;hear left;100%
"""


def test_beliefs_follow_the_rule_of_bayes():
    hidden = tiger()
    assert hidden.start == {"left": 0.5, "right": 0.5}
    once = hidden.update(hidden.start, "listen", "hear left")
    assert once == pytest.approx({"left": 0.85, "right": 0.15})
    twice = hidden.update(once, "listen", "hear left")
    assert twice["left"] == pytest.approx(0.85**2 / (0.85**2 + 0.15**2))
    assert hidden.update([0.9, 0.1], "open left", "hear left") == pytest.approx(hidden.start)


def test_a_file_gives_the_same_model_as_a_function(tmp_path):
    (path := tmp_path / "hearing.csv").write_text(HEARING)
    hidden = bm.partially_observed(tiger().mdp, path)
    assert hidden.update(hidden.start, "listen", "hear right")["right"] == pytest.approx(0.85)


def test_a_table_without_actions_holds_for_all_and_may_be_rounded():
    table = pl.DataFrame(
        {"state": ["left"] * 3 + ["right"], "observation": [1, 2, 3, 1], "p": [0.333] * 3 + [1]}
    )
    hidden = bm.partially_observed(tiger().mdp, table, columns={"probability": "p"})
    assert hidden.update(hidden.start, "open left", 1)["left"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("right;hear left;15%", "right;hear left;5%", r"csv:4: after .*'right'.* sum to 0\.9,"),
        ("listen;left;hear right", "listen;lefft;hear right", "csv:3: .*Did you mean 'left'"),
        ("open right;right;hear left;100%\n", "", "'open right' .* there is no observation"),
        ("right;hear left;15%", "right;hear left;-15%", "csv:5: .*probability -0.15"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, old, new, message):
    (path := tmp_path / "hearing.csv").write_text(HEARING.replace(old, new))
    with pytest.raises(bm.ModelError, match=message):
        bm.partially_observed(tiger().mdp, path)


@pytest.mark.parametrize(
    ("observe", "message"),
    [
        (lambda action, state: [(0.5, "a"), (0.4, "b")], r"sum to 0\.9, not 1"),
        (lambda action, state: [("a", 1.0)], r"gave \('a', 1\.0\)\. It must yield"),
        (lambda action, state: "a", "returned 'a'"),
        (lambda action, state: [(1, [])], "not hashable"),
        (lambda action, state: [(np.nan, "a")], "probability nan"),
        (lambda state: [], r"observe\('listen', 'left'\) raised TypeError"),
    ],
)
def test_a_faulty_function_is_refused(observe, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.partially_observed(tiger().mdp, observe)


@pytest.mark.parametrize(
    ("belief", "action", "observation", "message"),
    [
        ({"empty": 1}, "look", "full", r"'full' is impossible .* are \['empty'\]"),
        ({"empty": 1}, "leave", "full", "It ends the episode"),
        ({"empty": 0.5, "full": 0.5}, "claim", "full", "the state may be 'empty'"),
        ({"empty": 0.5, "full": 0.4}, "look", "full", r"sum to 0\.9,"),
        ({"empty": 1.5, "full": -0.5}, "look", "full", r"probability -0\.5"),
        ({"over": 1}, "look", "full", "has ended"),
        ("full", "look", "full", "Give {state: probability}"),
        ({"full": 1}, "look", "ful", "Did you mean 'full'"),
    ],
)
def test_a_faulty_update_is_refused(belief, action, observation, message):
    with pytest.raises(bm.BellmarkError, match=message):
        boxes().update(belief, action, observation)


def test_an_action_is_on_offer_where_every_allowed_state_offers_it():
    hidden = boxes()
    assert hidden.legal_actions(hidden.start) == ["look", "leave"]
    assert hidden.legal_actions({"full": 1, "empty": 0}) == ["look", "leave", "claim"]


def test_a_model_with_post_decision_states_can_be_hidden():
    mdp = bm.from_function(
        lambda stock: [(0.5, stock, 0), (0.5, max(stock - 1, 0), 1)],
        [0, 1],
        post_decision=lambda stock, order: (min(stock + order, 2), 0),
        start=1,
    )
    hidden = bm.partially_observed(
        mdp, lambda order, stock: [(1, stock > 0)], start={0: 0.5, 1: 0.5}
    )
    assert hidden.update(hidden.start, 1, True) == pytest.approx({1: 2 / 3, 2: 1 / 3})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bm.from_arrays([[[1.0]]], [[0.0]]), "no start"),
        (
            lambda: bm.from_function(lambda s, a: [(1, s + 1, 0)], [0], start=0, horizon=3),
            "cut off",
        ),
        (lambda: bm.from_rates(lambda s, a: [(2, 1 - s, 0)], [0], start=0), "continuous time"),
        (lambda: "tiger", "takes an MDP first"),
    ],
)
def test_a_model_that_cannot_be_hidden_is_refused(build, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.partially_observed(build(), lambda action, state: [(1, 0)])
