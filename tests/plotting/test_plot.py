import io
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from matplotlib.text import Text
from PIL import Image

import bellmark as bm
from bellmark.plotting.plot import save_plot

ON_SCREEN = {"up": (0, 1), "right": (1, 0), "down": (0, -1), "left": (-1, 0)}


def texts(figure):
    """Draw the figure, and return all that is written on it."""
    figure.savefig(io.BytesIO(), dpi=30)
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def arrows(figure):
    """Return each arrow's direction on the screen, by the point at its middle."""
    (quiver,) = figure.findobj(Quiver)
    tails, spans = quiver.get_offsets(), np.column_stack([quiver.U, quiver.V])
    to_screen = figure.axes[0].transData.transform
    directions = np.sign((to_screen(tails + spans) - to_screen(tails)).round(6))
    middles = (tails + spans / 2).round(6)
    return dict(zip(map(tuple, middles.tolist()), map(tuple, directions.tolist()), strict=True))


def route(figure):
    return max((line.get_xydata() for line in figure.axes[0].lines), key=len).tolist()


def chain(labels, discount=0.9):
    def outcomes(state, action):
        place = labels.index(state)
        yield 1, labels[(place + (action == "move")) % len(labels)], place

    return bm.from_function(outcomes, ["stay", "move"], states=labels, discount=discount)


@pytest.mark.parametrize("name", ["gridworld", "treasure", "cliff"])
def test_arrows_point_the_way_their_actions_say(name):
    best = bm.solve(bm.problem(name))
    drawn = arrows(bm.plot(best))
    assert len(drawn) > 0.75 * (len(best.values) - 1)
    for cell, direction in drawn.items():
        assert direction == ON_SCREEN[best.policy(cell)]


