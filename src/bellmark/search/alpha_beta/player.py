"""One search: deepening and proving take turns, and the plan is the best that either knows."""

import math
import random
from collections.abc import Callable, Sequence
from threading import Event
from typing import Any, NamedTuple

from bellmark.core.errors import BellmarkError
from bellmark.core.game import Game
from bellmark.core.game_rules import NO_MOVE
from bellmark.core.labels import Label
from bellmark.core.plan import Plan
from bellmark.core.tactics import LARGEST_ESTIMATE, WIN, KeepsScore
from bellmark.search.alpha_beta.deepening import DEEPEST, Deepening
from bellmark.search.alpha_beta.frames import DEEPEST_PLY
from bellmark.search.alpha_beta.prover import Prover
from bellmark.search.alpha_beta.table import new_table
from bellmark.search.alpha_beta.walker import Budget, Walker
from bellmark.search.forms import compiled_form

_FEW_NODES = 2_000
_LAST_TURN_SHARE = 8
_SEEKING_SHARE = 16


class Limits(NamedTuple):
    depth: int | None = None
    nodes: int | None = None
    seconds: float | None = None


class AlphaBetaPlayer:
    """Keeps its table between moves. Making one compiles the search, so no clock pays for that."""

    def __init__(self, game: Game, limits: Limits, megabytes: int) -> None:
        self._game, self._form, self._limits = game, compiled_form(game), limits
        table = new_table(megabytes)
        self._guesser = Walker(self._form, table, is_proof=False)
        self._checker = Walker(self._form, table, is_proof=True)
        self._prunes = self._form.rules.invites_pruning()
        bits = random.Random(0).getrandbits
        self._salts = iter(lambda: bits(63) | 1, 0)

    def think(self, state: Any, *, seconds: float | None = None, stop: Event | None = None) -> Plan:
        if not self._game.legal_moves(state):
            raise BellmarkError("There is no move to choose in this state.")
        given = [limit for limit in (seconds, self._limits.seconds) if limit is not None]
        return self.search(state, self._limits._replace(seconds=min(given, default=None)), stop)

    def search(
        self,
        state: Any,
        limits: Limits,
        stop: Event | None = None,
        choices: Sequence[int] = (),
        report: Callable[[Plan], None] | None = None,
    ) -> Plan:
        """Search among the numbered `choices`, or all moves, and `report` after each depth."""
        budget = Budget(limits.nodes, limits.seconds, stop)
        for walker in (self._guesser, self._checker):
            walker.begin_search()
            walker.stand_at(self._form.pack(state), choices)
        guess = Deepening(self._guesser, aspires=self._prunes)
        proof = Prover(self._checker, self._salts, min(limits.depth or DEEPEST_PLY, DEEPEST_PLY))
        deepest = min(limits.depth or DEEPEST, DEEPEST)
        while guess.depth < deepest and not proof.is_exact and not budget.is_spent:
            guess.deepen(budget)
            if self._prunes and abs(guess.score) <= LARGEST_ESTIMATE:
                # Pruning hides wins that begin with a sacrifice or a waiting move.
                share = self._guesser.nodes // _SEEKING_SHARE
                proof.seek_win(budget, share + _FEW_NODES * (guess.depth == deepest))
            proof.narrow(guess.score, budget, self._nodes_for_proof(guess.score))
            if report is not None and not budget.is_spent:
                report(self._plan(state, guess, proof, budget))
        if guess.depth == deepest:
            share = _LAST_TURN_SHARE * self._nodes_for_proof(guess.score) + _FEW_NODES
            has_other_limit = limits.depth is None and not self._prunes
            proof.narrow(guess.score, budget, math.inf if has_other_limit else share)
        line = self._perfect_line(state, proof, budget) if proof.is_exact else None
        return self._plan(state, guess, proof, budget, line)

    def _nodes_for_proof(self, guess: int) -> int:
        """Return how many nodes proofs may have had by now: as many as the deepening, as a rule."""
        if not self._prunes:
            return self._guesser.nodes
        # A game that is too large to search in full has only the proofs that deepening points to.
        if abs(guess) > LARGEST_ESTIMATE:
            return self._guesser.nodes + _FEW_NODES
        return self._guesser.nodes // _SEEKING_SHARE + _FEW_NODES if guess == 0 else 0

    def _perfect_line(self, state: Any, proof: Prover, budget: Budget) -> list[Label]:
        """Follow an exact score to the end of the game, or once round a loop."""
        game, score, move = self._game, proof.low, proof.move
        line: list[Label] = []
        seen = set()
        until = 2 * self._checker.nodes + _FEW_NODES  # The table has nearly all of the answers.
        while move != NO_MOVE:
            line.append(self._form.move_label(move))
            if not game.legal_moves(state):  # The caller chose to play on.
                break
            seen.add(self._form.identity(state))
            mover, state = game.player(state), game.play(state, line[-1])
            if self._form.identity(state) in seen or not game.legal_moves(state):
                break
            score += _sign(score)
            score = score if game.player(state) == mover else -score
            self._checker.stand_at(self._form.pack(state))
            onward = Prover(self._checker, self._salts)
            while onward.low < score <= onward.high and onward.ask(score, budget, until):
                pass
            move = onward.move
        return line

    def _plan(
        self,
        state: Any,
        guess: Deepening,
        proof: Prover,
        budget: Budget,
        line: list[Label] | None = None,
    ) -> Plan:
        score, moves = max(proof.low, min(guess.score, proof.high)), guess.line
        if proof.knows_result:
            score = proof.high if proof.high < 0 else proof.low
        if score == proof.low and moves[0] != proof.move != NO_MOVE:
            moves = [proof.move]
        line = line or [self._form.move_label(move) for move in moves]
        is_decisive = abs(score) > LARGEST_ESTIMATE
        value, own_score = score / LARGEST_ESTIMATE, None
        if isinstance(self._form, KeepsScore):
            value = self._form.value_of(score)
            own_score = self._form.own_score(state, score, proof.is_exact)
        return Plan(
            action=line[0],
            value=float(_sign(score)) if is_decisive else value,
            line=tuple(line),
            proved=proof.knows_result,
            ends_in=WIN - abs(score) if is_decisive and proof.is_exact else None,
            score=own_score,
            statistics={"depth": guess.depth, "nodes": budget.nodes, "seconds": budget.seconds},
        )


def _sign(score: int) -> int:
    return (score > 0) - (score < 0)
