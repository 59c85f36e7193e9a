import logging
import math
import random
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import bellmark as bm
from bellmark.core.seeds import new_stream
from bellmark.search.adapters import checks
from bellmark.search.adapters.symmetries import check_symmetries
from bellmark.search.mcts.chance import play_chances
from bellmark.search.mcts.choice import children_of
from bellmark.search.mcts.leaves import LeafBatch, apply_evaluations, collect_leaves
from bellmark.search.mcts.simulation import TreeBatch, TreeConfig, reset_tree
from bellmark.search.policy import GamePolicy, describe_game
from tests.search.dice_games import (
    HOLD,
    ROLL,
    CompiledPig,
    CompiledReroll,
    CompiledWalk,
    Ends,
    Pig,
    Reroll,
    Walk,
)
from tests.search.user_games import Nim

TWO_MERGES = "512 512 0 0 / 0 0 0 0 / 0 0 0 0 / 2 0 0 0 / 9000"


def changed(game, **methods):
    vars(game).update(methods)
    return game


@pytest.fixture(scope="module")
def pig_values():
    """The values, from -1 to 1, of holding and rolling in Pig to 20, by value iteration."""
    states = [it for it in product(range(20), repeat=3) if it[0] + it[2] < 20]
    mine, theirs, total = np.array(states).T
    values = np.ones((20, 20, 26))
    values[mine, theirs, total] = 0
    for _ in range(200):
        hold = -values[theirs, mine + total, 0]
        rolled = sum(values[mine, theirs, total + face] for face in range(2, 7))
        roll = (rolled - values[theirs, mine, 0]) / 6
        values[mine, theirs, total] = np.maximum(hold, roll)
    return {
        state: {"hold": one, "roll": other}
        for state, one, other in zip(states, hold, roll, strict=True)
    }


def test_in_pig_to_20_search_makes_every_decision_that_matters(pig_values):
    game, wrong = bm.problem("pig", target=20), []
    for number, ((mine, theirs, total), q) in enumerate(pig_values.items()):
        player = number % 2
        points = (theirs, mine) if player else (mine, theirs)
        state = game.read(f"{points[0]} {points[1]} {total} {player}")
        action = bm.MCTS().player(game, number).think(state).action
        if q[action] < max(q.values()) - 0.05:
            wrong.append((mine, theirs, total))
    assert wrong == []


@pytest.mark.parametrize("player", [0, 1])
def test_a_users_pig_has_the_exact_values_whether_compiled_or_not(pig_values, player):
    plain, compiled = (
        bm.plan(kind(), (8, 12, 6, player, False), bm.MCTS(simulations=3000), seed=0)
        for kind in (Pig, CompiledPig)
    )
    exact = pig_values[8, 12, 6]
    assert (plain.action, plain.value) == (ROLL, pytest.approx(exact["roll"], abs=0.04))
    assert replace(plain, statistics={}) == replace(compiled, statistics={})


@pytest.mark.parametrize("kind", [Reroll, CompiledReroll])
def test_one_player_rolls_again_below_the_mean(kind):
    game = kind()
    for dice, action, value in [((3, 3), ROLL, 7), ((6, 2), HOLD, 8)]:
        found = bm.plan(game, game.after(dice), seed=0)
        assert (found.action, found.value) == (action, pytest.approx(value, abs=0.2))
        assert not found.proved


def test_chance_moves_at_the_start_are_drawn_and_shown(caplog):
    game = Reroll()
    with caplog.at_level(logging.WARNING, "bellmark"):
        found = bm.plan(game, seed=1)
    state = game.after_chance(game.start(), 1)
    assert (str(state) in caplog.text, found.q[HOLD]) == (True, pytest.approx(state[0]))


def test_with_points_each_player_maximises_their_own_lead():
    # 7, then 8 or 3 is forced on the other, then 15: 22 against 11. Taking 8 gives away the 15.
    game = Ends()
    found = bm.plan(game, seed=0)
    assert (found.action, found.value) == ("right", pytest.approx(11, abs=0.2))
    reply = bm.plan(game, game.after(["left"]), seed=0)
    assert (reply.action, reply.value) == ("left", pytest.approx(15 + 3 - 8 - 7, abs=0.2))


@pytest.mark.parametrize("kind", [Walk, CompiledWalk])
def test_one_player_finishes_though_every_score_is_negative_and_waiting_is_free(kind):
    assert bm.match(kind(), "mcts", games=3, seed=0).scores == (-9, -9, -9)


def test_a_rollout_may_be_thousands_of_moves_long():
    found = bm.plan(Walk(3000), None, bm.MCTS(simulations=3), seed=0)
    assert found.value == pytest.approx(-3 * 3000 / 1.5, rel=0.05)


