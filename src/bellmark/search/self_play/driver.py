"""Plays a number of games in parallel, so as to fill the network's batches."""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.game.optional import HasExtraTargets
from bellmark.core.game.rules import MAX_PLIES, BatchEvaluator
from bellmark.core.game.training_examples import Examples
from bellmark.core.seeds import new_stream
from bellmark.search.compilation import compile_game
from bellmark.search.mcts.evaluators import NetworkEvaluator
from bellmark.search.mcts.gumbel import MAX_CANDIDATES
from bellmark.search.mcts.leaves import LeafBatch
from bellmark.search.mcts.simulation import MAX_TREE_DEPTH, TreeBatch, TreeConfig
from bellmark.search.self_play.moves import (
    FINISHED,
    IDLE,
    Games,
    SelfPlayConfig,
    make_moves,
    start_game,
)
from bellmark.search.self_play.targets import ExtraTargets, lambda_returns

_MAX_LENGTH = MAX_PLIES - MAX_TREE_DEPTH - 1  # This fits in a position's log.
_MAX_MOVES_WITH_CHANCE = 100_000  # in all the games of one call
_MAX_TREES = 128
_MAX_NODES = 2**23  # in all trees together: 335 MB
_CACHED_MOVES = 20  # The cache has room for the evaluations of about this many moves of each game.
_LARGEST_INPUT = 30
_TRIAL_GAMES = 16
_TRIAL = SelfPlayConfig(
    simulations=2,
    full_searches=1.0,
    exploration=1.0,
    noise=1.0,
    exploring_moves=0,
    random_openings=0.0,
    trace_decay=1.0,
)


class SelfPlayResult(NamedTuple):
    examples: Examples  # of the full searches
    lengths: Integers  # [games]: the moves that were searched
    results: Floats  # [games]: for player 0


def self_play(
    game: Game, network: BatchEvaluator, config: SelfPlayConfig, games: int, seed: int
) -> SelfPlayResult:
    """Play `games` games. The result depends only on the arguments."""
    return _ParallelGames(game, network, config, games, seed).play_all()


def trial_games(game: Game) -> SelfPlayResult:
    """Play almost at random, to find a game's length and the sizes of its targets."""
    compiled = compile_game(game)
    policy_size = compiled.encoding.policy_size

    def uniform(planes: np.ndarray) -> tuple[np.ndarray, Floats]:
        return np.zeros((len(planes), policy_size), np.float32), np.zeros(len(planes))

    played = self_play(game, uniform, _TRIAL, _TRIAL_GAMES, 0)
    if not played.lengths.any():
        raise BellmarkError("The game is over at its start, so there is nothing to learn.")
    if compiled.is_scored and played.lengths.min() >= (limit := _length_limit(True, _TRIAL_GAMES)):
        raise BellmarkError(
            f"No random game was over after {limit:,} moves, so there is no final score to learn. "
            "End the game after a number of turns."
        )
    # The value of a game with points has no bound, so large inputs would make it explode.
    if compiled.is_scored and (largest := np.abs(played.examples.planes).max()) > _LARGEST_INPUT:
        raise BellmarkError(
            f"{type(game).__name__}.planes holds a number of size {largest:,.0f}, and the limit is "
            f"{_LARGEST_INPUT}. Divide its numbers so that they are near 0 to 1."
        )
    return played


