"""Totals of models with many strongly connected components, against exact fractions.

A model is a sequence of blocks, each of which leads only to itself and to earlier ones. So the
oracle values one block at a time. Set BELLMARK_MODELS to try more than the usual number.
"""

import math
import os
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import bellmark as bm
from bellmark.core.objective import Total
from bellmark.exact.solve import solve_within
from bellmark.exact.topological import solver
from bellmark.exact.total import solver as total
from tests.exact.enumeration import chosen_pairs, exact_row, model_of

SEEDS = range(int(os.environ.get("BELLMARK_MODELS", "120")) // 4)
COSTS, FREE = [-1, -2, -0.3], [0]


def blocks_model(seed):
    """Return a model and its blocks. Only pairs that may leave a block have positive rewards."""
    rng = np.random.default_rng(seed)
    table, blocks = {}, [range(1)]
    prizes = [[0, 0, 1, 2.5], [0, -1, -4], [0, 3, -0.7]][seed % 3]
    weights = [1, 1, 2, 1e-4] if seed % 4 == 3 else [1, 1, 2, 3]
    for size in rng.choice([1, 1, 1, 2, 3, 5, 12], 14):
        block = range(blocks[-1].stop, blocks[-1].stop + size)
        rewards = [COSTS, FREE, FREE + COSTS][rng.integers(3)]
        exit_rate = rng.choice([0, 0.1, 0.3, 0.3, 0.6, 0.6])
        for state in block:
            for action in range(rng.integers(1, 4)):
                targets = rng.choice(block, rng.integers(1, 4))
                if not action:  # A ring keeps the block connected.
                    targets[0] = block[(state - block.start + 1) % size]
                leaves = rng.random(len(targets)) < exit_rate
                targets[leaves] = rng.integers(block.start, size=leaves.sum())
                shares = rng.choice(weights, len(targets))
                paid = [float(rng.choice(prizes if leaves.any() else rewards))] * len(targets)
                outcomes = zip(shares / shares.sum(), targets.tolist(), paid, strict=True)
                table.setdefault(state, {})[action] = list(outcomes)
        blocks.append(block)
    return model_of(table, states=range(blocks[-1].stop), discount=1), blocks[1:]


def policy_totals(rows, block, values):
    """Add a block's totals to `values`, by eliminating its states from {state: (row, reward)}."""
    rows = {state: [dict(row), reward, reward != 0] for state, (row, reward) in rows.items()}
    for state in block:
        row, reward, pays = rows[state]
        leaving = 1 - row.pop(state, 0)
        if not leaving:  # It returns for ever, and no cycle gains.
            rows[state] = [{}, -math.inf if pays else 0, pays]
        else:
            rows[state] = [{t: p / leaving for t, p in row.items()}, reward / leaving, pays]
        for other in block[block.index(state) + 1 :]:
            if share := rows[other][0].pop(state, 0):
                for target, probability in rows[state][0].items():
                    rows[other][0][target] = rows[other][0].get(target, 0) + share * probability
                rows[other][1] += share * rows[state][1]
                rows[other][2] |= pays
    for state in reversed(block):
        values[state] = backup(rows[state][:2], values)


def backup(pair_row, values):
    row, reward = pair_row
    return reward + sum(probability * values[target] for target, probability in row.items())


def greatest_set(states, holds):
    """Return the largest subset of the states in which `holds(state, subset)` for all of them."""
    while (kept := {state for state in states if holds(state, states)}) != states:
        states = kept
    return states


def add_optimal_totals(choices, block, values):
    """Solve a block by exact policy iteration, with a stop action where staying is free."""
    free = greatest_set(
        set(block), lambda s, kept: any(not r and kept >= row.keys() for row, r in choices[s])
    )
    choices = {s: choices[s] + [({}, Fraction(0))] * (s in free) for s in block}
    finite = {state for state in range(block.start) if values[state] > -math.inf}
    policy = {}

    def can_end(state, kept):
        policy.clear()
        for _ in kept:
            for s in kept - policy.keys():
                for row, reward in choices[s]:
                    is_nearer = not row or row.keys() & (finite | policy.keys())
                    if row.keys() <= finite | kept and is_nearer and s not in policy:
                        policy[s] = row, reward
        return state in policy

    sure = sorted(greatest_set(set(block), can_end))
    values |= dict.fromkeys(block, -math.inf)
    while sure:
        policy_totals(policy, sure, values)
        best = {s: max(choices[s], key=lambda each: backup(each, values)) for s in sure}
        better = {s: best[s] for s in sure if backup(best[s], values) > values[s]}
        if not better:
            break
        policy |= better


def check_guarantee(mdp, blocks, solution):
    best, earned, pairs = {0: 0}, {0: 0}, chosen_pairs(solution)
    for block in blocks:
        choices = {state: [exact_row(mdp, pair) for pair in mdp.pairs_of(state)] for state in block}
        add_optimal_totals(choices, block, best)
        policy_totals({state: exact_row(mdp, pairs[state]) for state in block}, block, earned)
    assert solution.converged
    for state, value in enumerate(solution.values):
        if best[state] == -math.inf:
            assert value == -math.inf
        else:
            assert abs(Fraction(value) - best[state]) <= solution.error_bound
            assert 0 <= best[state] - earned[state] <= solution.error_bound


def test_values_policy_and_bound_hold_in_exact_fractions():
    methods, infinite = [], 0
    for seed in SEEDS:
        mdp, blocks = blocks_model(seed)
        solution = bm.solve(mdp)
        methods.append(solution.history[-1].method)
        infinite += np.isinf(solution.values).any()
        try:
            check_guarantee(mdp, blocks, solution)
        except AssertionError as failure:
            failure.add_note(f"seed {seed}")
            raise
    assert methods.count("topological") > 0.9 * len(SEEDS)
    assert infinite > len(SEEDS) / 5


def test_pausing_after_every_pass_changes_nothing(monkeypatch):
    models = [blocks_model(seed)[0] for seed in range(4)]
    expected = [bm.solve(mdp) for mdp in models]
    monkeypatch.setattr(solver, "_MIN_BUDGET", 2)
    monkeypatch.setattr(solver, "_MAX_BUDGET", 2)
    for mdp, whole in zip(models, expected, strict=True):
        paused = bm.solve(mdp)
        assert (paused.values == whole.values).all()
        assert (paused.pairs == whole.pairs).all()
        assert paused.error_bound == whole.error_bound


def test_a_tangled_component_is_iterated_among_ones_that_are_eliminated(monkeypatch):
    # Each step in the tangle costs 1 and ends it with probability 1/4, so it costs 4 in all.
    rng, size, table = np.random.default_rng(0), 500, {"toll": {"pay": [(1, "end", -2)]}}
    for state in range(size):
        for action, cost in (("slow", -1.5), ("fast", -1)):
            moves = [(0.25, int(target), cost) for target in rng.integers(size, size=3)]
            table.setdefault(state, {})[action] = [*moves, (0.25, "toll", cost)]
    for rung in range(size, 8 * size):
        table[rung] = {"down": [(0.5, rung - 1, -1), (0.5, rung, -1)]}
    calls, iterate = [], total._solve_component
    monkeypatch.setattr(total, "_solve_component", lambda *part: calls.append(1) or iterate(*part))
    solution = bm.solve(model_of(table), discount=1)
    assert (solution.history[-1].method, len(calls)) == ("topological", 1)
    assert solution.policy.batch(range(size)) == ["fast"] * size
    for state in range(8 * size):
        assert abs(solution.value(state) + 6 + 2 * max(state + 1 - size, 0)) <= solution.error_bound
    assert solution.converged


@pytest.mark.parametrize("may_rest", [False, True])
@pytest.mark.parametrize("rarity", [1e-6, 1e-9, 1e-12])
def test_a_retry_that_seldom_ends_is_proved_by_refinement(rarity, may_rest):
    def lap(win):
        return [(win * rarity, 0, 1), ((1 - win) * rarity, 0, 0), (1 - rarity, 2, 0)]

    table = {
        1: {"go": [(0.7, 0, 1), (0.3, 0, 0)], "a": lap(0.8), "b": lap(0.81)},
        2: {"drift": [(0.3, 1, 0), (0.7, 3, 0)]},
        3: {"back": [(0.9, 1, 0), (0.1, 2, 0)]},
    }
    table[1] |= {"rest": [(1, 1, 0)]} if may_rest else {}
    mdp = model_of(table, states=range(4), discount=1)
    solution = bm.solve(mdp, tolerance=1e-10)
    assert solution.policy(1) == "b"
    assert may_rest or solution.history[-1].method == "topological"
    check_guarantee(mdp, [range(1, 4)], solution)


@pytest.mark.parametrize("order", [("long", "short"), ("short", "long")])
def test_the_first_of_tied_actions_is_taken_on_a_cycle(order):
    moves = {"long": [(1, "halfway", -1)], "short": [(1, "gate", -2)]}
    table = {
        "here": {action: moves[action] for action in order},
        "halfway": {"on": [(1, "gate", -1)]},
        "gate": {"try": [(0.5, "end", 0), (0.5, "here", 0)]},
    }
    solution = bm.solve(model_of(table), discount=1)
    assert (solution.policy("here"), solution.value("here")) == (order[0], pytest.approx(-4))


def test_an_endless_gain_far_downstream_reaches_every_state_before_it():
    table = {state: {"on": [(1, state - 1, -1)], "quit": [(1, "end", 0)]} for state in range(2, 50)}
    table |= {1: {"on": [(1, 0, 2)]}, 0: {"back": [(1, 1, -1)], "quit": [(1, "end", 0)]}}
    solution = bm.solve(model_of(table), discount=1)
    assert {solution.value(state) for state in range(50)} == {math.inf}


def test_a_tolerance_close_to_rounding_is_proved_by_refining_the_whole_model(monkeypatch):
    found, refine = [], solver.refine_model
    monkeypatch.setattr(solver, "refine_model", lambda *a: found.append(refine(*a)) or found[-1])
    for seed in SEEDS:
        mdp, blocks = blocks_model(seed)
        solution = solve_within(mdp, Total(), 1e-14)
        check_guarantee(mdp, blocks, replace(solution, tolerance=1e-6))
    assert sum(result is not None for result in found) > len(found) / 2


def test_recorded_values_show_the_iterations_of_the_whole_model():
    mdp, blocks = blocks_model(1)
    solution = bm.solve(mdp, record_values=True)
    assert len(solution.history) > 1
    assert all(len(step.values) == len(mdp.states) for step in solution.history)
    check_guarantee(mdp, blocks, solution)
