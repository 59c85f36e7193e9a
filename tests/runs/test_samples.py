"""Folders that an earlier version wrote give the answers that they gave then."""

import json
from importlib.util import find_spec

import pytest

import bellmark as bm
from bellmark.runs.policies import FORMS
from bellmark.verbs.saving import _KINDS
from tests.runs.sampling import SAMPLES, answers, as_json, copy_of, needs_jax

ANSWERS = json.loads((SAMPLES / "answers.json").read_text())
USABLE = [name for name in ANSWERS if find_spec("jax") or not needs_jax(name)]


def leaves(value):
    if isinstance(value, dict):
        return leaves(sorted(value.items()))
    return (
        [it for part in value for it in leaves(part)]
        if isinstance(value, list | tuple)
        else [value]
    )


@pytest.mark.parametrize("name", [name for name in USABLE if ANSWERS[name] is not None])
def test_a_sample_gives_its_answers(name):
    found = as_json(answers(bm.load(SAMPLES / name)))
    assert leaves(found) == [
        pytest.approx(it, rel=1e-4, abs=1e-5, nan_ok=True) if isinstance(it, float) else it
        for it in leaves(ANSWERS[name])
    ]


@pytest.mark.parametrize("name", [name for name in USABLE if name.startswith("run")])
def test_a_sample_run_goes_on(name, tmp_path):
    before = bm.load(path := copy_of(name, tmp_path))
    after = bm.resume(path, steps=before.course.total + 100)
    assert after.steps >= before.course.total + 100
    assert after.state.settings == before.state.settings
    assert after.curve.row(0) == before.curve.row(0) or before.curve.height == 1


def test_a_sample_comparison_goes_on(tmp_path):
    assert bm.resume(copy_of("unfinished-comparison", tmp_path)).seed_count == 2


def test_every_kind_and_every_form_of_policy_has_a_sample():
    def found(file, key):
        return {json.loads(path.read_bytes())[key] for path in SAMPLES.glob(f"*/{file}")}

    assert found("bellmark.json", "kind") == set(_KINDS)
    assert found("policy.json", "form") == set(FORMS.values())
