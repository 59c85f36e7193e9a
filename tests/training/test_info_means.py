"""The numbers in an episode's last `info` become columns of the curve."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import bellmark as bm
from bellmark.envs.info_means import InfoMeans, numbers_in
from tests.store.stopping import assert_same, broken

OPTIONS = dict(steps=24, checkpoints=3, seed=0, discount=0.9)  # four episodes in each row


class Counting(gymnasium.Env):
    """Its episodes are of two steps. It reports their numbers, and from the seventh a late key."""

    observation_space = action_space = Discrete(2)
    episode = 0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        if self.time == 1:
            return 1, 0.0, False, False, {"episode": -100}
        self.episode += 1
        info = {"episode": self.episode, "is_success": self.episode % 4 == 0, "score": 3}
        return 0, 1.0, True, False, info | ({"late": self.episode} if self.episode >= 7 else {})


@pytest.fixture(scope="module")
def run():
    return bm.learn(Counting, "q-learning", **OPTIONS)


def test_each_key_is_averaged_over_the_episodes_that_have_it(run):
    assert run.curve.drop("step", "episodes", "mean_reward", "mean_return").to_dict(
        as_series=False
    ) == {
        "episode": [2.5, 6.5, 10.5],
        "is_success": [0.25, 0.25, 0.25],
        "info/score": [3, 3, 3],
        "late": [None, 7.5, 10.5],
    }


def test_a_key_that_first_appears_after_resuming_is_kept(run, tmp_path):
    broken(Counting, "q-learning", tmp_path, at=9, **OPTIONS)
    assert_same(bm.resume(tmp_path, problem=Counting), run)


def test_the_plot_and_the_report_show_them(run, tmp_path):
    labels = [axes.get_ylabel() for axes in bm.plot(run, "diagnostics").axes]
    assert labels == ["episode", "is_success", "info/score", "late"]
    bm.report(run, tmp_path / "run.html")
    assert "Diagnostics of q-learning" in (tmp_path / "run.html").read_text()


def test_only_single_finite_numbers_count():
    good = {"flag": np.True_, "array": np.float32([0.5]), "whole": np.int8(3)}
    bad = {"text": "1", "none": None, "nan": np.nan, "long": 10**400, "pair": np.ones(2), 4: 1.0}
    assert numbers_in(good | bad | {"nested": good}) == {"flag": 1, "array": 0.5, "whole": 3}


def test_endless_new_keys_do_not_make_endless_columns():
    means = InfoMeans()
    means.add({f"level {number}": 1.0} for number in range(1000))
    assert len(means.columns(clear=False)) == 100
