"""Leaf evaluation by random rollouts, by a network, or by the user's function."""

import math
from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any, Protocol

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.rules import BatchEvaluator, CompiledGame, HasBatch
from bellmark.search.mcts.leaves import LeafBatch, apply_evaluations, collect_leaves
from bellmark.search.mcts.simulation import TreeBatch, run_rollouts

_MIN_PRIOR = 1e-30


class Evaluator(Protocol):
    def advance(self, batch: TreeBatch) -> None:
        """Run some of the remaining simulations of a batch that holds one tree."""


class RolloutEvaluator:
    def __init__(self, game: CompiledGame, batch: TreeBatch) -> None:
        self._game, length = game, batch.path_length()
        self._path, self._rewards = np.empty(length, np.int32), np.empty(length)

    def advance(self, batch: TreeBatch) -> None:
        run_rollouts(self._game.rules, batch, self._path, self._rewards)


class NetworkEvaluator:
    """Evaluates leaves with a network. In self-play they come from many trees at once."""

    def __init__(
        self, game: CompiledGame, network: BatchEvaluator, leaves: LeafBatch, max_per_tree: int
    ) -> None:
        self._game = game
        self._network = network
        self._leaves = leaves
        self._max_per_tree = max_per_tree

    def advance(self, batch: TreeBatch) -> None:
        leaves = self._leaves
        busy = max(int(np.count_nonzero(batch.remaining)), 1)
        max_per_tree = min(len(leaves.trees) // busy, self._max_per_tree)
        count = collect_leaves(self._game.rules, batch, leaves, 0, max_per_tree)
        self._game.raise_failure()
        apply_evaluations(batch, leaves, *self._network(leaves.planes[:count]))


class FunctionEvaluator:
    """Evaluates leaves with a function of a state, or an object whose `batch` takes a list."""

    def __init__(self, game: CompiledGame, function: Any, leaves: LeafBatch, sign: float) -> None:
        self._game, self._leaves, self._sign = game, leaves, sign
        self._evaluate = (
            function.batch if isinstance(function, HasBatch) else partial(map, function)
        )

    def advance(self, batch: TreeBatch) -> None:
        game, leaves = self._game, self._leaves
        states: list[Any] = []
        while collect_leaves(game.rules, batch, leaves, len(states), 1) > len(states):
            game.raise_failure()
            states.append(game.unpack(batch.positions[0]))
        answers = list(self._evaluate(states)) if states else []
        if len(answers) != len(states):
            raise BellmarkError(
                f"The evaluator's batch gave {len(answers)} answers for {len(states)} states."
            )
        logits, values = np.zeros((len(states), len(batch.moves)), np.float32), []
        for row, (state, answer) in enumerate(zip(states, answers, strict=True)):
            priors, value = _checked(answer, state, bounded=not batch.tree_config.is_scored)
            values.append(self._sign * value - game.rewards_so_far(state))
            if priors:
                leaf = batch.nodes[leaves.paths[row, leaves.lengths[row] - 1]]
                moves = batch.nodes["move"][leaf["first"] : leaf["first"] + leaf["count"]]
                weights = [priors.get(game.move_label(move), 0) for move in moves.tolist()]
                logits[row, : len(moves)] = np.log(np.maximum(weights, _MIN_PRIOR))
        apply_evaluations(batch, leaves, logits, np.array(values))


def _checked(answer: Any, state: Any, bounded: bool) -> tuple[Mapping[Any, float], float]:
    priors, value = answer if isinstance(answer, tuple) and len(answer) == 2 else ({}, answer)
    is_number = isinstance(value, Real) and math.isfinite(value)
    if not (is_number and (abs(value) <= 1 or not bounded) and isinstance(priors, Mapping)):
        expected = "a value from -1 to 1 for the player to move" if bounded else "a finite value"
        raise BellmarkError(
            f"The evaluator gave {answer!r} for the state {state!r}. It must give {expected}, or a "
            "pair of {move: probability} and such a value."
        )
    if not all(
        isinstance(chance, Real) and 0 <= float(chance) < math.inf for chance in priors.values()
    ):
        raise BellmarkError(f"The evaluator's priors in {state!r} are not all numbers from 0 up.")
    return priors, float(value)
