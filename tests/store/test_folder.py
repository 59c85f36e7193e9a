"""A checkpoint is whole or absent, whatever stops its writer and whoever else is there."""

import errno
import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import bellmark as bm
from bellmark.store.reader import open_folder
from bellmark.store.writer import Contents, Writer, write_folder
from bellmark.training.hooks.checkpointer import Checkpointer
from bellmark.training.hooks.signals import Signals
from tests.store.stopping import assert_same, broken

OPTIONS = {"steps": 2_000, "seed": 0, "checkpoints": 4}
on_posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and limits")


def numbered(number):
    files = {"a.json": number, "b.safetensors": {"n": np.array(number)}, "c.json": number}
    return Contents("model", {"number": number}, files)


def number_in(path):
    folder = open_folder(path)
    found = folder.json("a.json"), folder.arrays("b.safetensors")["n"], folder.json("c.json")
    assert found == (folder.manifest["number"],) * 3
    return found[0]


def contents_of(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.name != ".lock"}


def at_each_disk_call(monkeypatch, do):
    def preceded(call):
        return lambda *arguments, **keywords: do() or call(*arguments, **keywords)

    for name in "fsync", "replace", "rename", "mkdir", "rmdir":
        monkeypatch.setattr(os, name, preceded(getattr(os, name)))


def test_a_copy_taken_at_any_step_of_a_write_opens_and_can_be_written(tmp_path, monkeypatch):
    write_folder(path := tmp_path / "folder", numbered(0))
    states = []

    def look():
        files = [file for file in path.rglob("*") if file.is_file()]
        states.append({file.relative_to(path): file.read_bytes() for file in files})

    with monkeypatch.context() as patched:
        at_each_disk_call(patched, look)
        write_folder(path, numbered(1), replaces=True)
    seen = []
    for place, files in enumerate(states):
        copy = tmp_path / str(place)
        for name, data in files.items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(data)
        seen.append(number_in(copy))
        write_folder(copy, numbered(2), replaces=True)
        assert (number_in(copy), contents_of(copy).keys()) == (2, contents_of(path).keys())
    assert seen == sorted(seen)
    assert min(seen.count(0), seen.count(1)) >= 4


@pytest.mark.parametrize("is_new", [True, False])
def test_a_disk_that_fills_at_any_step_leaves_the_old_or_the_new(is_new, tmp_path, monkeypatch):
    for room in itertools.count():
        path, calls = tmp_path / str(room) / "folder", itertools.count()
        path.parent.mkdir()
        if not is_new:
            write_folder(path, numbered(0))

        def fail(calls=calls, room=room):
            if next(calls) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        try:
            with monkeypatch.context() as patched:
                at_each_disk_call(patched, fail)
                write_folder(path, numbered(1), replaces=True)
            break
        except bm.BellmarkError as error:
            message = str(error)
        assert "No space left" in message
        assert (is_new and not path.exists()) or number_in(path) in (0, 1)
    assert (room > 8, number_in(path)) == (True, 1)


