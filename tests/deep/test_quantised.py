import os
import subprocess
import sys

import numpy as np
import pytest

from bellmark.deep.alpha_zero.evaluator import ResNetEvaluator
from bellmark.deep.alpha_zero.network import ResNet
from bellmark.deep.alpha_zero.quantised import QuantisedEvaluator, for_self_play
from bellmark.jit.integer_products import tile

pytestmark = pytest.mark.skipif(tile() is None, reason="The processor has no AVX2.")


def network_and_planes(lowest=0.0, channels=32):
    resnet, rng = ResNet(5, 7, 3, 36, 1, channels, 2), np.random.default_rng(0)
    weights = resnet.initial_weights(rng)
    weights += rng.normal(0, 0.03, len(weights))
    return ResNetEvaluator(resnet, weights), rng.uniform(lowest, 1, (32, 35, 3)).astype(np.float32)


def relative_error(lowest):
    exact, planes = network_and_planes(lowest)
    pairs = zip(QuantisedEvaluator(exact)(planes), exact(planes), strict=True)
    return max(np.linalg.norm(found - true) / np.linalg.norm(true) for found, true in pairs)


@pytest.mark.parametrize("lowest", [0.0, -1.0])
def test_eight_bits_give_nearly_the_same_outputs(lowest):
    assert 0 < relative_error(lowest) < 0.05


def test_a_processor_with_only_avx2_gives_the_same_outputs():
    code = f"from {__name__} import relative_error; print(relative_error(-1.0))"
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    found = subprocess.check_output([sys.executable, "-c", code], env=os.environ | haswell)
    assert float(found) == pytest.approx(relative_error(-1.0), rel=0.1)


def test_self_play_keeps_to_floats_where_eight_bits_would_not_do():
    exact, planes = network_and_planes()
    assert isinstance(for_self_play(exact, planes), QuantisedEvaluator)
    planes[:, 0, 0] = 10_000  # All else in the position would round to 0.
    assert for_self_play(exact, planes) is exact
    narrow, planes = network_and_planes(channels=6)
    assert for_self_play(narrow, planes) is narrow
