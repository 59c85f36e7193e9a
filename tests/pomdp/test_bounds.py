"""Both bounds against a search of every history, in exact fractions."""

import time
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from scipy import sparse

import bellmark as bm
from bellmark.core.labels import Labels
from bellmark.core.objective import Objective
from bellmark.jit.stopwatch import Stopwatch
from bellmark.models.assemble.observations import assemble_pomdp
from bellmark.pomdp import lower_bound
from bellmark.pomdp.beliefs import block_model, branches
from bellmark.pomdp.search import search
from bellmark.pomdp.upper_bound import UpperBound
from bellmark.problems.hidden import inspection, tiger


def sixteenths(rng, size, most):
    """Return a sparse distribution that floats hold exactly."""
    places = rng.choice(size, rng.integers(1, min(most, size) + 1), replace=False)
    return np.bincount(rng.choice(places, 16), minlength=size) / 16


class Tiny:
    """A random model, with some terminal states and illegal actions if the seed is odd."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        states, actions, observations = rng.integers(2, 6), rng.integers(2, 4), rng.integers(1, 4)
        pairs = [(s, a) for s in range(states) for a in range(actions)]
        if seed % 2:
            ends = rng.integers(2 * states)
            pairs = [(s, a) for s, a in pairs if (s != ends or not s) and rng.random() > 0.3 * a]
        self.moves = {pair: sixteenths(rng, states, 3) for pair in pairs}
        self.rewards = {pair: float(rng.integers(-9, 10)) for pair in pairs}
        self.going_on = np.isin(range(states), [state for state, _ in pairs])
        self.seen = np.array(
            [
                [sixteenths(rng, observations, 3) * on for on in self.going_on]
                for _ in range(actions)
            ]
        )
        self.start = (sixteenths(rng, states, 4) + np.eye(states)[0]) / 2
        self.final = rng.integers(-9, 10, states) * self.going_on * (seed % 3 == 0)

    def pomdp(self, objective):
        mdp = bm.from_pairs(
            *np.array(list(self.moves)).T,
            np.array(list(self.moves.values())),
            np.array(list(self.rewards.values())),
            start={state: share for state, share in enumerate(self.start) if share},
            terminal=np.flatnonzero(~self.going_on).tolist(),
        )
        seen = self.seen[list(mdp.actions)]
        return assemble_pomdp(
            replace(mdp, final_reward=1.0 * self.final if objective.horizon else None),
            Labels("observation", range(seen.shape[2])),
            *seen.nonzero(),
            seen[seen > 0],
        )

    def best(self, discount, horizon, final):
        """Return the best value over every history. Beliefs are left unnormalised."""

        @cache
        def value(belief, left):
            allowed = [state for state, share in enumerate(belief) if share]
            if not left or not allowed:
                return sum(belief[state] * Fraction(final[state]) for state in allowed)
            return max(
                sum(belief[state] * Fraction(self.rewards[state, action]) for state in allowed)
                + Fraction(discount) * sum(value(each, left - 1) for each in after(belief, action))
                for action in range(len(self.seen))
                if all((state, action) in self.moves for state in allowed)
            )

        def after(belief, action):
            predicted = sum(
                share * np.array([*map(Fraction, self.moves[state, action])])
                for state, share in enumerate(belief)
                if share
            )
            return [tuple(predicted * [*map(Fraction, each)]) for each in self.seen[action].T]

        return value(tuple(map(Fraction, self.start * self.going_on)), horizon)


def controller_value(tiny, pomdp, result, objective):
    """Evaluate the controller by one sparse solve, or a sum over time, on nodes times states."""
    model, controller, states = result.model, result.controller, len(tiny.start)
    size = len(controller.block) * states
    moves, rewards = sparse.lil_array((size, size)), np.zeros(size)
    for node, (block, index) in enumerate(zip(controller.block, controller.action, strict=True)):
        action, (first, count) = pomdp.mdp.actions[index], branches.py_func(model, block, index)
        for state in model.slot_state[model.first_slot[block] : model.first_slot[block + 1]]:
            row, moved = node * states + state, objective.discount * tiny.moves[state, action]
            is_last = objective.horizon and not count
            rewards[row] = tiny.rewards[state, action] + (moved @ tiny.final if is_last else 0)
            for branch in range(count):
                following = controller.edges[controller.first_edge[node] + branch] * states
                shares = moved * tiny.seen[action, :, model.branch_observation[first + branch]]
                for arrival in np.flatnonzero(shares):
                    moves[row, following + arrival] += shares[arrival]
    values = sparse.linalg.spsolve(sparse.eye_array(size, format="csc") - moves.tocsc(), rewards)
    return values[result.start_node * states :][:states] @ tiny.start


@pytest.mark.parametrize("seed", range(24))
def test_the_bounds_enclose_the_best_of_every_history(seed):
    tiny = Tiny(seed)
    objective = Objective.given(discount=[1, 0.75][seed // 12], horizon=1 + seed % 5)
    pomdp, best = tiny.pomdp(objective), tiny.best(objective.discount, 1 + seed % 5, tiny.final / 1)
    for seconds in (0, 60):
        result = search(pomdp, objective, 1e-4, seconds)
        _, lower, upper = result.history[-1]
        assert Fraction(lower) <= best <= Fraction(upper)
        assert lower <= controller_value(tiny, pomdp, result, objective) + 1e-13
    assert upper - lower <= 1e-4


@pytest.mark.parametrize("seed", range(100, 112))
def test_discounted_bounds_agree_with_a_long_enough_search(seed):
    # After four steps at a discount of 1/16, rewards of at most 9 add under 1.5e-4.
    tiny, objective = Tiny(seed), Objective.given(discount=1 / 16)
    best = tiny.best(1 / 16, 4, 0.0 * tiny.final)
    _, lower, upper = search(tiny.pomdp(objective), objective, 1e-5, 60).history[-1]
    assert best - 1.5e-4 - 1e-5 <= lower <= upper <= best + 1.5e-4 + 1e-5


@pytest.mark.parametrize("seed", range(200, 212))
def test_the_controller_earns_the_lower_bound_and_no_more_than_the_upper(seed):
    tiny, objective = Tiny(seed), Objective.given(discount=0.875)
    pomdp = tiny.pomdp(objective)
    result = search(pomdp, objective, 1e-2, 60)
    earned = controller_value(tiny, pomdp, result, objective)
    assert result.history[-1].lower - 1e-12 <= earned <= result.history[-1].upper + 1e-12
    assert earned >= result.history[-1].upper - 1e-2


def test_a_part_of_the_state_that_is_seen_splits_the_states_into_blocks():
    # A walker on a ring of five cells, with a hidden coin of three sides that never changes.
    mdp = bm.from_function(
        lambda state, step: [(1, ((state[0] + step) % 5, state[1]), 0)],
        [-1, 1],
        start={(0, side): 1 / 3 for side in range(3)},
    )
    pomdp = bm.partially_observed(mdp, lambda action, state: [(1, "nothing")])
    assert np.diff(block_model(pomdp, Objective.given(0.9)).first_slot).tolist() == [3] * 6


def test_blocks_that_grow_by_a_state_at_a_time_are_found_whole():
    # A blind random walk on a ring is at an odd cell after an odd number of steps.
    cells = 10_000
    mdp = bm.from_function(
        lambda cell, _: [(0.5, (cell + step) % cells, 0) for step in (-1, 1)], ["walk"], start=0
    )
    pomdp = bm.partially_observed(mdp, lambda action, cell: [(1, "nothing")])
    sizes = np.diff(block_model(pomdp, Objective.given(0.9)).first_slot)
    assert sizes.tolist() == [1, cells // 2, cells // 2]


TIGER_VALUE = 19.37136837  # published as 19.3714


def test_a_model_that_is_fully_observed_is_solved_without_a_search():
    rng, states, actions = np.random.default_rng(0), 300, 3
    moves = np.array([sixteenths(rng, states, 4) for _ in range(states * actions)])
    pairs = np.divmod(np.arange(len(moves)), actions)
    mdp = bm.from_pairs(*pairs, moves, rng.random(len(moves)), start=0, discount=0.95)
    pomdp = bm.partially_observed(mdp, lambda action, state: [(1, state)])
    ((_, lower, upper),) = search(pomdp, mdp.objective, 1e-3, 60).history
    assert upper - 1e-3 <= lower <= bm.solve(mdp, tolerance=1e-10).values[0] + 1e-10
    assert upper >= bm.solve(mdp, tolerance=1e-10).values[0] - 1e-10


def test_the_first_lower_bound_is_that_of_the_best_repeated_action():
    # The rover goes east for seven steps, and is paid 10 on the last.
    assert bm.solve(bm.problem("rock-sample"), seconds=0).lower == pytest.approx(10 * 0.95**6)


def test_the_gap_closes_with_a_discount_near_one():
    pomdp = inspection(discount=0.99999)
    solution = bm.solve(pomdp, tolerance=100, seconds=120)
    assert solution.converged
    assert solution.lower - 1 <= bm.evaluate(pomdp, solution.controller).mean <= solution.upper


def test_the_search_goes_on_when_it_has_too_many_nodes_to_keep(monkeypatch):
    monkeypatch.setattr(lower_bound, "_MOST_NUMBERS", 0)
    solution = bm.solve(tiger(), seconds=60)
    assert solution.converged
    assert solution.lower - 1e-7 <= TIGER_VALUE <= solution.upper + 1e-7


def test_ctrl_c_keeps_the_bounds_and_stops_the_other_thread(monkeypatch):
    watches, improve = [], UpperBound.improve

    def interrupted(upper, vectors, gap, seconds, is_late):
        watches.append(is_late)
        improve(upper, vectors, gap, seconds, is_late)
        if len(watches) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(UpperBound, "improve", interrupted)
    # Ctrl-C may have left the vectors half written.
    monkeypatch.delattr(lower_bound.LowerBound, "smallest")
    solution = bm.solve(tiger(), seconds=600)
    assert solution.lower - 1e-7 <= TIGER_VALUE <= solution.upper + 1e-7
    assert watches[-1]()


def test_the_time_limit_does_not_pass_while_another_thread_compiles(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    watch = Stopwatch(limit=2)
    now[0] = 1.0
    watch.on_start(None)
    now[0] = 30.0
    assert not watch.is_late()
    watch.on_end(None)
    now[0] = 31.0
    assert watch.elapsed() == 2
    assert watch.is_late()
