import math
from collections import Counter

import pytest

import bellmark as bm


def shares(agent):
    counts = Counter(agent.act("s") for _ in range(10_000))
    return [counts[action] / 10_000 for action in "abc"]


def taught(rewards, **settings):
    agent = bm.Agent(list("abc"), bm.QLearning(step_size=1, **settings), seed=0)
    for action, reward in rewards:
        agent.observe("s", action, reward, terminated=True)
    return agent


@pytest.mark.parametrize(
    ("rewards", "settings", "expected"),
    [
        ([("b", 1)], {"exploration_rate": 0.3}, [0.1, 0.8, 0.1]),
        ([("b", -1)], {"exploration_rate": 0}, [0.5, 0, 0.5]),
        ([("a", 2), ("b", 1)], {"temperature": 1 / math.log(2)}, [4 / 7, 2 / 7, 1 / 7]),
        ([("a", 1e6)], {"temperature": 1e-3}, [1, 0, 0]),
        ([("a", 1), ("b", 1)], {"exploration_rate": 0, "initial_value": 5}, [0, 0, 1]),
        ([("a", 100), ("b", 100)], {"count_bonus": 1e-9}, [0, 0, 1]),
        # 1 + 4 / sqrt(4) against 0 + 4 / sqrt(1) and -1 + 4 / sqrt(1).
        ([*[("a", 1)] * 4, ("b", 0), ("c", -1)], {"count_bonus": 4}, [0, 1, 0]),
        # Halfway through, the rates are 0.6 and 0.3. Afterwards the end holds.
        ([("a", 1)] * 5, {"exploration_rate": bm.Schedule(1, 0.2, 10)}, [0.6, 0.2, 0.2]),
        (
            [("a", 1)] * 5,
            {"exploration_rate": bm.Schedule(1, 0.09, 10, "geometric")},
            [0.8, 0.1, 0.1],
        ),
        ([("a", 1)] * 15, {"exploration_rate": bm.Schedule(1, 0, 10)}, [1, 0, 0]),
        # By default the rate is sqrt(100 * 3 actions / 1200 visits).
        ([("a", 1)] * 1200, {}, [4 / 6, 1 / 6, 1 / 6]),
    ],
)
def test_how_often_each_action_is_taken(rewards, settings, expected):
    assert shares(taught(rewards, **settings)) == pytest.approx(expected, abs=0.015)


def test_a_step_size_follows_its_schedule():
    agent = bm.Agent(["a"], bm.QLearning(step_size=bm.Schedule(1, 0.5, 2)))
    for reward in (16, 0, 0, 0):
        agent.observe("s", "a", reward, terminated=True)
    assert agent.value("s") == 16 * 0.25 * 0.5 * 0.5
