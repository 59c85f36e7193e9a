"""A dataset from a table, and from Minari."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gymnasium import spaces

import bellmark as bm
from tests.datasets.test_dataset import assert_same

# Machine b's last row only shows where it got to. The rows are out of order.
HISTORY = """\
machine,month,wear,site,job,cost,done
b,2,0.75,south,,,no
a,1,0.25,north,run,1,no
a,3,1.5,north,scrap,9,yes
b,1,0.5,south,repair,4,no
a,2,0.5,north,run,2,no
"""
NAMED = {"unit": "machine", "time": "month", "columns": {"action": "job"}}


@pytest.fixture
def history(tmp_path):
    (tmp_path / "log.csv").write_text(HISTORY)
    return tmp_path / "log.csv"


@pytest.fixture(scope="module")
def swings():
    return bm.Dataset.record("Pendulum-v1", steps=430, seed=0)


def frame_of(log, **more):
    columns = {f"obs_{at}": it for at, it in enumerate(log.observations.T)}
    columns |= {"action": log.actions.ravel(), "reward": log.rewards}
    return pl.DataFrame(columns | {"episode": np.cumsum(log.is_first)} | more)


@pytest.mark.parametrize("read", [Path, pl.read_csv, pd.read_csv])
def test_histories_give_the_steps_worked_by_hand(history, read):
    log = bm.Dataset.from_table(read(history), **NAMED)
    observation, action, minimize = log.schema
    assert observation.decode(log.observations) == [
        (0.5, "south"), (0.25, "north"), (0.5, "north"), (1.5, "north")
    ]  # fmt: skip
    assert [it.wear for it in observation.decode(log.next_observations)] == [0.75, 0.5, 1.5, 1.5]
    assert action.decode(log.actions) == ["repair", "run", "run", "scrap"]
    assert (minimize, log.rewards.tolist()) == (True, [-4, -1, -2, -9])
    assert log.terminated.tolist() == [False, False, False, True]
    assert log.truncated.tolist() == [True, False, False, False]


def test_a_saved_dataset_keeps_its_columns_and_labels(history, tmp_path):
    log = bm.Dataset.from_table(history, **NAMED)
    bm.save(log, tmp_path / "saved")
    assert_same(loaded := bm.load(tmp_path / "saved"), log)
    assert loaded.schema == log.schema


def test_next_columns_keep_every_step_in_any_order_of_rows(swings):
    later = {f"next_obs_{at}": it for at, it in enumerate(swings.next_observations.T)}
    frame = frame_of(swings, step=np.arange(430) % 200, note=["x"] * 430, **later)
    log = bm.Dataset.from_table(frame.sort("step", "episode"))
    for name in ("observations", "next_observations", "actions", "rewards", "truncated"):
        np.testing.assert_array_equal(getattr(log, name), getattr(swings, name))


def test_without_them_an_episodes_last_row_is_only_an_observation(swings):
    log = bm.Dataset.from_table(frame_of(swings))
    np.testing.assert_array_equal(log.next_observations, swings.next_observations[~swings.is_last])
    assert np.flatnonzero(log.truncated).tolist() == [198, 397, 426]


@pytest.mark.parametrize(("heading", "endings"), [("dones", 0), ("terminated", 3)])
def test_done_at_every_timeout_is_not_an_ending(swings, heading, endings):
    flags = {heading: swings.truncated, "timeouts": swings.truncated}
    assert bm.Dataset.from_table(frame_of(swings, **flags)).terminated.sum() == endings


def test_shuffled_rows_need_their_time_to_be_named():
    unit, hour = np.divmod(np.arange(60), 6)
    steps = {"unit": unit, "hour": hour, "x": np.arange(60) / 7, "action": hour % 2, "reward": hour}
    frame = pl.DataFrame(steps | {"done": (hour == 5) & (unit > 1)})
    assert bm.Dataset.from_table(frame).terminated.sum() == 8  # Two open units are no time limit.
    with pytest.raises(bm.ModelError, match="'hour' looks like the time"):
        bm.Dataset.from_table(frame.sample(60, shuffle=True, seed=0))


def test_a_state_of_charge_is_one_column_of_the_observation():
    columns = {"state_of_charge": [0.5, 0.25, 0.75], "price": [1.5, 0.5, 2.5], "episode": 0}
    log = bm.Dataset.from_table(pl.DataFrame(columns | {"action": [0, 1, 0], "reward": 1}))
    assert log.observations.tolist() == [[0.5, 1.5], [0.25, 0.5]]


def test_a_capital_t_with_a_next_value_is_observed_and_does_not_order_the_rows():
    now, then = {"T": [21.5, 19.5], "H": [0.5, 0.25]}, {"next_T": [19.5, 20], "next_H": [0.25, 1]}
    others = {"action": [0, 1], "reward": [1, 2], "episode": 0}
    log = bm.Dataset.from_table(pl.DataFrame(now | then | others, strict=False))
    assert log.observations.tolist() == [[21.5, 0.5], [19.5, 0.25]]
    assert log.next_observations.tolist() == [[19.5, 0.25], [20, 1]]


def test_a_timestamp_under_another_heading_is_not_taken_for_a_category():
    rows = np.random.default_rng(0).permutation(200)
    times = (np.datetime64("2026-03-01T00:00:00") + 61 * rows).astype(str)
    steps = {"unit": rows // 20, "logged_at": times, "x": rows / 7, "action": rows % 2}
    with pytest.raises(bm.ModelError, match=r"'logged_at' has 200 different values.*time="):
        bm.Dataset.from_table(pl.DataFrame(steps | {"reward": rows}))


def test_no_step_is_taken_across_a_missing_row(swings):
    frame = frame_of(swings, step=np.arange(430) % 200)
    log = bm.Dataset.from_table(pl.concat([frame[:50], frame[51:]]))
    kept = ~swings.is_last & ~np.isin(np.arange(430), [49, 50])
    np.testing.assert_array_equal(log.next_observations, swings.next_observations[kept])
    assert log.episodes == 3


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_column_may_hold_lists(swings, suffix, tmp_path):
    lists = {"obs": swings.observations, "next_obs": swings.next_observations}
    columns = {name: it.tolist() for name, it in (lists | {"action": swings.actions}).items()}
    columns |= {"reward": swings.rewards, "timeout": swings.truncated}
    path = tmp_path / f"log{suffix}"
    pd.DataFrame(columns).to_csv(path) if suffix == ".csv" else pl.DataFrame(columns).write_parquet(
        path
    )
    log = bm.Dataset.from_table(path)
    np.testing.assert_array_equal(log.next_observations, swings.next_observations)
    np.testing.assert_array_equal(log.actions, swings.actions)
    assert log.episodes == 3


def test_an_action_of_several_columns_is_a_choice_or_amounts():
    rng = np.random.default_rng(0)
    steps = {"x": rng.random(200), "reward": rng.random(200), "episode": np.arange(200) // 10}
    choices = pl.DataFrame(steps | {"mode": ["eco", "max"] * 100, "fans": [1, 1, 3, 3] * 50})
    log = bm.Dataset.from_table(choices, columns={"action": ["mode", "fans"]})
    assert [(it.mode, it.fans) for it in log.schema.action.decode(log.actions[:3])] == [
        ("eco", 1), ("max", 1), ("eco", 3)
    ]  # fmt: skip
    amounts = pl.DataFrame(steps | {"action_0": rng.random(200), "action_1": rng.random(200)})
    assert bm.Dataset.from_table(amounts).action_space.shape == (2,)


def test_numbers_are_categories_on_request(history):
    log = bm.Dataset.from_table(pl.read_csv(history), **NAMED, categories=["wear"])
    assert log.observation_space == spaces.MultiDiscrete([4, 2])


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("0.25,north", "lots,north", {}, r"log.csv:3: the .*wear is 'lots'"),
        ("0.25,north", "inf,north", {}, r"log.csv:3: the .*wear is 'inf'"),
        ("0.75,south", ",south", {}, r"log.csv:2: the .*wear is empty"),
        ("0.25,north", "0.25,", {}, r"log.csv:3: the .*site is empty"),
        ("north,run,2", "north,,2", {}, "log.csv:6: the action is empty"),
        ("north,run,2", "north,run,", {}, "log.csv:6: the cost is empty"),
        ("north,run,2", "north,Run,2", {}, "both the job 'run' and the job 'Run'"),
        ("a,2", "a,1", {}, "the time 1 occurs twice"),
        ("", "", {"categories": ["were"]}, "Did you mean 'wear'"),
        ("", "", {"action_space": spaces.Discrete(3)}, "the actions are labels"),
        ("done", "flag", {"unit": None, "time": None}, "name the column of the episode"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(history, old, new, options, message):
    history.write_text(HISTORY.replace(old, new))
    with pytest.raises(bm.ModelError, match=message):
        bm.Dataset.from_table(history, **NAMED | options)


def test_an_action_outside_the_given_space_is_refused(swings):
    row = np.flatnonzero(abs(swings.actions) > 1)[0]
    with pytest.raises(bm.ModelError, match=f"row {row}: the action is"):
        bm.Dataset.from_table(frame_of(swings), action_space=spaces.Box(-1, 1, (1,)))


def test_from_logs_points_to_dataset_for_real_numbers(swings):
    options = {"columns": {"state": ["obs_0", "obs_2"]}, "unit": "episode"}
    with pytest.raises(bm.ModelError, match=r"Dataset\.from_table"):
        bm.from_logs(frame_of(swings), **options)
    with pytest.warns(UserWarning, match=r"Dataset\.from_table"):
        bm.from_logs(frame_of(swings, done=swings.is_last), **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1"])
def test_minari_by_object_id_or_folder(name, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    log, buffers = bm.Dataset.record(name, episodes=4, seed=0), []
    for rows in np.split(np.arange(len(log)), np.flatnonzero(log.is_first)[1:]):

        def seen(now, then, rows=rows):
            return np.concatenate([now[rows], then[rows[-1:]]])

        both = log.observations, log.next_observations
        buffers.append(
            EpisodeBuffer(
                observations=tuple(map(seen, *both)) if name[0] == "B" else seen(*both),
                actions=log.actions[rows],
                rewards=log.rewards[rows],
                terminations=log.terminated[rows],
                truncations=log.truncated[rows],
            )
        )
    made = minari.create_dataset_from_buffers("ours/random-v0", buffers, env=gymnasium.make(name))
    for source in (made, "ours/random-v0", folder := tmp_path / "ours" / "random-v0"):
        assert_same(bm.Dataset.from_minari(source), log)
    assert bm.evaluate(folder, lambda _: 0).episodes == 4
    with pytest.raises(bm.ModelError, match="minari download ours/other-v0"):
        bm.Dataset.from_minari("ours/other-v0")
    metadata = json.loads((path := folder / "data" / "metadata.json").read_text())
    path.write_text(json.dumps({key: it for key, it in metadata.items() if key != "action_space"}))
    with pytest.raises(bm.ModelError, match="would run the code"):
        bm.Dataset.from_minari(folder)