@on_posix
@pytest.mark.parametrize("limit", [100, 1_500, 5_000])
def test_a_write_that_the_system_cuts_short_loses_nothing(limit, tmp_path, monkeypatch):
    import resource

    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python would keep a truncated module.
    options = OPTIONS | {"discount": 0.9}
    stopped, whole = broken("Taxi-v4", "sarsa", tmp_path, 600, **options), contents_of(tmp_path)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(bm.BellmarkError, match=r"too large.*last checkpoint is unharmed"):
            bm.resume(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (contents_of(tmp_path), bm.load(tmp_path).steps) == (whole, stopped.steps)
    assert_same(bm.resume(tmp_path), bm.learn("Taxi-v4", "sarsa", **options))


@on_posix
def test_everything_is_on_the_disk_before_the_manifest_names_it(tmp_path, monkeypatch):
    write_folder(tmp_path, numbered(0))
    flushed, fsync, replace = [], os.fsync, os.replace

    def moved(source, target):
        if Path(target).name == "bellmark.json":
            staged = Path(source).parent
            assert {it.stat().st_ino for it in (tmp_path, staged, *staged.iterdir())} <= {*flushed}
            flushed.clear()
        replace(source, target)

    monkeypatch.setattr(
        os, "fsync", lambda file: flushed.append(os.fstat(file).st_ino) or fsync(file)
    )
    monkeypatch.setattr(os, "replace", moved)
    write_folder(tmp_path, numbered(1), replaces=True)
    assert flushed == [tmp_path.stat().st_ino]


def test_a_reader_never_sees_half_of_a_checkpoint(tmp_path):
    write_folder(tmp_path, numbered(0))

    def write():
        with Writer(tmp_path) as writer:
            for number in range(1, 60):
                writer.commit(numbered(number))

    with ThreadPoolExecutor() as pool:
        writing, seen = pool.submit(write), []
        while not writing.done():
            seen.append(number_in(tmp_path))
    assert (writing.result(), seen, number_in(tmp_path)) == (None, sorted(seen), 59)


def test_a_second_writer_is_refused_and_a_reader_is_not(tmp_path):
    stopped = broken("maze", "sarsa", tmp_path, 600, **OPTIONS)
    with Writer(tmp_path):
        with pytest.raises(bm.BellmarkError, match="another process or thread"):
            bm.resume(tmp_path)
        other = subprocess.run(
            [sys.executable, "-m", "bellmark", "resume", tmp_path], capture_output=True, text=True
        )
        assert (other.returncode, "another process" in other.stderr) == (2, True)
        assert bm.load(tmp_path).steps == stopped.steps


def test_of_runs_that_start_together_only_one_gets_the_folder(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        options = {"steps": 100, "out": tmp_path / "run"}
        tries = [pool.submit(bm.learn, "maze", seed=seed, **options) for seed in range(4)]
    (winner,) = (it for it in tries if not isinstance(it.exception(), bm.BellmarkError))
    assert_same(bm.load(tmp_path / "run"), winner.result())
    assert list(tmp_path.iterdir()) == [tmp_path / "run"]


def test_nothing_but_a_thing_of_the_same_kind_is_replaced_and_never_a_run(tmp_path):
    maze, (run, model, mine) = bm.problem("maze"), (tmp_path / it for it in "abc")
    learnt = bm.learn(maze, **OPTIONS, out=run)
    bm.save(bm.from_map(Path(__file__).parents[2] / "examples" / "rooms.maze"), model)
    bm.save(maze, model)
    assert contents_of(model).keys() == {"bellmark.json", *open_folder(model).manifest["files"]}
    mine.mkdir()
    (mine / "notes.txt").write_text("mine")
    before = list(map(contents_of, (run, model, mine)))
    for path in run, model, mine, mine / "notes.txt":
        with pytest.raises(bm.BellmarkError, match="already exists"):
            bm.learn(maze, **OPTIONS, out=path)
        for thing in learnt, bm.solve(maze):
            with pytest.raises(bm.BellmarkError, match="already exists"):
                bm.save(thing, path)
    assert list(map(contents_of, (run, model, mine))) == before


@pytest.mark.parametrize("path", ["", None, 3, "a\0b", "file/below", "x" * 300])
def test_a_path_that_cannot_be_a_folder_is_refused(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    for call in bm.load, bm.resume, lambda path: bm.save(bm.problem("maze"), path):
        with pytest.raises(bm.BellmarkError):
            call(path)
    assert os.listdir() == ["file"]  # noqa: PTH208


def test_damage_to_any_file_is_named(tmp_path):
    bm.learn("maze", **OPTIONS, out=(run := tmp_path / "run"))
    for name, data in contents_of(run).items():
        middle = data.index(b"maze") if name == "bellmark.json" else len(data) // 2
        flipped = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
        for damaged in flipped, data[:-1], b"", data + b"0", None:
            (run / name).unlink() if damaged is None else (run / name).write_bytes(damaged)
            for call in bm.load, bm.resume:
                with pytest.raises(bm.BellmarkError, match=name):
                    call(run)
        (run / name).write_bytes(data)


@on_posix
def test_a_folder_opens_as_people_pass_it_on(tmp_path):
    run = bm.learn("maze", **OPTIONS, out=tmp_path / "run")
    copy = Path(shutil.copytree(tmp_path / "run", tmp_path / "a cöpy [1]"))
    assert len({stat.S_IMODE((copy / name).stat().st_mode) for name in contents_of(copy)}) == 1
    for file in copy.glob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    manifest = json.loads((copy / "bellmark.json").read_bytes())
    (copy / "bellmark.json").write_text(json.dumps(manifest, sort_keys=True), "utf-8-sig")
    (copy / ".DS_Store").touch()
    (copy / "model.safetensors").unlink()
    (copy / "model.safetensors").symlink_to(tmp_path / "run" / "model.safetensors")
    assert_same(bm.load(copy / "bellmark.json"), run)
    assert bm.resume(copy, steps=3_000).steps == 3_000


def test_a_later_format_is_named_and_left_alone(tmp_path):
    (tmp_path / "bellmark.json").write_text('{"format": 3}')
    for call in bm.load, bm.resume, lambda path: bm.save(bm.problem("maze"), path):
        with pytest.raises(bm.BellmarkError, match=r"version 3.*newer bellmark"):
            call(tmp_path)
    assert contents_of(tmp_path) == {"bellmark.json": b'{"format": 3}'}


def test_checkpoints_thin_out_with_age_and_with_their_cost(tmp_path, monkeypatch):
    def times_saved(cost, first_cost):
        now, times = [0.0], []

        def save(*_):
            times.append(now[0])
            now[0] += cost if times[1:] else first_cost
            return cost

        monkeypatch.setattr(
            "bellmark.training.hooks.checkpointer.time.perf_counter", lambda: now[0]
        )
        monkeypatch.setattr(Checkpointer, "save", save)
        checkpointer = Checkpointer(type("Writer", (), {"manifest": None}), Signals(), None)
        while now[0] < 20_000:
            now[0] += 0.5
            checkpointer.after_chunk(SimpleNamespace(current_run=lambda: None))
        return np.array(times)

    cheap, dear = times_saved(0.01, first_cost=20), times_saved(30, first_cost=30)
    assert cheap[0] == 1
    assert (np.diff(cheap[1:]) <= np.clip(0.1 * cheap[1:-1], 1, 300) + 1).all()
    assert cheap[1] < 25
    assert dear[1] > 1_500
    assert 30 * len(dear) < 0.025 * 20_000


@on_posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_is_passed_on_once_the_run_is_saved(number, tmp_path, monkeypatch, caplog):
    after_chunk, saved = Checkpointer.after_chunk, []

    def signalled(checkpointer, runner):
        if runner.trainer.steps == 1_000:
            signal.raise_signal(number)
        after_chunk(checkpointer, runner)

    handler = lambda *_: saved.append(bm.load(tmp_path).steps)  # noqa: E731
    usual = signal.signal(number, handler)
    try:
        with monkeypatch.context() as patched:
            patched.setattr(Checkpointer, "after_chunk", signalled)
            with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit):
                bm.learn("maze", **OPTIONS, out=tmp_path, save_every=1e6)
        assert (saved, signal.getsignal(number)) == ([1_000], handler)
    finally:
        signal.signal(number, usual)
    assert "Stopped at step 1,000" in caplog.text
    assert_same(bm.resume(tmp_path), bm.learn("maze", **OPTIONS))


def test_a_second_ctrl_c_does_not_wait(request):
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    with Signals():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