def test_a_users_grid_of_rows_and_columns_is_recognised():
    moves = {"north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}

    def outcomes(cell, move):
        yield 1, tuple(np.clip(np.add(cell, moves[move]), 0, (1, 4)).tolist()), -1

    best = bm.solve(bm.from_function(outcomes, moves, start=(1, 0), terminal=[(0, 4)], discount=1))
    figure = bm.plot(best)
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("column", "row")
    assert arrows(figure)[4, 1] == ON_SCREEN["up"]
    assert arrows(figure)[0, 0] == ON_SCREEN["right"]


def test_numbered_cells_are_laid_out_row_by_row():
    drawn = arrows(bm.plot(bm.solve(bm.from_gymnasium("CliffWalking-v1"), discount=0.9)))
    assert drawn[0, 3] == ON_SCREEN["up"]
    assert drawn[11, 2] == ON_SCREEN["down"]


def test_the_route_runs_from_the_start_to_the_goal():
    figure = bm.plot(bm.solve(bm.from_map("S#G\n...\n", slip=0.1)))
    assert route(figure) == [[0, 0], [0, 1], [1, 1], [2, 1], [2, 0]]


def test_a_large_map_shows_a_readable_number_of_arrows():
    walls = np.zeros((150, 200), bool)
    walls[:, 190] = True
    figure = bm.plot(bm.solve(bm.from_map(walls, start=(0, 0), goal=(149, 149), moves=8)))
    assert 300 < len(arrows(figure)) < 1200
    assert len(route(figure)) == 150
    assert "goal unreachable" in texts(figure)


def test_a_robots_map_is_cropped_and_in_metres(shared_data):
    room = bm.from_map(shared_data / "maps/turtlebot3/map.yaml", goal=(1.5, 0.5), start=(-2, 0.5))
    figure = bm.plot(bm.solve(room))
    assert figure.axes[0].get_ylim() == pytest.approx((-2.9, 2.9), abs=0.2)
    assert route(figure)[-1] == pytest.approx([1.525, 0.525])


def test_numeric_text_labels_are_put_in_numeric_order():
    labels = ["10", "2", "1", "30", "4", "007"]
    best = bm.solve(chain(labels))
    line = bm.plot(best).axes[-1].lines[0]
    assert line.get_xdata().tolist() == [1, 2, 4, 7, 10, 30]
    assert line.get_ydata().tolist() == [best.value(label) for label in sorted(labels, key=int)]


def test_two_parts_give_a_heat_map_for_each_part_of_the_action():
    best = bm.solve(bm.problem("queue", capacity=4), discount=0.9)
    panels = {axes.get_title("left"): axes for axes in bm.plot(best).axes}
    assert {"arrivals", "rate_1", "rate_2"} < panels.keys()
    assert panels["cost to go"].collections[0].get_array()[3, 1] == best.value((1, 3))


def test_a_small_model_is_a_diagram_with_its_probabilities():
    assert {"Chat", "Computer", "0.5", "0.7"} <= set(texts(bm.plot(bm.problem("office"))))
    assert {"eat", "don't eat", "reward −12"} <= set(texts(bm.plot(bm.problem("hunger"))))


def test_the_transition_matrix_is_the_policys():
    best = bm.solve(bm.problem("recycling-robot"))
    image = bm.plot(best, "transitions").axes[0].images[0].get_array()
    assert image.filled(0) == pytest.approx(np.array([[0.7, 0.3], [1, 0]]))


def test_convergence_shows_the_history():
    best = bm.solve(bm.problem("treasure"), method="value-iteration")
    bounds = bm.plot(best, "convergence").axes[0].lines[0].get_ydata()
    assert bounds[:5].tolist() == [step.error_bound for step in best.history[:5]]


def test_convergence_marks_the_iterations_with_no_bound():
    best = bm.solve(bm.problem("gridworld", step_reward=0), method="value-iteration")
    assert "no bound yet" in texts(bm.plot(best, "convergence"))


@pytest.mark.parametrize("name", ["treasure", "hunger"])
@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
def test_sweeps_run_from_the_first_to_the_last(name, method):
    best = bm.solve(bm.problem(name), method=method, record_values=True)
    assert {"sweep 0", f"sweep {len(best.history) - 1}"} <= set(texts(bm.plot(best, "sweeps")))


def test_a_horizon_is_drawn_against_time_or_at_one_time():
    best = bm.solve(bm.problem("replacement", states=30, upkeep_cost=0.1), horizon=20)
    panels = {axes.get_title("left"): axes for axes in bm.plot(best).axes}
    values = panels["cost to go"].collections[0].get_array()
    assert values[7, 12] == best.value(7, time=12)
    line = bm.plot(best, time=12).axes[-1].lines[0]
    assert line.get_ydata().tolist() == best.values_at(12).tolist()


def test_a_random_policy_has_an_arrow_for_each_choice():
    either = bm.evaluate(bm.problem("maze"), lambda _: {"up": 0.5, "right": 0.5})
    assert sorted(arrows(bm.plot(either)).values()) == [(0, 1)] * 8 + [(1, 0)] * 8


def test_a_run_is_a_curve_unless_its_policy_is_asked_for():
    run = bm.learn("maze", "q-learning", steps=5000, seed=0)
    assert "steps" in texts(bm.plot(run))
    assert arrows(bm.plot(run, "grid"))[1, 0] == ON_SCREEN["right"]


def test_a_simulation_is_a_histogram_of_returns():
    tried = bm.evaluate("CartPole-v1", lambda _: 0, episodes=20, seed=0)
    assert sum(bar.get_height() for bar in bm.plot(tried).axes[0].containers[0]) == 20


@pytest.mark.parametrize("kind", ["diagram", "policy", "values", "transitions"])
def test_labels_stay_text(kind):
    figure = bm.plot(bm.solve(chain([r"$\frac$", "$5 to $6", "_x"])), kind)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing := io.StringIO(), format="svg")
    for label in (r">$\frac$<", ">$5 to $6<", ">_x<"):
        assert label in drawing.getvalue()