def test_a_score_beside_a_winner_is_ignored():
    found = bm.plan(changed(Nim(), score=lambda state: 99), None, "mcts:simulations=9999", seed=0)
    assert (found.value, found.proved) == (1, True)
    assert abs(bm.plan(bm.problem("go", size=5), None, "mcts", seed=0).value) <= 1


def test_values_in_2048_are_final_scores_and_priors_guide_the_search():
    game = bm.problem("2048")
    guided = bm.MCTS(simulations=200, evaluator=lambda state: game.score(state) + 10_000)
    found = bm.plan(game, TWO_MERGES, guided, seed=0)
    assert found.value == pytest.approx(9000 + 1024 + 10_000, abs=20)
    assert bm.plan(game, TWO_MERGES, seed=0).value > 9000 + 1024
    state = "16 8 4 2 / 16 4 2 8 / 128 64 32 256 / 512 1024 2048 0"
    priors = {"up": 0.98, "down": 0.01, "right": 0.01}
    flat = bm.MCTS(simulations=20, evaluator=lambda state: (priors, 10_000))
    assert bm.plan(game, state, flat, seed=0).visits["up"] > 15  # Priors count, despite rounding.


def test_many_graphs_are_searched_at_once_and_reset():
    game, rng, trees, states = bm.problem("2048"), new_stream(0), 3, 18
    positions = np.array([game.pack(game.start()) for _ in range(trees)])
    config = TreeConfig.for_game(game, 1.4, guided=True)
    batch = TreeBatch.allocate(game, config, positions, 5 * states, rng, states)
    leaves = LeafBatch.allocate(batch, trees, (16, 16))
    for text in ["", TWO_MERGES, "", TWO_MERGES]:
        for tree in range(trees):
            batch.positions[tree] = game.pack(text)
            play_chances(game.rules, batch.positions[tree], rng)
            reset_tree(game.rules, batch, tree)
        batch.remaining[:] = states - 1
        while batch.remaining.any():
            count = collect_leaves(game.rules, batch, leaves, 0, 1)
            apply_evaluations(batch, leaves, np.zeros((count, 4), np.float32), np.full(count, 1e4))
    for tree in range(trees):
        children = children_of(batch.nodes, tree * batch.capacity)
        assert children["visits"].sum() == states - 2
        assert children["mean"][0] == pytest.approx(1e4 + 1024, abs=10)


def test_a_networks_values_are_averaged_over_the_dice():
    def network(planes):
        return np.zeros((len(planes), 2), np.float32), 12.0 * planes.ravel()

    game = Reroll()
    policy = GamePolicy(network, describe_game(game), game)
    assert policy.q(game.after([1, 2])) == pytest.approx({HOLD: 3, ROLL: 7})
    assert policy.value(game.start()) == pytest.approx(7)
    with pytest.raises(bm.BellmarkError, match="by chance"):
        policy(game.start())


class Beetle(bm.Game):
    """It lands on one of five cells, is pushed twice, and scores its distance from the middle."""

    def start(self):
        return None, 2

    def player(self, state):
        return bm.CHANCE if state[0] is None else 0

    def chances(self, state):
        return [(0.2, cell) for cell in range(5)]

    def moves(self, state):
        return self.all_moves() if state[1] else []

    def play(self, state, move):
        return (move, 2) if state[0] is None else (min(max(state[0] + move, 0), 4), state[1] - 1)

    def score(self, state):
        return abs(state[0] - 2)

    def all_moves(self):
        return -1, 1

    def planes(self, state):
        return (np.arange(5) == state[0]).reshape(1, 5)

    def symmetries(self):
        return [(np.fliplr, lambda move: -move)]


def test_symmetries_are_checked_without_transforming_chance_moves():
    check_symmetries(Beetle(), checks.encoding_of(Beetle()))
    wrong = changed(Beetle(), symmetries=lambda: [(np.fliplr, lambda move: move)])
    with pytest.raises(bm.BellmarkError, match="symmetry 1 turns the moves"):
        check_symmetries(wrong, checks.encoding_of(wrong))


def test_both_games_of_a_pair_have_the_same_dice_and_repetition_is_no_draw():
    def hold_at_20(state):
        return "hold" if game.points(state)[2] >= 20 else "roll"

    def roll_on(state):
        return "roll"

    game = bm.problem("pig")
    mirror = bm.match(game, hold_at_20, hold_at_20, games=10, seed=0)
    assert mirror.games[::2] == mirror.games[1::2]
    assert (len(set(mirror.games)), mirror.score) == (5, 0.5)
    assert bm.match(bm.problem("pig", target=40), roll_on, roll_on, games=20, seed=0).draws == 0


