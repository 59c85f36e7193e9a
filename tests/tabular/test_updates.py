"""Each rule's arithmetic, worked by hand. The discount and the step size are both 1/2."""

import math

import pytest

import bellmark as bm

GREEDY = {"step_size": 0.5, "exploration_rate": 0}
# At B, x is then worth 4 and y is worth 1.
PRIMER = [("B", "x", 8, None), ("B", "y", 2, None)]


def taught(algorithm, transitions, seed=0):
    agent = bm.Agent(["x", "y"], algorithm, discount=0.5, seed=seed)
    for state, action, reward, next_state in transitions:
        agent.observe(state, action, reward, next_state, terminated=next_state is None)
    return agent


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [
        # (1 + 4 / 2) / 2: the best at B.
        (bm.QLearning(**GREEDY), 1.5),
        # (1 + 1 / 2) / 2: what was taken at B.
        (bm.Sarsa(**GREEDY), 0.75),
        # At B, 3/4 x and 1/4 y come to 3.25.
        (bm.ExpectedSarsa(step_size=0.5, exploration_rate=0.5), (1 + 3.25 / 2) / 2),
        # At B, the softmax takes x and y as 8 to 1.
        (bm.ExpectedSarsa(step_size=0.5, temperature=1 / math.log(2)), (1 + 33 / 9 / 2) / 2),
        # (1 + 6 / 2) / 2: both rewards.
        (bm.NStepSarsa(lookahead=2, **GREEDY), 2),
        (bm.NStepSarsa(lookahead=1, **GREEDY), 0.75),
        (bm.MonteCarlo(**GREEDY), 2),
        # SARSA's 0.75, and then B's error of 5 along a trace of 1/4.
        (bm.SarsaLambda(trace_decay=0.5, **GREEDY), 0.75 + 5 / 4 / 2),
        # y is not greedy at B, so its error does not reach A.
        (bm.QLambda(trace_decay=0.5, **GREEDY), 1.5),
        (bm.DynaQ(planning_steps=0, **GREEDY), 1.5),
    ],
    ids=str,
)
def test_the_update_from_an_episode_that_explores(algorithm, expected):
    agent = taught(algorithm, [*PRIMER, ("A", "x", 1, "B"), ("B", "y", 6, None)])
    assert agent.q("A") == pytest.approx({"x": expected, "y": 0})
    assert agent.q("B") == pytest.approx({"x": 4, "y": 3.5})


def test_q_lambda_passes_errors_back_along_greedy_actions():
    algorithm = bm.QLambda(trace_decay=0.5, **GREEDY)
    agent = taught(algorithm, [*PRIMER, ("A", "x", 1, "B"), ("B", "x", 6, None)])
    assert agent.q("A")["x"] == 1.5 + (6 - 4) / 4 / 2


@pytest.mark.parametrize(("traces", "expected"), [("replacing", 2), ("accumulating", 2.5)])
def test_a_second_visit_replaces_a_trace_or_adds_to_it(traces, expected):
    algorithm = bm.SarsaLambda(trace_decay=0.5, traces=traces, **GREEDY)
    assert taught(algorithm, [("A", "x", 0, "A"), ("A", "x", 4, None)]).q("A")["x"] == expected


def test_double_q_learning_asks_the_other_table():
    # One table has B's x at 4 and the other at 0. If that one is updated at A its target is 1 + 0,
    # and otherwise 1 + 4 / 2. The mean of the tables moves a quarter of the way.
    transitions = [PRIMER[0], ("A", "x", 1, "B")]
    agents = [taught(bm.DoubleQLearning(**GREEDY), transitions, seed) for seed in range(20)]
    assert {agent.q("A")["x"] for agent in agents} == {1 / 4, 3 / 4}


def test_dyna_q_replays_what_it_has_seen():
    # One real update and two planned ones each close half of the gap to 8.
    assert taught(bm.DynaQ(planning_steps=2, **GREEDY), PRIMER[:1]).q("B")["x"] == 7


def test_a_planner_weighs_every_outcome_that_it_has_seen():
    transitions = [PRIMER[0], ("A", "x", 1, "B"), ("A", "x", 3, None)]
    # The second outcome gets the step size's weight: 2 to the power of -3/4.
    weight = 2**-0.75
    expected = (1 - weight) * (1 + 8 / 2) + weight * 3
    assert taught(bm.PrioritisedSweeping(), transitions).q("A")["x"] == pytest.approx(expected)


def test_prioritised_sweeping_plans_backward_from_the_largest_change():
    transitions = [("A", "x", 0, "B"), ("B", "x", 0, "C"), ("D", "x", 0, None), ("D", "x", 0, "C")]
    transitions.append(("C", "x", 8, None))
    # B leads to C for certain and D only sometimes, so the one planned update goes to B.
    agent = taught(bm.PrioritisedSweeping(planning_steps=1), transitions)
    assert [agent.q(state)["x"] for state in "ABCD"] == [0, 4, 8, 0]
    agent = taught(bm.PrioritisedSweeping(planning_steps=3), transitions)
    assert agent.q("A")["x"] == 2
    agent = taught(bm.PrioritisedSweeping(planning_steps=3, threshold=3), transitions)
    assert [agent.q(state)["x"] for state in "AB"] == [0, 4]


def test_dyna_q_plus_returns_to_what_it_has_not_tried_lately():
    # Over 99 episodes y goes stale: its bonus of 0.1 * 8 * sqrt(99) outweighs the 6 that it lacks.
    # Over 9, or if the clock began again with each episode, it would not.
    algorithm = bm.DynaQPlus(staleness_bonus=0.1, planning_steps=20, **GREEDY)
    assert taught(algorithm, PRIMER + PRIMER[:1] * 9).act("B") == "x"
    agent = taught(algorithm, PRIMER + PRIMER[:1] * 99)
    assert agent.act("B") == "y"
    assert agent.q("B") == pytest.approx({"x": 8, "y": 2})


@pytest.mark.parametrize(("config", "target"), [(bm.ActorCritic, 1), (bm.Reinforce, 1 + 6 / 2)])
def test_a_policy_gradient_step(config, target):
    algorithm = config(policy_step_size=0.5, **GREEDY)
    agent = taught(algorithm, [("A", "x", 1, "B"), ("B", "y", 6, None)])
    assert (agent.value("A"), agent.value("B")) == (target / 2, 3)
    # From even chances, x gains a quarter of the error and y loses as much.
    share = sum(agent.act("A") == "x" for _ in range(20_000)) / 20_000
    assert share == pytest.approx(1 / (1 + math.exp(-target / 2)), abs=0.01)


@pytest.mark.parametrize(
    ("algorithm", "expected"),
    [
        (bm.TD(step_size=0.5), 0.5),
        (bm.TDLambda(step_size=0.5, trace_decay=0.5), 0.5 + 6 / 4 / 2),
        (bm.MonteCarloPrediction(step_size=0.5), 2),
        (bm.MonteCarloPrediction(), 4),
    ],
    ids=str,
)
def test_a_prediction_update(algorithm, expected):
    steps = {"A": (1, "B", 1), "B": (1, "end", 6)}
    chain = bm.from_function(
        lambda state, _: [steps[state]], actions=["go"], start="A", terminal="end", discount=0.5
    )
    assert bm.learn(chain, algorithm, steps=2, seed=0).value("A") == expected
