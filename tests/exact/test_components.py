"""The graph analysis against the plain fixed points that define it."""

import numpy as np
import pytest
from scipy import sparse

import bellmark as bm
from bellmark.core.rows import NO_PAIR
from bellmark.exact.graphs import components
from bellmark.exact.graphs.end_components import almost_sure_reach, end_components
from bellmark.exact.graphs.transition_graph import Graph


def local_model(seed, states=60):
    """Short hops along a line, which make many small components that lean on one another."""
    rng = np.random.default_rng(seed)
    state, action = np.indices((states, 2)).reshape(2, -1)
    transition = np.zeros((len(state), states))
    for hop in rng.integers(-2, 3, (2, len(state))):
        transition[np.arange(len(state)), (state + hop).clip(0, states - 1)] += 0.5
    return Graph(bm.from_pairs(state, action, transition, 0.0 * state).rows), transition > 0


def closure(graph, leads, allowed):
    reach = np.eye(graph.state_count)
    np.add.at(reach, graph.owner[allowed], leads[allowed])
    for _ in range(6):
        reach = np.minimum(reach @ reach, 1)
    return reach > 0


@pytest.mark.parametrize("budget", [2, 10**6])
@pytest.mark.parametrize("seed", range(10))
def test_strong_components_reach_each_other_and_come_downstream_first(seed, budget, monkeypatch):
    monkeypatch.setattr(components, "_BUDGET", budget)
    graph, leads = local_model(seed)
    policy = graph.rows.first_pair[:-1].copy()
    policy[::17] = NO_PAIR
    for pairs, allowed in (
        (components.EVERY_PAIR, graph.every_pair()),
        (policy, graph.pair_mask(policy)),
    ):
        labels = components.strong_components(graph.rows, pairs).labels
        reach = closure(graph, leads, allowed)
        assert ((labels[:, None] == labels) == (reach & reach.T)).all()
        assert (labels[:, None] >= labels)[reach].all()


@pytest.mark.parametrize("seed", range(30))
def test_end_components_keep_just_the_pairs_that_can_always_return(seed):
    graph, leads = local_model(seed)
    inside = graph.every_pair()
    while (
        leaving := (leads & ~closure(graph, leads, inside).T[graph.owner]).any(1) & inside
    ).any():
        inside &= ~leaving
    found = end_components(graph, graph.every_pair())
    assert (found.inside == inside).all()
    same = found.label[:, None] == found.label
    assert (same == closure(graph, leads, inside))[found.members].all()


@pytest.mark.parametrize("seed", range(30))
def test_sure_to_reach_keeps_the_states_that_need_never_lose_hope(seed):
    graph, leads = local_model(seed)
    targets = np.random.default_rng(seed).random(graph.state_count) < 0.15
    sure = np.ones(graph.state_count, bool)
    for _ in sure:
        sure = closure(graph, leads, ~(leads & ~sure).any(1))[:, targets].any(1)
    assert (almost_sure_reach(graph, targets) == sure).all()


def test_a_ladder_of_two_state_rungs_does_not_take_a_round_for_each_rung(monkeypatch):
    states = 20_000
    state = np.arange(states)
    ends = np.c_[state ^ 1, state ^ 1, (state - 2).clip(0), state + 2].clip(max=states).ravel()
    edges = 2 * np.arange(2 * states + 1)
    transition = sparse.csr_array((np.full(len(ends), 0.5), ends, edges))
    pairs = np.indices((states, 2)).reshape(2, -1)
    graph = Graph(bm.from_pairs(*pairs, transition, np.zeros(2 * states), terminal=states).rows)
    iterations, iteration = [], graph.scc_labels
    monkeypatch.setattr(graph, "scc_labels", lambda mask: iterations.append(1) or iteration(mask))
    assert end_components(graph, graph.every_pair()).size == states // 2
    assert len(iterations) <= 4
