"""The cache of compiled programs."""

import gc
import os
import sys

import jax
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import bellmark as bm
from bellmark.deep.backend.libraries import _Library
from bellmark.deep.backend.portable import permutations
from bellmark.deep.backend.programs import Program
from tests.deep.probes import Corridor, learnt


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BELLMARK_CACHE_DIR", str(tmp_path))


def test_a_simulator_may_print(capfd):
    class Printing(Corridor):
        def step(self, xp, state, action, random):
            jax.debug.print("at {}", state)
            return super().step(xp, state, action, random)

    assert learnt(Printing(Discrete(2)), bm.A2C(copies=1, round_steps=2), 4).steps == 4
    jax.effects_barrier()
    assert "at [" in capfd.readouterr().out


def test_programs_that_differ_only_in_the_python_they_call_are_not_confused(tmp_path):
    def calling(function):
        return Program(lambda x: jax.pure_callback(function, x, x))(np, np.float32(4))

    assert [calling(it) for it in (np.sqrt, np.square, lambda x: -np.array(x))] == [2, 16, -4]
    assert not list(tmp_path.iterdir())


def test_a_compile_clears_temporary_files_and_unused_programs(tmp_path):
    def run(factor):
        assert Program(lambda x: factor * x)(np, np.float32(1)) == factor
        return set(tmp_path.iterdir())

    (used,) = run(2)
    (idle,) = run(3) - {used}
    draft, other = tmp_path / "tmpk3x9.xla", tmp_path / "tmp.txt"
    for path in draft, other:
        path.touch()
    for path in used, idle, other:
        os.utime(path, (0, 0))
    run(2)
    assert run(4) & {used, idle, draft, other} == {used, other}


def test_a_long_run_is_compiled_again_and_learns_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(bm.A2C.learner, "unoptimised_steps", 16)
    monkeypatch.setattr(bm.A2C.learner, "quick_compile_steps", 24)
    config = bm.A2C(copies=2, round_steps=8, hidden=(4,))

    def weights(run):
        return np.asarray(run.state.train_state.state.networks.weights)

    bm.learn("CartPole-v1", config, steps=16, seed=0, discount=0.9)
    assert len(list(tmp_path.iterdir())) == 1
    whole = bm.learn("CartPole-v1", config, steps=32, seed=0, discount=0.9)
    assert len(list(tmp_path.iterdir())) == 1 + 2 * jax.__version__.startswith("0.10.")
    monkeypatch.setattr(bm.A2C.learner, "quick_compile_steps", 0)
    full = bm.learn("CartPole-v1", config, steps=32, seed=0, discount=0.9)
    assert weights(whole) == pytest.approx(weights(full), abs=1e-5)


@pytest.mark.parametrize("is_enabled", [True, False])
def test_importing_a_library_leaves_the_garbage_collector_as_it_was(is_enabled, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    frozen = gc.get_freeze_count()
    (gc.enable if is_enabled else gc.disable)()
    try:
        assert _Library("colorsys").rgb_to_hsv(1, 0, 0) == (0, 1, 1)
        assert gc.isenabled() == is_enabled
        assert bool(gc.get_freeze_count()) == bool(frozen)
    finally:
        gc.enable()


def test_a_compiled_shuffle_orders_the_draws_as_numpy_does():
    compiled, plain = (permutations(xp, np.random.default_rng(0), 3, 100) for xp in (jax.numpy, np))
    assert compiled.tolist() == plain.tolist()