def test_the_dice_of_a_match_are_fair():
    played = bm.match(Reroll(), lambda state: int(state[0] < 7), lambda _: HOLD, games=1500, seed=0)
    # Rolling again below 7 gains (5 + 2 * 4 + 3 * 3 + 4 * 2 + 5 * 1) / 36, and nothing otherwise.
    assert played.second.interval[0] < 7 < played.second.interval[1]
    assert played.difference_interval[0] < 35 / 36 < played.difference_interval[1]
    assert all(a == b for a, b in zip(played.scores, played.second.scores, strict=True) if b >= 7)
    assert played.to_frame().columns == ["score", "second_score", "length", "moves"]


def test_a_match_with_points_is_won_by_the_lead():
    played = bm.match(Ends(), "mcts", lambda _: "left", games=2, openings=0, seed=0)
    assert (played.leads, played.wins) == ((7 + 15 - 8 - 3, 15 + 7 - 8 - 3), 2)


def test_a_game_of_2048_is_played_to_its_end():
    game = bm.problem("2048")
    played = bm.match(game, bm.MCTS(simulations=200), "random", games=1, seed=0)
    assert game.after(played.games[0].moves) == played.final_states[0]
    assert game.legal_moves(played.final_states[0]) == []
    assert played.scores[0] > 3 * played.second.scores[0]


class Loaded(Pig):
    """The die is faulty only far beyond the states that random play reaches from the start."""

    def __init__(self, first, second):
        self.target, self.first, self.second = 20, first, second

    def chances(self, state):
        is_faulty = state[0] < 0 and state[2] > 10
        yield (self.first if is_faulty else 0.5), 5
        yield (self.second if is_faulty else 0.5), 6


class CompiledLoaded(Loaded):
    compiled = True


@pytest.mark.parametrize(
    ("game", "message"),
    [
        (Loaded(0.5, 0.4), "sum to 0.9, not 1, in the state .* divide the weights"),
        (Loaded(1.5, -0.5), "move 6 a probability of -0.5"),
        (Loaded(math.nan, 0.5), "move 5 a probability of nan"),
        (CompiledLoaded(0.5, 0.4), "sum to 0.9, not 1"),
        (CompiledLoaded(1.5, -0.5), "move 6 a probability of -0.5"),
    ],
)
def test_bad_chances_deep_in_a_search_are_refused(game, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.plan(game, (-5, 0, 0, 0, False), seed=0)


def test_an_outcome_that_is_listed_twice_can_be_read():
    game = changed(Reroll(), chances=lambda _: [(0.25, 1), (0.5, 2), (0.25, 1)])
    assert game.read("1 2") == (3, 0, 1)


def test_printed_tuples_can_be_read_as_moves():
    game = changed(Reroll(), moves=lambda _: [(2, 4), (6,)], play=lambda state, move: move)
    game.player, game.start = lambda _: 0, lambda: ()
    assert [game.read(text) for text in ("(6,) (2, 4)", "2,4 6")] == [(2, 4), (6,)]


class Unscored(bm.Game):
    start, moves, play = Walk.start, Walk.moves, Walk.play


class Playerless(Reroll):
    player = bm.Game.player


def rolling_its_own(state, move):
    return state[0] + random.randint(1, 6), 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((changed(Walk(), play=rolling_its_own),), "To roll dice, have `player` return CHANCE"),
        ((changed(Walk(), start=lambda: (0, random.random())),), "first move may be by chance"),
        ((changed(Pig(), chances=lambda _: [(1, 1), (1, 2)]),), "sum to 2, not 1"),
        ((changed(Pig(), chances=lambda _: []),), "sum to 0, not 1"),
        ((changed(Pig(), chances=lambda _: range(6)),), r"Yield pairs \(probability, move\)"),
        ((changed(Pig(), chances=None),), "add `chances"),
        ((changed(Reroll(), player=lambda _: bm.CHANCE),), "still CHANCE after 10,000"),
        ((changed(Ends(), score=lambda _: (1, 2)),), "less player 1's"),
        ((changed(Pig(), chances=lambda _: [(1, random.randint(2, 6))]),), "chances gave .* then"),
        ((changed(Ends(), score=lambda _: random.random()),), "score gave .* and then"),
        ((changed(Pig(), side_names=("me",)),), "one player, so it needs `score"),
        ((Pig(), "0 0 4"), r"game.read\(text\)"),
        ((Unscored(),), r"needs `winner\(state\)`, or `score"),
        ((Playerless(),), "needs `player"),
        (("pig", "roll"), "next move is by chance"),
        (("pig", None, "alpha-beta"), "Use MCTS"),
        ((Ends(), None, "alpha-beta"), "Use MCTS"),
    ],
)
def test_what_cannot_be_searched_is_refused_with_the_remedy(arguments, message):
    with pytest.raises(bm.BellmarkError, match=message):
        bm.plan(*arguments)


def test_a_game_of_two_needs_a_second_player():
    with pytest.raises(bm.BellmarkError, match="Give a second"):
        bm.match("pig", "random")
