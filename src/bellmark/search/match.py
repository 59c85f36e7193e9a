"""Playing a match between two players, or a series of games of one player."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game, defines, is_scored
from bellmark.core.game.chance import chance_move, chance_steps, has_chance, is_chance
from bellmark.core.game.record import GameRecord
from bellmark.core.labels import Label
from bellmark.core.learning.settings import checked_count
from bellmark.core.results.match import Match
from bellmark.core.results.plan import Searcher
from bellmark.core.results.scores import Scores
from bellmark.core.system.progress import Progress
from bellmark.search.adapters.checks import checked_player, checked_score, identity

ChooseMove = Callable[[Any], Label]
PlayerFactory = Callable[[Game, int], ChooseMove]  # makes a new player from a seed

_MAX_MOVES = 2_000  # A game that lasts this long is a draw,
_MAX_REPETITIONS = 3  # and so is one in which a state occurs this often.
_MAX_MOVES_WITH_CHANCE = 200_000  # or with points. Chance moves count. 2048 cannot last this long.
_TRIAL_GAMES, _TRIAL_MOVES = 20, 2_000
_DICE = 1  # a random stream
_MAX_OPENING_LENGTH = 16
_TRIES_PER_OPENING = 10


class _Opening(NamedTuple):
    start: Any
    moves: tuple[Label, ...] = ()


def play_match(
    game: Game,
    first: PlayerFactory,
    second: PlayerFactory,
    games: int,
    seed: int,
    openings: int | Iterable[Any] | None = None,
) -> Match:
    """Play an even number of games. Each opening is played twice, with the sides swapped.

    Both games of a pair have the same dice, as far as their moves allow.
    """
    starts = _openings(game, openings, games // 2, np.random.default_rng(seed))
    seeds = np.random.SeedSequence(seed).generate_state(2 * games).reshape(games, 2).tolist()
    records, leads = [], []
    with Progress("Playing") as progress:
        for number, (first_seed, second_seed) in enumerate(seeds):
            players = [first(game, first_seed), second(game, second_seed)]
            if number % 2:
                players.reverse()
            dice = np.random.SeedSequence(seed, spawn_key=(_DICE, number // 2))
            record, state = _play_game(game, starts[number // 2], players, dice)
            if is_scored(game):
                lead = checked_score(game, state)
                record = record._replace(winner=int(lead < 0) if lead else None)
                leads.append(0.0 - lead if number % 2 else lead)
            records.append(record)
            progress.update((number + 1) / games, f"{number + 1} games")
    return Match(tuple(records), seed, tuple(leads))


def play_alone(
    game: Game,
    player: PlayerFactory,
    games: int,
    seed: int,
    openings: int | Iterable[Any] | None = None,
) -> Scores:
    """Play a game of one player. With the same seed, any player gets the same openings and dice."""
    starts = _openings(
        game, 0 if openings is None else openings, games, np.random.default_rng(seed)
    )
    seeds = np.random.SeedSequence(seed).generate_state(games).tolist()
    played = []
    with Progress("Playing") as progress:
        for number, (start, own_seed) in enumerate(zip(starts, seeds, strict=True)):
            dice = np.random.SeedSequence(seed, spawn_key=(_DICE, number))
            played.append(_play_game(game, start, [player(game, own_seed)], dice))
            progress.update((number + 1) / games, f"{number + 1} games")
    records, states = zip(*played, strict=True)
    return Scores(records, tuple(checked_score(game, state) for state in states), states, seed)


def has_one_player(game: Game) -> bool:
    """Return whether a game is scored, and player 1 has no name and no turn in random games."""
    if not is_scored(game) or game.side_names is not Game.side_names:
        return is_scored(game) and len(game.side_names) == 1
    rng = np.random.default_rng(0)
    for _ in range(_TRIAL_GAMES if defines(game, "player") else 0):
        state = game.start()
        for _ in range(_TRIAL_MOVES):
            state = game.after_chance(state, rng)
            if not (legal := game.legal_moves(state)):
                break
            if checked_player(game, state):
                return False
            state = game.play(state, _random_move(legal, rng))
    return True


def random_player(game: Game, seed: int) -> ChooseMove:
    rng = np.random.default_rng(seed)
    return lambda state: _random_move(game.legal_moves(state), rng)


def search_players(searcher: Searcher) -> PlayerFactory:
    return partial(_search_player, searcher)


def _search_player(searcher: Searcher, game: Game, seed: int) -> ChooseMove:
    player = searcher.player(game, seed)
    return lambda state: player.think(state).action


def _play_game(
    game: Game, opening: _Opening, players: Sequence[ChooseMove], dice: np.random.SeedSequence
) -> tuple[GameRecord, Any]:
    """Return a game's record and its final state."""
    state, moves = game.after(opening.moves, opening.start), list(opening.moves)
    seen = Counter([identity(state)])
    # With dice a repetition proves nothing, and with points the score decides.
    may_repeat = has_chance(game) or is_scored(game)
    # Each side has its own dice, so an extra roll by one side does not shift the other's.
    rngs, side = [np.random.default_rng(it) for it in dice.spawn(2)], 0
    while len(moves) < (_MAX_MOVES_WITH_CHANCE if may_repeat else _MAX_MOVES):
        for move, after in chance_steps(game, state, rngs[side]):
            state = after
            moves.append(move)
        legal = game.legal_moves(state)
        if not legal or seen[identity(state)] >= _MAX_REPETITIONS:
            break
        if (side := checked_player(game, state)) == len(players):
            raise BellmarkError(
                f"{game!r} was taken to have one player, but player 1 is to move in {state!r}. "
                "Give it two `side_names` to say that it has two."
            )
        move = players[side](state)
        move = legal[legal.index(move)] if move in legal else game.read_move(state, str(move))
        moves.append(move)
        state = game.play(state, move)
        if not may_repeat:
            seen[identity(state)] += 1
    return GameRecord(opening.start, tuple(moves), game.winner(state)), state


