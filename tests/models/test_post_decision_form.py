import json

import numpy as np
import pytest

import bellmark as bm
from tests.exact.post_decision_models import random_split_model, split_model

DECISIONS = {(1, 0): (2, 0.0), (0, 0): (0, -2.0), (0, 1): (2, 1.0)}
OUTCOMES = [[(0.25, 0, 4.0), (0.0, 2, 9.0), (0.75, 1, 8.0)], [(7.0, 0, 0.0)], [(1.0, 2, 3.0)]]


def test_the_flat_form_adds_the_two_rewards_and_unused_rows_are_dropped():
    mdp = split_model(DECISIONS, OUTCOMES, 3, minimize=True)
    assert mdp.transition_count == 3
    assert mdp.rows.first_outcome.tolist() == [0, 2, 3, 4]
    assert mdp.rows.next_state.tolist() == [0, 1, 2, 2]
    assert mdp.rows.reward.tolist() == [-5, -4, -3]
    assert mdp.outcome_reward.tolist() == [-2, -6, -4, -3]


def test_faults_name_the_post_decision_state_or_the_pair():
    with pytest.raises(
        bm.ModelError, match=r"decision state 1 \(after state 1, action 1\) sum to 7"
    ):
        split_model(DECISIONS | {(1, 1): (1, 0.0)}, OUTCOMES, 3)
    with pytest.raises(bm.ModelError, match="state 1, action 1 is inf"):
        split_model(DECISIONS | {(1, 1): (0, np.inf)}, OUTCOMES, 3, minimize=True)


@pytest.mark.parametrize("seed", range(4))
def test_only_the_post_decision_form_needs_format_2(seed, tmp_path):
    mdp = random_split_model(seed)
    for model, number in (mdp, 2), (mdp.flat, 1):
        bm.save(model, tmp_path)
        assert json.loads((tmp_path / "bellmark.json").read_text())["format"] == number
        loaded = bm.load(tmp_path)
        np.testing.assert_equal(loaded.arrays, model.arrays)
        np.testing.assert_equal(loaded.pair_reward, model.pair_reward)