def _length_limit(has_chance: bool, games: int) -> int:
    """A game that lasts this long is a draw, or keeps its score."""
    return max(has_chance * _MAX_MOVES_WITH_CHANCE // games, _MAX_LENGTH)


class _ParallelGames:
    def __init__(
        self, game: Game, network: BatchEvaluator, config: SelfPlayConfig, games: int, seed: int
    ) -> None:
        self._game, self._compiled = game, compile_game(game)
        compiled, states = self._compiled, config.simulations + 2
        tree_config = TreeConfig.for_game(compiled, config.exploration, guided=True)
        tree_config = tree_config._replace(is_training=True, tree_depth=min(states, MAX_TREE_DEPTH))
        capacity = min(states * (compiled.max_moves + 1), _MAX_NODES)
        trees = min(games, _MAX_TREES, _MAX_NODES // capacity)
        positions = np.array([compiled.pack(game.start()) for _ in range(trees)])
        self._batch = batch = TreeBatch.allocate(
            compiled,
            tree_config,
            positions,
            capacity,
            new_stream(seed),
            states * tree_config.chance,
        )._replace(root_queue=np.zeros((trees, MAX_CANDIDATES + 1), np.int64))
        rows, columns, channels = compiled.encoding[:3]
        shape, per_tree = (rows * columns, channels), min(MAX_CANDIDATES, compiled.max_moves)
        leaves = LeafBatch.allocate(batch, trees * per_tree, shape, games * _CACHED_MOVES * states)
        self._evaluator = NetworkEvaluator(compiled, network, leaves, per_tree)
        max_length = _length_limit(tree_config.chance, games)
        config = SelfPlayConfig(*(kind(it) for kind, it in zip(_FIELD_TYPES, config, strict=True)))
        self._games = Games.allocate(batch, config, max_length, shape)
        self._unstarted = list(range(games))[::-1]
        self._results, self._ends = np.zeros((2, games))
        self._last_states: dict[int, Any] = {}  # of games that ended, if they have extra targets
        self._has_extra = isinstance(game, HasExtraTargets)

    def play_all(self) -> SelfPlayResult:
        batch, games, compiled = self._batch, self._games, self._compiled
        stages = games.progress["stage"]
        rows = games.planes, games.policy_indices, games.policy_targets
        moves, examples = [games.moves[:0].tobytes()], [_stored(rows, 0)]
        for tree in range(len(stages)):
            self._start_next(tree)
        while stages.any():
            self._evaluator.advance(batch)
            made, full = make_moves(compiled.rules, batch, games)
            compiled.raise_failure()
            moves.append(games.moves[:made].tobytes())
            if full:
                examples.append(_stored(rows, full))
            for tree in np.flatnonzero(stages == FINISHED).tolist():
                self._finish(tree)
                self._start_next(tree)
        log = np.frombuffer(b"".join(moves), games.moves.dtype)
        return self._result(log, *map(np.concatenate, zip(*examples, strict=True)))

    def _start_next(self, tree: int) -> None:
        self._games.progress["stage"][tree] = IDLE
        if self._unstarted:
            start_game(self._compiled.rules, self._batch, self._games, tree, self._unstarted.pop())
            self._compiled.raise_failure()

    def _finish(self, tree: int) -> None:
        game, compiled = self._games.progress[tree], self._compiled
        number = int(game["number"])
        self._results[number] = game["rewards"] + game["final_value"]
        self._ends[number] = game["final_training_value"]
        if self._has_extra and game["moves_made"] < self._games.max_length:
            self._last_states[number] = compiled.unpack(self._batch.positions[tree])

    def _result(self, moves: np.ndarray, *rows: np.ndarray) -> SelfPlayResult:
        bound = math.inf if self._compiled.is_scored else 1.0
        values = lambda_returns(moves, self._ends, self._games.config.trace_decay, bound)
        is_full = moves["is_full"]
        examples = Examples.without_extra_targets(*rows, values[is_full].astype(np.float32))
        if self._has_extra:
            examples = self._with_extra_targets(examples, moves[is_full])
        lengths = np.bincount(moves["game"], minlength=len(self._results))
        return SelfPlayResult(examples, lengths, self._results)

    def _with_extra_targets(self, examples: Examples, moves: np.ndarray) -> Examples:
        targets = ExtraTargets(self._game, self._compiled.encoding, len(self._results))
        games, players = moves["game"], (1 - moves["sign"].astype(np.int64)) // 2
        for number, player in np.unique(np.stack([games, players], 1), axis=0).tolist():
            if number in self._last_states:
                targets.add(number, player, self._last_states[number])
        boards, numbers = targets.of(games, players)
        return examples._replace(cell_targets=boards, global_targets=numbers)


_FIELD_TYPES = tuple(SelfPlayConfig.__annotations__.values())  # Other types would compile again.


def _stored(rows: tuple[np.ndarray, ...], count: int) -> tuple[np.ndarray, ...]:
    planes, policy_indices, policy_targets = (it[:count] for it in rows)
    return planes.astype(np.float16), policy_indices.copy(), policy_targets.astype(np.float16)
