"""A trained network that plays a game without search."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.game.chance import after_chance, chance_outcomes, require_players_turn
from bellmark.core.game.optional import HasName
from bellmark.core.game.rules import BatchEvaluator, CompiledGame
from bellmark.core.labels import Label
from bellmark.core.policy import Carry, Policy, drawn
from bellmark.search.adapters.checks import checked_result
from bellmark.search.compilation import compile_game
from bellmark.search.encoded_position import encode_position

_MAX_OUTCOMES, _SAMPLED_OUTCOMES = 2_000, 500


class GamePolicy(Policy):
    """Call it with a state to get the network's most probable move, or None if the game is over.

    Give it to `MCTS(evaluator=...)` to have it guide a search.
    """

    is_network = True

    def __init__(self, network: BatchEvaluator, trained_on: str, game: Game | None) -> None:
        self.network, self.trained_on, self.game = network, trained_on, game

    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[list[Label], Carry]:
        predictions = self._predict(observations)
        return [max(it, key=it.__getitem__, default=None) for it, _ in predictions], carry

    def probabilities(self, state: Any) -> dict[Label, float]:
        return self._predict([state])[0][0]

    def sample(self, state: Any, *, rng: Any = None) -> Label:
        return drawn(self.probabilities(state), np.random.default_rng(rng))

    def value(self, state: Any) -> float:
        """Return the expected result for the player to move: from -1 to 1, or the final score.

        Where the next move is by chance, it is for player 0.
        """
        return self._sign(state) * self._values_for_player_0([state])[0] + 0.0

    def q(self, state: Any) -> dict[Label, float]:
        """Return each move's value to the player who makes it, from the states that it leads to."""
        moves, game, sign = list(self.probabilities(state)), self._known_game(), self._sign(state)
        values = self._values_for_player_0([game.play(state, move) for move in moves])
        return {move: sign * value + 0.0 for move, value in zip(moves, values, strict=True)}

    def on(self, game: Game) -> "GamePolicy":
        """Return this policy with the user's own game, which is never saved."""
        self.check_game(game)
        return GamePolicy(self.network, self.trained_on, game)

    def check_game(self, game: Game) -> None:
        if (given := describe_game(game)) != self.trained_on:
            raise BellmarkError(f"The network was trained on {self.trained_on}, not on {given}.")

    def _sign(self, state: Any) -> int:
        return -1 if self._known_game().player(state) == 1 else 1

    def _values_for_player_0(self, states: list[Any]) -> list[float]:
        """Return each state's value, as a mean over any chance moves that are due."""
        game = self._known_game()
        rows = [(row, *it) for row, state in enumerate(states) for it in _outcomes(game, state)]
        values, predictions = [0.0] * len(states), self._predict([it[2] for it in rows])
        for (row, probability, state), (priors, value) in zip(rows, predictions, strict=True):
            if priors:
                value = self._sign(state) * value + self._compiled.rewards_so_far(state)
            values[row] += probability * (value if priors else checked_result(game, state))
        return values

    def _predict(self, states: Iterable[Any]) -> list[tuple[dict[Label, float], float]]:
        """Return each state's move priors, none if it is final, and the network's value."""
        compiled, states = self._compiled, list(states)
        for state in states:
            require_players_turn(self.game, state)
        positions = [encode_position(compiled, compiled.pack(state)) for state in states]
        if not positions:
            return []
        predictions = []
        outputs = self.network(np.array([position.planes for position in positions]))
        for position, logits, value in zip(positions, *outputs, strict=True):
            legal = logits[position.policy_indices].astype(float)
            weights = np.exp(legal - legal.max(initial=-np.inf))
            labels = map(compiled.move_label, position.moves.tolist())
            priors = dict(zip(labels, (weights / weights.sum()).tolist(), strict=True))
            predictions.append((priors, float(value)))
        return predictions

    @cached_property
    def _compiled(self) -> CompiledGame:
        return compile_game(self._known_game())

    def _known_game(self) -> Game:
        if self.game is None:
            raise BellmarkError(
                f"This policy needs the rules of {self.trained_on}, and loading runs no code of "
                "yours. Call policy.on(game), and use what that returns."
            )
        return self.game

    def __reduce__(self) -> tuple[Any, ...]:
        return GamePolicy, (self.network, self.trained_on, self.game)

    def __repr__(self) -> str:
        return f"<network policy for {self.trained_on}>"


def _outcomes(game: Game, state: Any) -> list[tuple[float, Any]]:
    """Return the states after chance has moved, with their weights: a sample, if they are many."""
    if outcomes := chance_outcomes(game, state, _MAX_OUTCOMES):
        return outcomes
    rng, weight = np.random.default_rng(0), 1 / _SAMPLED_OUTCOMES
    return [(weight, after_chance(game, state, rng)) for _ in range(_SAMPLED_OUTCOMES)]


def describe_game(game: Game) -> str:
    """Describe a game by its name and the shapes of the network's input and output."""
    rows, columns, channels, moves = compile_game(game).encoding[:4]
    name = game.name if isinstance(game, HasName) else type(game).__name__
    return f"{name} ({rows} × {columns} × {channels} planes, {moves} moves)"
