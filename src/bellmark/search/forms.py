"""From any game to the form that compiled searches play."""

from typing import cast

from bellmark.core.game import Game
from bellmark.core.game_rules import CompiledGame


def compiled_form(game: Game) -> CompiledGame:
    """Return the form for one player's use."""
    if hasattr(game, "raise_failure"):
        return cast(CompiledGame, game)
    from bellmark.search.adapters.trial import try_out

    try_out(game)
    if game.compiled:
        from bellmark.search.adapters.jitted import JittedGame

        return JittedGame(game)
    from bellmark.search.adapters.plain import PlainGame

    return PlainGame(game)
