"""A trained network that plays a game without search."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.game.optional import HasName
from bellmark.core.game.rules import BatchEvaluator, CompiledGame
from bellmark.core.labels import Label
from bellmark.core.policy import Carry, Policy, drawn
from bellmark.search.compilation import compile_game
from bellmark.search.encoded_position import encode_position
from bellmark.search.mcts.tree import value_for_player_0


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
        """Return the expected result for the player to move, from -1 to 1."""
        priors, value = self._predict([state])[0]
        return value if priors or self._known_game().player(state) == 0 else 0.0 - value

    def q(self, state: Any) -> dict[Label, float]:
        """Return each move's value to the player who makes it, from the state that it leads to."""
        moves, game = list(self.probabilities(state)), self._known_game()
        after = [game.play(state, move) for move in moves]
        values = {}
        for move, following, (priors, value) in zip(
            moves, after, self._predict(after), strict=True
        ):
            is_mine = game.player(state) == (game.player(following) if priors else 0)
            values[move] = (value if is_mine else -value) + 0.0
        return values

    def on(self, game: Game) -> "GamePolicy":
        """Return this policy with the user's own game, which is never saved."""
        self.check_game(game)
        return GamePolicy(self.network, self.trained_on, game)

    def check_game(self, game: Game) -> None:
        if (given := describe_game(game)) != self.trained_on:
            raise BellmarkError(f"The network was trained on {self.trained_on}, not on {given}.")

    def _predict(self, states: Iterable[Any]) -> list[tuple[dict[Label, float], float]]:
        """Return each state's move priors and value. A finished game's value is for player 0."""
        compiled = self._compiled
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
            predictions.append(
                (priors, float(value) if priors else value_for_player_0(position.winner))
            )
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


def describe_game(game: Game) -> str:
    """Describe a game by its name and the shapes of the network's input and output."""
    rows, columns, channels, moves = compile_game(game).encoding[:4]
    name = game.name if isinstance(game, HasName) else type(game).__name__
    return f"{name} ({rows} × {columns} × {channels} planes, {moves} moves)"
