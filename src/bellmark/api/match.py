"""Playing a match between two players, or scoring players in a game of one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from bellmark.api.inputs.games import resolve_game, resolve_searcher
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_count, name_in
from bellmark.core.seeds import checked_seed
from bellmark.search.match import (
    PlayerFactory,
    has_one_player,
    play_alone,
    play_match,
    random_player,
    search_players,
)


def match(
    game: Any,
    first: Any,
    second: Any = None,
    *,
    games: int = 100,
    seed: int | None = None,
    openings: int | Iterable[Any] | None = None,
) -> Any:
    """Play a match between two players. Each opening is played once from each side.

    In a game of one player, each player plays every game alone, with the same dice.

    Args:
        game: A `Game`, or the name of one.
        first, second: The players. Each is a searcher or its name, an `AlphaZero` run, "random",
            or a function from a state to a move, such as a run's policy. A searcher keeps nothing
            from one game to the next. A game of one player needs no `second`.
        games: The number of games, which must be even if the game has two players.
        seed: The random seed. It fixes the result unless a player has a time limit.
        openings: The number of random opening moves, or a list of states to start from. By
            default, the fewest moves (at least two) that give each pair of games its own opening,
            or none if the game has dice or one player.

    Returns:
        A `Match`, with the first player's score and Elo difference, and their 95% intervals.
        For a game of one player, `Scores`, with the mean score and its difference from `second`'s.
    """
    game, seed = resolve_game(game), checked_seed(seed)
    players = [_player_factory(it) for it in ([first] if second is None else [first, second])]
    if has_one_player(game):
        games = checked_count("games", games, at_least=1, at_most=10**6)
        openings = list(openings) if isinstance(openings, Iterator) else openings
        scores, *other = (play_alone(game, it, games, seed, openings) for it in players)
        return replace(scores, second=other[0]) if other else scores
    if second is None:
        raise BellmarkError(
            f'{game!r} has two players. Give a second, such as "random". A game of one player '
            "has `score` in place of `winner`."
        )
    games = checked_count("games", games, at_least=2, at_most=10**6)
    if games % 2:
        raise BellmarkError(f"games is {games}. It must be even, so that both play each side.")
    return play_match(game, players[0], players[1], games, seed, openings)


def _player_factory(player: Any) -> PlayerFactory:
    if isinstance(player, str) and name_in(player) == "random":
        return random_player
    if callable(player) and not isinstance(player, type):
        return lambda _game, _seed: player
    return search_players(resolve_searcher(player))
