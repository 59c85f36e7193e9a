"""The patch network is two strided convolutions, whatever the images' type and layout."""

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import bellmark as bm
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.image_encoders import Patches
from bellmark.deep.networks.observations import Encoder
from bellmark.deep.task import DeepTask

SCREENS = Box(0, 255, (4, 84, 84), np.uint8)
ON_SCREENS = DeepTask(encoder=Encoder(SCREENS), actions=make_actions(Discrete(2)), discount=0.9)


@pytest.mark.parametrize(
    "space", [SCREENS, Box(0, 255, (37, 50, 3), np.uint8), Box(0, 1, (2, 40, 36, 3))], ids=str
)
def test_each_cell_of_the_patch_network_sees_its_own_pixels(space):
    space.seed(0)
    rng, (image,), encoder = np.random.default_rng(0), Encoder(space).images, Patches()
    stored = np.array([space.sample() for _ in range(3)])

    def layer(inputs, outputs):
        return rng.normal(size=(inputs, outputs)) / inputs**0.5, rng.normal(size=outputs)

    parameters, size = encoder.init(layer, encoder.read(image, np, stored[:1]))
    found = encoder.apply(np, parameters, encoder.read(image, np, stored))

    (first, first_bias), (second, second_bias) = parameters[1]
    frames, height, width, channels = image.layout
    pixels = 4 * image.scale * (stored.astype(float) - stored[0]).reshape(3, *image.layout)
    pixels = np.pad(pixels, [(0, 0), (0, 0), (0, -height % 12), (0, -width % 12), (0, 0)])
    expected = []
    for top, left in np.ndindex(-(-height // 12), -(-width // 12)):
        corners = [(12 * top + 4 * y, 12 * left + 4 * x) for y, x in np.ndindex(3, 3)]
        patches = [pixels[:, :, y : y + 4, x : x + 4].reshape(3, -1) for y, x in corners]
        cell = np.hstack([np.maximum(patch @ first.T + first_bias, 0) for patch in patches])
        expected.append(np.maximum(cell @ second.T + second_bias, 0))
    assert (found.shape, first.shape) == ((3, size), (16, 16 * frames * channels))
    np.testing.assert_allclose(found, np.hstack(expected), atol=1e-4)
    transposed = encoder.read(image, np, np.asfortranarray(stored))
    np.testing.assert_array_equal(transposed, encoder.read(image, np, stored))
    traced = jax.jit(lambda batch: encoder.read(image, jax.numpy, batch))(stored)
    np.testing.assert_allclose(traced, encoder.read(image, np, stored), rtol=1e-6)


def test_an_image_of_bytes_that_was_divided_by_255_is_refused():
    encoder, grey = Encoder(SCREENS), np.full(SCREENS.shape, 128.0)
    assert (encoder.encode(np, grey, 1).images[0] == 128).all()
    with pytest.raises(bm.BellmarkError, match="scaled from 0 to 1"):
        encoder.encode(np, grey / 255, 1)


def test_the_papers_dqn_has_none_of_the_later_improvements():
    config = bm.DQN(preset="paper").resolve(ON_SCREENS)
    assert not any([config.double, config.duelling, config.layer_norm, config.priority_exponent])
    assert config.lookahead == 1


@pytest.mark.parametrize("algorithm", [bm.DQN, bm.PPO])
def test_the_encoder_follows_the_preset_and_the_device(algorithm, monkeypatch):
    def chosen(**settings):
        config = algorithm(**settings).resolve(ON_SCREENS)
        return config.image_encoder, config.hidden

    class Device:
        platform = "cpu"

    monkeypatch.setattr("bellmark.deep.algorithms.base.device", Device)
    assert chosen() == ("patches", (256,))
    assert chosen(preset="paper") == chosen(image_encoder="nature") == ("nature", (512,))
    Device.platform = "gpu"
    assert chosen() == ("nature", (512,))