def _openings(game: Game, given: Any, count: int, rng: np.random.Generator) -> list[_Opening]:
    if given is None and has_chance(game):  # The dice make the games differ.
        given = 0
    if isinstance(given, Iterable):
        states = [game.as_state(state) for state in ([given] if isinstance(given, str) else given)]
        if not states:
            raise BellmarkError("The list of openings is empty.")
        for number, state in enumerate(states, 1):
            if not game.legal_moves(state):
                raise BellmarkError(f"In opening {number} the game is already over. Leave it out.")
        return [_Opening(state) for state in islice(cycle(states), count)]
    lengths = range(2, _MAX_OPENING_LENGTH + 1)
    if given is not None:
        length = checked_count("openings", given, at_least=0, at_most=_MAX_MOVES)
        lengths = range(length, length + 1)
    start = game.start()
    best: list[tuple[Label, ...]] = []
    for length in lengths:
        found = _random_lines(game, start, length, count, rng)
        best = max(best, found, key=len)  # A game may branch only after some forced moves.
        if len(best) == count or not found:
            break
    if not best and given is not None:
        raise BellmarkError(f"Random games end within {given} moves. Ask for shorter openings.")
    return [_Opening(start, line) for line in islice(cycle(best or [()]), count)]


def _random_lines(
    game: Game, start: Any, length: int, count: int, rng: np.random.Generator
) -> list[tuple[Label, ...]]:
    """Return up to `count` move sequences that lead to distinct, non-terminal states."""
    lines: dict[Any, tuple[Label, ...]] = {}
    tries_left = _TRIES_PER_OPENING * min(count, 100)
    while tries_left and len(lines) < count:
        state = start
        line: list[Label] = []
        while (legal := game.legal_moves(state)) and len(line) < length:
            by_chance = is_chance(game, state)
            line.append(
                chance_move(game, state, rng.random()) if by_chance else _random_move(legal, rng)
            )
            state = game.play(state, line[-1])
        if legal and identity(state) not in lines:
            lines[identity(state)] = tuple(line)
        else:
            tries_left -= 1
    return list(lines.values())


def _random_move(moves: list[Label], rng: np.random.Generator) -> Label:
    return moves[rng.integers(len(moves))]
