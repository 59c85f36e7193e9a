"""`evaluate(video=)`."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence

import bellmark as bm
from bellmark.api.inputs.problem import resolve_problem


class Fade(gymnasium.Env):
    """A picture whose red grows by 10 at each step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, render_mode=None, steps=5, side=33):
        self.render_mode, self.steps, self.side = render_mode, steps, side

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, 1.0, self.time == self.steps, False, {}

    def render(self):
        return np.full((self.side, self.side, 3), (10 * self.time % 256, 0, 0), np.uint8)


def frames_of(path):
    if path.suffix in (".mp4", ".webm"):
        with pytest.importorskip("av").open(path) as container:
            return [it.to_ndarray(format="rgb24") for it in container.decode(video=0)]
    with Image.open(path) as image:
        return [np.array(it.convert("RGB")) for it in ImageSequence.Iterator(image)]


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".mp4", ".webm"])
def test_a_video_has_every_frame_of_one_episode(tmp_path, suffix):
    if suffix in (".mp4", ".webm"):
        pytest.importorskip("av")
    path = tmp_path / f"episode{suffix}"
    assert bm.evaluate(Fade, lambda _: 0, episodes=3, video=path).mean == 5
    reds = [frame[5, 5, 0] for frame in frames_of(path)]
    assert reds == pytest.approx([0, 10, 20, 30, 40, 50], abs=4)


def test_an_environment_in_a_file_is_built_again_to_render(tmp_path):
    (tmp_path / "own.py").write_text(f"from {__name__} import Fade")
    problem = resolve_problem(f"{tmp_path / 'own.py'}:Fade", steps=2)
    bm.evaluate(problem, lambda _: 0, episodes=1, video=tmp_path / "own.gif")
    assert len(frames_of(tmp_path / "own.gif")) == 3


def test_frames_are_not_held_in_memory(tmp_path):
    env = Fade("rgb_array", steps=100, side=200)
    bm.evaluate(Fade, lambda _: 0, episodes=1, video=tmp_path / "imports.gif")
    tracemalloc.start()
    bm.evaluate(env, lambda _: 0, episodes=1, video=tmp_path / "long.gif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * env.render().nbytes


def test_a_grid_world_shows_the_agent_in_each_cell_of_its_route(tmp_path):
    bm.evaluate("cliff", bm.solve("cliff", discount=1), discount=1, video=tmp_path / "cliff.gif")
    frames = frames_of(tmp_path / "cliff.gif")
    agent = [np.argwhere(it[..., 0] > it[..., 1] + 50.0).mean(axis=0) // 40 for it in frames]
    assert np.array(agent).tolist() == [[3, 0], *([2, column] for column in range(12)), [3, 11]]


@pytest.mark.filterwarnings("error")
def test_an_exact_evaluation_does_not_warn_that_its_video_is_cut_off(tmp_path):
    best = bm.solve("cliff", horizon=3)
    assert bm.evaluate("cliff", best, horizon=3, video=tmp_path / "a.gif").mean == pytest.approx(-3)
    assert len(frames_of(tmp_path / "a.gif")) == 4


def test_text_is_drawn(tmp_path):
    env = gymnasium.make("FrozenLake-v1", render_mode="ansi", is_slippery=False)
    bm.evaluate(env, lambda _: 1, episodes=1, video=tmp_path / "lake.gif")  # Down, into a hole.
    assert len({frame.tobytes() for frame in frames_of(tmp_path / "lake.gif")}) == 4


@pytest.mark.parametrize(
    ("problem", "name", "message"),
    [
        (Fade(), "a.gif", "Make it with render_mode='rgb_array'"),
        (type("Plain", (Fade,), {"metadata": {}}), "a.gif", "lists neither"),
        (type("Empty", (Fade,), {"render": lambda _: None}), "a.gif", r"render\(\) gave None"),
        ("tiger", "a.gif", "it is a partially observed model"),
        (Fade, "a.avi", "must end in .gif"),
    ],
)
def test_what_cannot_be_recorded_is_refused(tmp_path, problem, name, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.evaluate(problem, lambda _: 0, video=tmp_path / name)
    assert not list(tmp_path.iterdir())
