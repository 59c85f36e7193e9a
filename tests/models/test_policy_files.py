from collections import namedtuple

import pytest

import bellmark as bm
from bellmark.models.policy_files import read_policy
from bellmark.show.tables import TABLE_SUFFIXES, write_table

Stock = namedtuple("Stock", ["shelf", "value"])
LABELS = {
    "formulas": ["=1+1", "'=1+1", "-1", "-x", "@a", "+", "a;=1", "café", "007", "7"],
    "numbers": [3, -2, 0.5],
    "tuples": [(0, "a"), (1, "=b"), (1, "c")],
    "named tuples": [Stock(0, 1.5), Stock(1, 2.0)],
    "mixed": [1, "end", (2, 3), frozenset({4})],
}


def choice_of(labels, actions):
    """In the nth state the nth action is best."""

    def outcomes(state, action):
        return [(1, state, float(labels.index(state) % len(actions) == actions.index(action)))]

    return bm.from_function(outcomes, actions=actions, states=labels, discount=0.5)


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
@pytest.mark.parametrize("kind", LABELS)
def test_a_written_policy_reads_back(tmp_path, kind, suffix):
    labels = LABELS[kind]
    mdp = choice_of(labels, labels)
    write_table(bm.solve(mdp).to_frame(), tmp_path / f"policy{suffix}")
    assert read_policy(tmp_path / f"policy{suffix}", mdp) == {label: label for label in labels}


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "p.csv").write_text(text)
        return read_policy(tmp_path / "p.csv", choice_of([(0, 1), (2, 3)], ["wait", 4]))

    return read_text


def test_a_policy_typed_by_hand(read):
    assert read("My rule\nAction;State\nWait;0,1\n\n4.0;(2, 3)\n") == {(0, 1): "wait", (2, 3): 4}


def test_labels_may_be_typed_in_another_unicode_form(read):
    assert read("state;action\n0,1;\uff57\uff41\uff49\uff54\n") == {(0, 1): "wait"}


def test_a_stochastic_policy(read):
    policy = read("state_0,state_1,action,probability\n0,1,wait,25%\n0,1,4,3/4\n2,3,4,1\n")
    assert policy == {(0, 1): {"wait": 0.25, 4: 0.75}, (2, 3): {4: 1}}


def test_a_row_holds_until_the_next_for_its_state(read):
    policy = read("time;state;action\n2;0,1;4\n0;0,1;wait\n1;2,3;4\n")
    assert [policy((0, 1), time) for time in range(4)] == ["wait", "wait", 4, 4]
    with pytest.raises(bm.BellmarkError, match=r"no row for state \(2, 3\) at time 0"):
        policy((2, 3), 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state;action\n0,1;wiat\n", r"p\.csv:2: there is no action 'wiat'. Did you mean 'wait'"),
        ("state;action\n0,9;wait\n", r"p\.csv:2: there is no state '0,9'"),
        ("state;action\n0,1;wait\n0,1;4\n", r"p\.csv:3: .* already has the action 'wait'"),
        ("state;action\n0,1;\n", "the action is empty"),
        ("state;action;probability\n0,1;4;0.9\n", "sum to 0.9"),
        ("state;action;probability\n0,1;4;\n", r"p\.csv:2: the probability is empty"),
        ("place;action\n0,1;4\n", "'state', or the columns state_0, state_1"),
    ],
)
def test_faults_are_refused_by_line(read, text, message):
    with pytest.raises(bm.BellmarkError, match=message):
        read(text)
