"""From any game to the form that compiled searches play."""

from typing import cast

from bellmark.core.game import Game
from bellmark.core.game_rules import CompiledGame


def compiled_form(game: Game) -> CompiledGame:
    """Return the form for one player's use."""
    return cast(CompiledGame, game)
