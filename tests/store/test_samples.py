"""Folders that an earlier version wrote give the answers that they gave then."""

import json
from importlib.util import find_spec

import pytest

import bellmark as bm
from bellmark.core.learning import stored_names
from bellmark.core.learning.registry import built_in_algorithms
from bellmark.core.learning.settings import Settings
from bellmark.core.learning.stored_names import KINDS, POLICY_FORMS, STORED, class_path
from tests.store.sampling import (
    FORMAT_2,
    SAMPLES,
    answers,
    as_json,
    copy_of,
    needs_jax,
    recorded,
    resumed,
    sample_path,
    summary,
)

ANSWERS = recorded("answers.json")
RESUMED = recorded("resumed.json") | recorded("resumed.json", FORMAT_2)
del RESUMED["run-alphazero"]  # Its self-play had another search, so it has tests of its own.
USABLE = [name for name in ANSWERS if find_spec("jax") or not needs_jax(name)]


def leaves(value):
    if isinstance(value, dict):
        # A comparison's intervals are not saved. They are computed from its results.
        return leaves(sorted(it for it in value.items() if not it[0].endswith(("_low", "_high"))))
    return (
        [it for part in value for it in leaves(part)]
        if isinstance(value, list | tuple)
        else [value]
    )


@pytest.mark.parametrize("name", [name for name in USABLE if ANSWERS[name] is not None])
def test_a_sample_gives_its_answers(name):
    assert_answers(SAMPLES / name, ANSWERS[name])


@pytest.mark.parametrize(("name", "expected"), recorded("answers.json", FORMAT_2).items())
def test_a_sample_of_format_2_gives_the_answers_of_what_was_saved(name, expected):
    assert_answers(FORMAT_2 / name, expected)


def assert_answers(path, expected):
    assert leaves(as_json(answers(bm.load(path)))) == [
        pytest.approx(it, rel=1e-4, abs=1e-5, nan_ok=True) if isinstance(it, float) else it
        for it in leaves(expected)
    ]


@pytest.fixture
def saved_classes(monkeypatch):
    """The classes whose names or fields are saved or loaded during the test."""
    seen, entry_for = set(), stored_names.entry_for
    monkeypatch.setattr(stored_names, "entry_for", lambda kind: seen.add(kind) or entry_for(kind))
    return seen


@pytest.mark.parametrize("name", [it for it in RESUMED if find_spec("jax") or not needs_jax(it)])
def test_a_sample_run_goes_on(name, tmp_path, caplog, saved_classes):
    """It ends as it did under the version that wrote it."""
    run = resumed(name, tmp_path)
    assert "restarts" not in caplog.text
    found = summary(name, run)
    for key, expected in RESUMED[name].items():
        is_exact = isinstance(expected, str)
        assert found[key] == (expected if is_exact else pytest.approx(expected, 1e-4, 1e-5)), key

    bases = {base for kind in saved_classes for base in kind.__mro__[1:]}
    ours = [kind for kind in saved_classes - bases if kind.__module__.startswith("bellmark.")]
    unlisted = {class_path(kind) for kind in ours if not issubclass(kind, Settings)} - STORED.keys()
    assert not unlisted, "List these in core/learning/stored_names.py."


@pytest.mark.parametrize("name", ["run-alphazero", "run-alphazero-go"])
def test_self_play_of_format_1_goes_on_with_all_that_it_had(name, tmp_path):
    pytest.importorskip("jax")
    before, after = bm.load(SAMPLES / name), resumed(name, tmp_path)
    old, new = before.state.arrays(), after.state.arrays()
    count, _, channels = old["replay.planes"].shape
    assert after.steps >= before.steps + 100
    assert after.curve.head(len(before.curve)).equals(before.curve)
    assert new["pupil.updates"] > old["pupil.updates"]
    assert (new["replay.planes"][:count, :, :channels] == old["replay.planes"]).all()
    for key in "replay.slots", "replay.shares", "replay.values":
        assert (new[key][:count] == old[key]).all()


def test_a_go_network_of_format_1_ignores_the_planes_that_it_never_had():
    pytest.importorskip("jax")
    policy = bm.load(SAMPLES / "run-alphazero-go").policy
    state = "C3 C4 B4 D3 D4 A1 C5"
    found = policy.value(state), policy.probabilities(state)["B2"]
    assert found == pytest.approx((0.198818, 0.053425), 1e-4)  # as under the version that wrote it


def test_a_sample_run_has_its_best_policy():
    pytest.importorskip("jax")
    run = bm.load(FORMAT_2 / "run-ppo-parts")
    assert run.best.score == run.curve["score"].max()
    assert run.best.policy([0.5]).keys() == {"gear", "throttle"}


def test_every_algorithm_has_a_sample_run():
    pytest.importorskip("jax")
    manifests = [json.loads((sample_path(name) / "bellmark.json").read_bytes()) for name in RESUMED]
    sampled = {manifest["algorithm"] for manifest in manifests} | {"ddpg"}  # It is saved as TD3 is.
    assert {config.name for config in built_in_algorithms()} <= sampled


def test_a_sample_comparison_goes_on(tmp_path):
    assert bm.resume(copy_of("unfinished-comparison", tmp_path)).seed_count == 2


def test_every_kind_and_every_form_of_policy_has_a_sample():
    def found(file, key):
        return {json.loads(path.read_bytes())[key] for path in SAMPLES.parent.glob(f"*/*/{file}")}

    assert found("bellmark.json", "kind") == set(KINDS)
    assert found("policy.json", "form") == set(POLICY_FORMS.values())