@pytest.mark.parametrize(
    "labels",
    [
        ["only"],
        [None, 1, "a", (1, 2)],
        [(), (1,), (1, 2)],
        [f"state {number}" for number in range(70)],
        [(x, word) for x in range(8) for word in ("low", "high")],
        [f"({x}, 0)" for x in range(12)],
        list(np.ndindex(3, 3, 3)),
    ],
)
@pytest.mark.parametrize("objective", [{"discount": 0}, {"discount": 1}, {"average": True}])
def test_any_labels_and_values_give_a_picture(labels, objective):
    figure = bm.plot(bm.solve(chain(labels), **objective))
    assert isinstance(figure, Figure)
    assert any(text.startswith("Optimal policy") for text in texts(figure))


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("maze", {"kind": "grd"}, "Did you mean 'grid'"),
        ("queue", {"kind": "grid"}, "not a grid"),
        ("queue", {"kind": "diagram"}, "at most 24 states"),
        ("maze", {"kind": "sweeps"}, "record_values=True"),
        ("maze", {"kind": "timeline"}, "Its kinds are grid, policy"),
        ("maze", {"time": 2}, "horizon"),
    ],
)
def test_a_picture_that_cannot_be_drawn_is_refused(name, keywords, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.plot(bm.solve(bm.problem(name), discount=0.5), **keywords)


def test_what_is_no_result_is_refused():
    with pytest.raises(bm.BellmarkError, match="Cannot plot a list"):
        bm.plot([1, 2])
    for thing in {}, {"worn": "service"}:
        with pytest.raises(bm.BellmarkError, match="label: run"):
            bm.plot(thing)


def test_several_runs_share_a_plot():
    runs = {it: bm.learn("gridworld", steps=it, discount=0.9, seed=0) for it in (500, 2_000)}
    figure = bm.plot(runs)
    assert [text.get_text() for text in figure.legends[0].texts] == ["500", "2000"]
    for line, run in zip(figure.axes[0].lines, runs.values(), strict=True):
        assert line.get_xydata().tolist() == run.curve["step", "regret"].to_numpy().tolist()


@pytest.mark.parametrize(
    ("objective", "label"),
    [({"discount": 0.5}, "on: slow → fast"), ({"horizon": 3}, "on, time 0 to 2: slow → fast")],
)
def test_an_improvement_shows_its_changes(objective, label):
    log = {"state": ["on"] * 300, "action": ["slow", "slow", "fast"] * 100, "cost": [5, 5, 1] * 100}
    model = bm.from_logs(pl.DataFrame(log).with_columns(next_state="state"))
    figure = bm.plot(bm.improve(model, **objective))
    assert {label, "seen 200 and 100 times"} <= set(texts(figure))
    assert [bar.get_width() for bar in figure.axes[0].patches] == pytest.approx([5 - 1])
    assert "No change" in bm.plot(bm.improve(model, {"on": "fast"}, **objective)).get_suptitle()


@pytest.mark.parametrize(("minimize", "name"), [(False, "value"), (True, "cost")])
def test_a_frontier_of_costs_says_so(minimize, name):
    def outcomes(state, fuel):
        return [(1, state, -fuel if minimize else fuel, {"fuel": fuel})]

    model = bm.from_function(outcomes, [0, 1], start=0, minimize=minimize, discount=0.5)
    assert bm.plot(bm.frontier(model, "fuel")).axes[0].get_ylabel() == f"{name} from the start"


def test_saving_leaves_one_whole_file(tmp_path):
    save_plot(bm.problem("study"), tmp_path / "study.png")
    with pytest.raises(bm.BellmarkError, match=r"\.png"):
        save_plot(bm.problem("study"), tmp_path / "study.doc")
    assert [path.name for path in tmp_path.iterdir()] == ["study.png"]
    with Image.open(tmp_path / "study.png") as image:
        image.verify()


def test_plotting_touches_no_global_state():
    program = """
import sys, matplotlib, bellmark as bm
before = [*dict.items(matplotlib.rcParams)]
bm.plot(bm.problem("maze")).draw_without_rendering()
assert "matplotlib.pyplot" not in sys.modules and [*dict.items(matplotlib.rcParams)] == before
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_actions_that_are_cut_to_the_same_text_keep_their_bars():
    actions = [f"{'inspect ' * 6}{end}" for end in "ab"]
    mdp = bm.from_function(lambda s, a: [(1, 1 - s, a == actions[s])], actions=actions, start=0)
    assert len(bm.plot(bm.solve(mdp, discount=0.5), "values").axes[0].patches) == 2
