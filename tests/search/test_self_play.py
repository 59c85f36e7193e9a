import numpy as np
import pytest

import bellmark as bm
from bellmark.search.self_play.driver import self_play
from bellmark.search.self_play.moves import MOVE, SelfPlayConfig
from bellmark.search.self_play.targets import lambda_returns
from tests.search.user_games import Nim, SeenGraph

CONFIG = SelfPlayConfig(16, 1.0, 1.4, 1.0, 0, 0.0, 0.8)
LOOP = {"here": (0, {"on": "there"}), "there": (1, {"on": "here"})}


def uniform(planes):
    return np.zeros((len(planes), 2), np.float32), np.zeros(len(planes))


def test_self_play_keeps_the_sign_over_an_extra_turn_and_targets_the_proved_move():
    game = SeenGraph(
        start=(0, {"on": "theirs"}),
        theirs=(1, {"off": "first wins", "on": "again"}),
        again=(1, {"off": "drawn", "on": "second wins"}),
    )
    played = self_play(game, uniform, CONFIG, games=1, seed=0)
    # The only first move gets one simulation, of value 0, and then 0.8 of the loss that follows.
    assert played.examples.values == pytest.approx([-0.8, 1, 1])
    assert played.examples.policy_targets.tolist() == [[1, 0], [0, 1], [0, 1]]
    assert played.results.tolist() == [-1]


def test_an_endless_game_of_self_play_is_a_draw():
    played = self_play(SeenGraph(**LOOP), uniform, CONFIG, games=1, seed=0)
    assert played.results.tolist() == [0]
    assert not played.examples.values.any()


class StrictNim(Nim):
    def play(self, state, move):
        assert move in self.moves(state)
        return super().play(state, move)


def test_parallel_games_in_plain_python_keep_their_own_states():
    def network(planes):
        return np.zeros((len(planes), 3), np.float32), np.zeros(len(planes))

    played = self_play(StrictNim(), network, CONFIG, 64, 0)
    stones = played.examples.planes.reshape(len(played.examples.values), -1).argmax(1)
    assert (played.examples.values[stones <= 3] == 1).all()
    assert (stones <= 3).sum() == 64


def test_only_the_full_searches_become_examples():
    played = self_play(SeenGraph(**LOOP), uniform, CONFIG._replace(full_searches=0.25), 2, 0)
    assert len(played.examples.values) / played.lengths.sum() == pytest.approx(0.25, abs=0.04)


def fork():
    """Player 0 chooses between two long ways to a draw, whose values a network can invent."""
    ways = {f"{way}{at}": (1, {"on": f"{way}{at + 1}"}) for way in "ab" for at in range(3)}
    ends = {f"{way}3": (1, {"on": "drawn"}) for way in "ab"}
    return SeenGraph(start=(0, {"on": "a0", "off": "b0"}), **ways, **ends)


def network_of(game, logit, values):
    by_state = np.array([values.get(state, 0.0) for state in game.states])

    def network(planes):
        logits = np.tile(np.float32([logit, 0]), (len(planes), 1))
        return logits, planes.reshape(len(planes), len(by_state)) @ by_state

    return network


def test_the_policy_target_is_the_prior_shifted_by_the_normalised_values():
    game, config = fork(), CONFIG._replace(simulations=2)
    network = network_of(game, 4.0, {"a0": 0.3, "b0": -0.3})
    target = self_play(game, network, config, 1, 0).examples.policy_targets[0]
    # The better move gains (50 + 1 visit) / 10 in its logit, which beats the prior's 4.
    assert target[1] == pytest.approx(1 / (1 + np.exp(4.0 - 5.1)), abs=1e-3)


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_equal_moves_are_played_as_often_as_the_prior_says(noise):
    game, config = fork(), CONFIG._replace(simulations=2, exploring_moves=1, noise=noise)
    played = self_play(game, network_of(game, np.log(3), {}), config, 400, 0)
    took_first = played.examples.planes.reshape(-1, len(game.states))[:, 1].sum()
    assert took_first / 400 == pytest.approx(0.75, abs=0.06)


def test_an_exploratory_move_does_not_bias_earlier_targets():
    moves = np.zeros(2, MOVE)
    moves["sign"], moves["value"], moves["played_value"] = (1, -1), (0.2, 0.2), (0.2, 0.9)
    # Player 1 blunders, and loses as expected but for 0.1. Half of that goes back at each move.
    assert lambda_returns(moves, np.ones(1), 0.5, 1.0) == pytest.approx([0.225, -0.25])


class Offering(SeenGraph):
    def __init__(self, targets):
        super().__init__(start=(0, {"on": "next"}), next=(1, {"on": "first wins"}))
        self.targets = targets

    def extra_targets(self, state, player):
        return self.targets(player)


def test_extra_targets_are_for_the_player_to_move():
    game = Offering(lambda player: {"margin": 0.5 - player})
    examples = self_play(game, uniform, CONFIG, 1, 0).examples
    assert examples.global_targets.tolist() == [[0.5], [-0.5]]


def test_an_unfinished_game_has_no_extra_targets():
    game = SeenGraph(**LOOP)
    game.extra_targets = lambda state, player: {"margin": 1}
    assert self_play(game, uniform, CONFIG, 1, 0).examples.extra_target_counts() == (0, 0)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (lambda player: [1], "a dict of numbers"),
        (lambda player: {"margin": np.nan}, "a dict of numbers"),
        (lambda player: {"board": np.zeros((7, 7))}, "a dict of numbers"),
        (lambda player: {"ab"[player]: 0}, "the same names and shapes"),
    ],
)
def test_bad_extra_targets_are_refused(targets, message):
    with pytest.raises(bm.BellmarkError, match=message):
        self_play(Offering(targets), uniform, CONFIG, 1, 0)
