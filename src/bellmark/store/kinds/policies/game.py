"""The network that plays a game, with the game's name if it is a built-in one."""

from typing import Any

import numpy as np

from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.learning.stored_names import loaded_fields, stored_fields
from bellmark.deep.alpha_zero.evaluator import ResNetEvaluator
from bellmark.deep.alpha_zero.migration import upgraded_weights
from bellmark.deep.alpha_zero.network import ResNet, weight_count
from bellmark.problems import catalogue
from bellmark.search.policy import GamePolicy, describe_game
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents


def pack(policy: GamePolicy, estimates: Any, contents: Contents) -> tuple[Any, Arrays]:
    network, listed = policy.network, catalogue.listed_as(policy.game)
    assert isinstance(network, ResNetEvaluator)
    contents.require_format(2)  # Format 1 had no global pooling.
    sizes = stored_fields(ResNet, network.resnet._asdict())
    data = {
        "trained_on": policy.trained_on,
        "game": listed and {"name": listed[0], "parameters": listed[1]},
        "tower": {name: np.asarray(size).item() for name, size in sizes.items()},
    }
    return data, {"weights": network.weights}


def unpack(data: dict[str, Any], arrays: Arrays, folder: Folder) -> tuple[Any, Any]:
    resnet, weights, game = ResNet(**loaded_fields(ResNet, data["tower"])), arrays["weights"], None
    require(resnet.blocks <= len(weights), "network's sizes")
    trained_on, inputs = data["trained_on"], resnet.inputs
    is_format_1 = "cell_targets" not in data["tower"]
    if (named := data["game"]) is not None:
        require(named["name"] in catalogue.GAMES, "network and game")
        game = catalogue.problem(named["name"], **named["parameters"])
        if is_format_1:
            resnet, trained_on = resnet._replace(inputs=game.encoding[2]), describe_game(game)
        fits = describe_game(game) == trained_on and resnet[:5] == game.encoding[:5]
        require(fits, "network and game")
    if is_format_1:
        weights = upgraded_weights(weights, inputs, resnet)
    count = weight_count(resnet.shapes())
    require(weights.dtype == np.float32 and weights.shape == (count,), "network's weights")
    policy = GamePolicy(ResNetEvaluator(resnet, weights), trained_on, game)
    return policy, policy
