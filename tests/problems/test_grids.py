import numpy as np
import pytest

import bellmark as bm


def route(mdp):
    """Return the states that the optimal policy passes through if each move goes as meant."""
    best, rows = bm.solve(mdp), mdp.rows
    visited = [int(mdp.start.argmax())]
    while not mdp.is_terminal[visited[-1]] and len(visited) < 100:
        first, stop = rows.first_outcome[best.pairs[visited[-1]] :][:2]
        visited.append(rows.next_state[first + rows.probability[first:stop].argmax()])
    return [mdp.states[state] for state in visited]


def test_maze_values():
    best = bm.solve(bm.problem("maze"))
    assert [best.value(cell) for cell in (3, 2, 6, 7)] == pytest.approx([100, 90, 90, 65.61])


def test_gridworld_has_the_published_utilities():
    published = [0.812, 0.868, 0.918, 1, 0.762, 0.660, -1, 0.705, 0.655, 0.611, 0.388]
    assert bm.solve(bm.problem("gridworld")).values[:-1] == pytest.approx(published, abs=5e-4)


def test_a_fixed_plan_in_gridworld_rarely_reaches_the_goal():
    world = bm.problem("gridworld")
    chances = bm.distribution_after(world, ["up", "up", "right", "right", "right"])
    assert chances[4, 3] == pytest.approx(0.32776)


def test_sutton_and_bartos_five_by_five_world():
    jumps = {(0, 1): ((4, 1), 10), (0, 3): ((2, 3), 5)}

    def outcomes(cell, move):
        ahead = (cell[0] + move[0], cell[1] + move[1])
        inside = 0 <= min(ahead) <= max(ahead) < 5
        yield 1, *jumps.get(cell, (ahead, 0) if inside else (cell, -1))

    moves = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    world = bm.from_function(outcomes, actions=moves, states=list(np.ndindex(5, 5)), discount=0.9)
    published = [
        [21.98, 24.42, 21.98, 19.42, 17.48],
        [19.78, 21.98, 19.78, 17.80, 16.02],
        [17.80, 19.78, 17.80, 16.02, 14.42],
        [16.02, 17.80, 16.02, 14.42, 12.98],
        [14.42, 16.02, 14.42, 12.98, 11.68],
    ]
    assert bm.solve(world).values == pytest.approx(np.ravel(published), abs=5e-3)


def test_policy_and_value_iteration_agree_on_treasure_sweep_by_sweep():
    island = bm.problem("treasure")
    by_values, by_policies = (
        bm.solve(island, method=method, record_values=True)
        for method in ("value-iteration", "policy-iteration")
    )
    assert by_values.values == pytest.approx(by_policies.values, abs=2e-6)
    assert by_values.policy.batch(island.states) == by_policies.policy.batch(island.states)
    assert len(by_policies.history) < len(by_values.history)
    for solution in (by_values, by_policies):
        first, last = solution.history[0].values, solution.history[-1].values
        assert last == pytest.approx(solution.values, abs=1e-4)
        assert first != pytest.approx(solution.values, abs=1)


def test_treasure_takes_any_drawing():
    best = bm.solve(bm.problem("treasure", drawing="!S.T", slip=0, step_reward=-1, discount=1))
    assert best.values == pytest.approx([-10, 8, 9, 10, 0])


def test_the_best_way_along_the_cliff_is_its_edge():
    cliff = bm.problem("cliff")
    assert route(cliff) == [(0, 3), *[(x, 2) for x in range(12)], (11, 3)]
    assert bm.solve(cliff).q((0, 3))["right"] == pytest.approx(-113)


def test_the_blocking_mazes_gap_moves_from_right_to_left():
    before, after = (bm.problem("blocking-maze", changed=changed) for changed in (False, True))
    assert before.states == after.states
    assert np.array_equal(before.pair_action, after.pair_action)
    assert (8, 3) in route(before)
    assert (0, 3) in route(after)
    assert bm.solve(before).value((3, 5)) == pytest.approx(0.95**9)
    assert bm.solve(after).value((3, 5)) == pytest.approx(0.95**15)


def test_the_robot_leaves_the_narrow_passage_as_bumps_grow_dear():
    narrow = [(13, 13) in route(bm.problem("robot", bump_cost=cost)) for cost in (0, 1, 5, 20, 100)]
    assert narrow == [True, True, False, False, False]
