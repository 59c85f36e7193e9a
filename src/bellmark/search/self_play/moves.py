"""The compiled part of self-play: opening a game, and choosing, recording and making each move."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Integers
from bellmark.core.game.rules import NO_MOVE, Planes, Rules, copy_header
from bellmark.core.game.training_examples import NO_INDEX
from bellmark.core.seeds import below, uniform
from bellmark.jit.decorators import lean
from bellmark.jit.records import compiled_for
from bellmark.search.mcts.chance import play_chances
from bellmark.search.mcts.gumbel import (
    GumbelSearch,
    improve_policy,
    is_tried,
    queue_sweep,
    start_search,
)
from bellmark.search.mcts.simulation import TreeBatch, reset_tree

_LATE_TEMPERATURE = 0.25
_CHEAP_DIVISOR = 4  # A cheap search has this many times fewer simulations.
_DECIDED, _DECIDED_SHARE = 0.8, 0.3  # Past such a value, full searches are so much rarer.

IDLE, SEARCHING, FINISHED = range(3)
_PROGRESS = np.dtype(
    [
        ("stage", np.int64),
        ("number", np.int64),
        ("moves_made", np.int64),
        ("searches", np.int64),
        ("is_full", np.bool_),  # Whether the current search has all the simulations.
        ("rewards", np.float64),  # so far
        ("final_value", np.float64),
        ("final_training_value", np.float64),
    ]
)
# One searched move. Values and rewards are for player 0.
MOVE = np.dtype(
    [
        ("game", np.int64),
        ("value", np.float64),  # of the improved policy
        ("played_value", np.float64),
        ("reward", np.float64),
        ("sign", np.int8),
        ("proved", np.bool_),
        ("is_full", np.bool_),
    ]
)


class SelfPlayConfig(NamedTuple):
    """How self-play searches and explores. `AlphaZero` describes these."""

    simulations: int
    full_searches: float
    exploration: float
    noise: float
    exploring_moves: int
    random_openings: float
    trace_decay: float


class Games(NamedTuple):
    """A game in progress for each tree, and the moves of the latest call of `make_moves`."""

    config: SelfPlayConfig
    max_length: int
    starts: Integers  # [trees, header]. A plain Python game keeps each tree's states apart.
    progress: NDArray[np.void]  # [trees]
    search: GumbelSearch
    moves: NDArray[np.void]  # [trees]
    planes: Planes  # [trees, cells, channels]. These three have a row for each full search.
    policy_indices: NDArray[np.int32]  # [trees, moves]
    policy_targets: NDArray[np.float32]  # [trees, moves]

    @classmethod
    def allocate(
        cls, batch: TreeBatch, config: SelfPlayConfig, max_length: int, plane_shape: tuple[int, int]
    ) -> "Games":
        trees, moves = len(batch.used), len(batch.moves)
        return cls(
            config,
            max_length,
            batch.headers.copy(),
            np.zeros(trees, _PROGRESS),
            GumbelSearch.allocate(batch, config.noise),
            np.zeros(trees, MOVE),
            np.zeros((trees, *plane_shape), np.float32),
            np.zeros((trees, moves), np.int32),
            np.zeros((trees, moves), np.float32),
        )


@compiled_for(Rules)
def start_game(rules: Rules, batch: TreeBatch, games: Games, tree: int, number: int) -> None:
    """Start a game, perhaps with random moves. It is FINISHED if it is over without any."""
    config, game, position = games.config, games.progress[tree], batch.positions[tree]
    opening = below(batch.rng, config.exploring_moves + 1)
    opening *= uniform(batch.rng) < config.random_openings
    while True:
        copy_header(games.starts[tree], position, rules.header_size())
        game["number"], game["moves_made"], game["searches"] = number, 0, 0
        game["rewards"] = play_chances(rules, position, batch.rng)
        count = rules.list_moves(position, batch.moves)
        while count and game["moves_made"] < opening:
            _play(rules, batch, games, tree, batch.moves[below(batch.rng, count)])
            count = rules.list_moves(position, batch.moves)
        if count or not game["moves_made"]:
            break
        opening = game["moves_made"] // 2
    _search_or_finish(rules, batch, games, tree, 0.0)


@compiled_for(Rules)
def make_moves(rules: Rules, batch: TreeBatch, games: Games) -> tuple[int, int]:
    """Continue each search, and move where it is over. Count the moves and the full searches."""
    moves = examples = 0
    for tree in range(len(games.progress)):
        game, root = games.progress[tree], batch.nodes[tree * batch.capacity]
        if game["stage"] != SEARCHING or (batch.remaining[tree] and not root["proved"]):
            continue
        if queue_sweep(games.search, batch, tree):
            continue
        position, move = batch.positions[tree], games.moves[moves]
        copy_header(batch.headers[tree], position, rules.header_size())
        played = _choose(batch, games, tree, moves)
        if game["is_full"]:
            _write_example(rules, batch, games, tree, examples)
            examples += 1
        move["reward"] = _play(rules, batch, games, tree, batch.nodes[played]["move"])
        _search_or_finish(rules, batch, games, tree, move["value"])
        moves += 1
    return moves, examples


@lean
def _choose(batch: TreeBatch, games: Games, tree: int, row: int) -> int:
    """Return the child to play, record its move, and turn the logits into probabilities."""
    search, game, move = games.search, games.progress[tree], games.moves[row]
    root, policy = batch.nodes[tree * batch.capacity], search.logits
    improve_policy(search, batch, tree)
    temperature = 1.0 if game["moves_made"] < games.config.exploring_moves else _LATE_TEMPERATURE
    played, best, highest = root["first"], -math.inf, -math.inf
    for index in range(root["count"]):
        highest = max(highest, policy[index])
        merit = policy[index] + temperature * search.noise[tree, index]
        if merit > best and is_tried(batch.nodes[root["first"] + index]):
            played, best = root["first"] + index, merit
    total = tried = value = 0.0
    for index in range(root["count"]):
        child = batch.nodes[root["first"] + index]
        policy[index] = math.exp(policy[index] - highest)
        total += policy[index]
        if is_tried(child):
            tried += policy[index] + 1e-30
            value += (policy[index] + 1e-30) * child["mean"]
    for index in range(root["count"]):
        policy[index] /= total
    move["game"], move["sign"], move["is_full"] = game["number"], root["sign"], game["is_full"]
    move["proved"], move["played_value"] = root["proved"], batch.nodes[played]["mean"]
    move["value"] = root["mean"] if root["proved"] else value / tried
    return int(played)


@compiled_for(Rules)
def _write_example(rules: Rules, batch: TreeBatch, games: Games, tree: int, row: int) -> None:
    root, position = batch.nodes[tree * batch.capacity], batch.positions[tree]
    games.planes[row] = 0
    rules.write_planes(position, games.planes[row])
    games.policy_indices[row], games.policy_targets[row] = NO_INDEX, 0
    for index in range(root["count"]):
        move = batch.nodes[root["first"] + index]["move"]
        games.policy_indices[row, index] = rules.policy_index(position, move)
        games.policy_targets[row, index] = games.search.logits[index]


@compiled_for(Rules)
def _play(rules: Rules, batch: TreeBatch, games: Games, tree: int, move: int) -> float:
    """Make a move and the chance moves after it, and return their rewards."""
    position, game = batch.positions[tree], games.progress[tree]
    rules.make_move(position, move)
    reward = rules.last_reward(position)
    reward += play_chances(rules, position, batch.rng)
    game["moves_made"] += 1
    game["rewards"] += reward
    return reward


@compiled_for(Rules)
def _search_or_finish(
    rules: Rules, batch: TreeBatch, games: Games, tree: int, last_value: float
) -> None:
    config, game, position = games.config, games.progress[tree], batch.positions[tree]
    is_over = rules.random_move(position, batch.moves, batch.rng) == NO_MOVE
    if is_over or game["moves_made"] >= games.max_length:
        game["stage"], batch.remaining[tree] = FINISHED, 0
        counts = is_over or batch.tree_config.is_scored  # Otherwise it is a draw.
        game["final_value"] = rules.final_value(position) if counts else 0.0
        game["final_training_value"] = rules.training_value(position) if counts else 0.0
        return
    share = config.full_searches
    if share < 1 and abs(last_value) > _DECIDED and not batch.tree_config.is_scored:
        share *= _DECIDED_SHARE
    # A game's first move is always searched in full, so that there is something to train on.
    is_first = not game["searches"]
    game["stage"], game["is_full"] = SEARCHING, uniform(batch.rng) < share or is_first
    game["searches"] += 1
    cheap = max(config.simulations // _CHEAP_DIVISOR, 2)
    reset_tree(rules, batch, tree)
    start_search(games.search, batch, tree, config.simulations if game["is_full"] else cheap)
