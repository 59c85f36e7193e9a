import math

import numpy as np
import pytest
from scipy.sparse import dok_array
from scipy.sparse.csgraph import dijkstra

import bellmark as bm

MAZE = """
    S..#
    .#.#
    ...G
"""


def outcomes(mdp, state, action):
    """Return {next state: chance} and the expected cost."""
    pair = mdp.pairs_of(mdp.states.index(state))[mdp.legal_actions(state).index(action)]
    chances = {}
    for outcome in range(*mdp.rows.first_outcome[pair : pair + 2]):
        reached = mdp.states[mdp.rows.next_state[outcome]]
        chances[reached] = chances.get(reached, 0) + mdp.rows.probability[outcome]
    return chances, -mdp.rows.reward[pair]


def scenarios(path):
    for line in path.read_text().splitlines():
        if len(fields := line.split("\t")) == 9:
            x, y, goal_x, goal_y = map(int, fields[4:8])
            yield (x, y), (goal_x, goal_y), float(fields[8])


def test_a_maze_needs_nothing_but_its_drawing():
    maze = bm.from_map(MAZE)
    assert bm.solve(maze).value((0, 0)) == pytest.approx(5)
    assert maze.start[maze.states.index((0, 0))] == 1
    assert maze.legal_actions((0, 0)) == ["up", "right", "down", "left"]
    assert maze.legal_actions((3, 2)) == []


def test_diagonals_cost_root_two_and_cut_no_corner():
    assert bm.solve(bm.from_map("S.\n.G", moves=8)).value((0, 0)) == pytest.approx(math.sqrt(2))
    assert bm.solve(bm.from_map("S#\n.G", moves=8)).value((0, 0)) == pytest.approx(2)


def test_slip_veers_to_the_next_direction_and_bumps_cost_extra():
    four = bm.from_map(MAZE, slip=0.2, bump_cost=10)
    chances, cost = outcomes(four, (0, 0), "right")
    assert chances == pytest.approx({(1, 0): 0.8, (0, 1): 0.1, (0, 0): 0.1})
    assert cost == pytest.approx(1 + 0.1 * 10)
    eight = bm.from_map("G..\n...\n...", moves=8, slip=0.2)
    chances, cost = outcomes(eight, (1, 1), "down-left")
    assert chances == pytest.approx({(0, 2): 0.8, (0, 1): 0.1, (1, 2): 0.1})
    assert cost == pytest.approx(math.sqrt(2))


def test_a_slippery_corridor_takes_the_time_worked_by_hand():
    # Each step forward takes 1 / 0.8 tries, and a fifth of the tries bump.
    best = bm.solve(bm.from_map("S...G\n", slip=0.2, bump_cost=3))
    assert best.value((0, 0)) == pytest.approx(4 / 0.8 * (1 + 0.2 * 3))


@pytest.mark.parametrize("slip", [0, 0.3])
def test_cells_cut_off_from_the_goal_cost_infinitely_much(slip):
    best = bm.solve(bm.from_map("G.#.#..\n", slip=slip))
    assert np.isinf(best.values).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize(
    "goal", [[(0, 0), (4, 0)], ["0,0", "(4, 0)"], np.array([[0, 0], [4, 0]]), ((0, 0), (4, 0))]
)
def test_any_of_several_goals_will_do(goal):
    assert bm.solve(bm.from_map(".....\n", goal=goal)).values == pytest.approx([0, 1, 2, 1, 0])


@pytest.mark.parametrize("point", [(2, 0), [2, 0], "2,0", "2 0", ["2,0"], np.array([2, 0])])
def test_a_given_goal_replaces_the_drawn_one(point):
    maze = bm.from_map(MAZE, goal=point)
    assert [maze.states[i] for i in np.flatnonzero(maze.is_terminal)] == [(2, 0)]


def test_the_keywords_of_every_builder_apply():
    maze = bm.from_map(MAZE, start=[2, 2], terminal=[(1, 0)], discount=0.5, minimize=False)
    assert maze.start[maze.states.index((2, 2))] == 1
    assert bm.solve(maze).value((0, 1)) == pytest.approx(-1.5)


def test_a_radius_closes_narrow_gaps():
    walls = np.zeros((7, 9), bool)
    walls[:, 4] = [1, 1, 1, 0, 1, 1, 1]
    assert bm.solve(bm.from_map(walls, goal=(7, 3), radius=0.9)).value((1, 3)) == pytest.approx(6)
    assert bm.solve(bm.from_map(walls, goal=(7, 3), radius=1)).value((1, 3)) == math.inf


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("moves", [4, 8])
def test_random_maps_agree_with_dijkstra(seed, moves):
    walls = np.random.default_rng(seed).random((9, 13)) < 0.3
    cells = [(x, y) for y, x in np.argwhere(~walls).tolist()]
    graph = dok_array((len(cells), len(cells)))
    for i, (x, y) in enumerate(cells):
        for j, (u, v) in enumerate(cells):
            length = math.hypot(u - x, v - y)
            if 0 < length < (1.5 if moves == 8 else 1.1) and not (walls[y, u] or walls[v, x]):
                graph[i, j] = length
    goal = len(cells) // 2
    mdp = bm.from_map(walls, goal=cells[goal], moves=moves)
    assert mdp.states == cells
    assert bm.solve(mdp).values == pytest.approx(dijkstra(graph.tocsr(), indices=goal))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"goal": (1, 1)}, r"goal \(1, 1\) is in a blocked cell. The nearest free cell is \(1, 0"),
        ({"goal": (-1, 0)}, "not a cell of the map.*x from 0 to 3"),
        ({"goal": (0.5, 0)}, "not a cell of the map"),
        ({"goal": "kitchen"}, "'kitchen' is not a point"),
        ({"goal": (1, 2, 3)}, "is not a point"),
        ({"goal": (math.nan, 0)}, "is not a point"),
        ({"start": (3, 0)}, "start.*blocked cell"),
        ({"moves": 6}, "4 or 8"),
        ({"slip": 1.5}, "slip is 1.5"),
        ({"bump_cost": -1}, "bump_cost is -1"),
        ({"radius": 5}, "no free cell with room for a radius of 5"),
        ({"unknown": "maybe"}, "'blocked' or 'free'"),
        ({"gamma": 0.9}, "discount"),
    ],
)
def test_bad_keywords_are_refused(keywords, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.from_map(MAZE, **keywords)


def test_a_map_without_a_goal_is_refused():
    with pytest.raises(bm.ModelError, match="--goal"):
        bm.from_map("S.\n..")


@pytest.mark.parametrize(
    ("name", "stride", "count"), [("arena", 1, 160), ("den312d", 1, 320), ("Boston_0_256", 50, 19)]
)
def test_published_optimal_lengths(shared_data, name, stride, count):
    path = shared_data / "maps" / f"{name}.map"
    cases = list(scenarios(path.with_suffix(".map.scen")))[::stride]
    assert len(cases) == count
    for start, goal, length in cases:
        best = bm.solve(bm.problem("robot", map=path, goal=goal, slip=0))
        assert best.value(start) == pytest.approx(length, abs=5e-4)


def test_an_array_of_terminal_points_serves_as_the_goal():
    mdp = bm.from_map("..\n..", terminal=np.array([[0, 0], [1, 1]]))
    assert mdp.is_terminal.tolist() == [True, False, False, True]
