"""The MCTS player: a search from one state, with its limits and with tree reuse."""

import math
import time
import zlib
from dataclasses import replace
from operator import attrgetter
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.game.chance import require_players_turn
from bellmark.core.game.rules import CompiledGame, HasNetwork
from bellmark.core.results.plan import Plan, Searcher
from bellmark.core.seeds import Stream, new_stream, uniform
from bellmark.search.compilation import compile_game
from bellmark.search.mcts.chance import best_action
from bellmark.search.mcts.choice import children_of, sample_index, search_policy
from bellmark.search.mcts.evaluators import (
    Evaluator,
    FunctionEvaluator,
    NetworkEvaluator,
    RolloutEvaluator,
)
from bellmark.search.mcts.leaves import LeafBatch
from bellmark.search.mcts.simulation import TreeBatch, TreeConfig
from bellmark.search.mcts.tree import best_child, copy_subtree

_DEFAULT_SIMULATIONS = 1_000
_MAX_NODES = 2**23  # 335 MB. A full tree stops growing, and its values go on improving.
_MAX_NODES_WITH_CHANCE = 2**22
_SECONDS_PER_CALL = 0.002  # How long compiled code runs between checks of the clock.
_BATCHES_PER_CALL = 16
_MAX_REUSE_CANDIDATES = 500  # nodes of the last tree to compare with the new state
_MAX_PV_LENGTH = 30


class SearchSettings(NamedTuple):
    """The settings that a search reads. `MCTS` describes them."""

    simulations: int | None
    seconds: float | None
    exploration: float
    temperature: float
    batch_size: int
    reuse: bool
    evaluator: object | None

    @classmethod
    def of(cls, config: Searcher) -> "SearchSettings":
        return cls(*attrgetter(*cls._fields)(config))


class _LastSearch(NamedTuple):
    state: Any
    search: "TreeSearch"
    batch: TreeBatch
    chosen: int  # a child of the root


class MCTSPlayer:
    def __init__(self, config: SearchSettings, game: Game, seed: int) -> None:
        self._config, self._game, self._seed = config, game, seed
        self._compiled = compile_game(game)
        if isinstance(config.evaluator, HasNetwork):
            config.evaluator.check_game(game)
        self._tree_config = TreeConfig.for_game(self._compiled, config.exploration, False)
        self._last: _LastSearch | None = None

    def think(self, state: Any, *, seconds: float | None = None, stop: Event | None = None) -> Plan:
        started = time.perf_counter()
        require_players_turn(self._game, state)
        last, self._last = self._last, None
        can_reuse = self._config.reuse and not self._tree_config.chance
        kept = self._find(state, last) if last and can_reuse else None
        if last and kept is not None:
            search, old = last.search, last.batch
            batch = search.new_tree(state, old.rng, int(old.used[0]))
            batch.used[0] = copy_subtree(old.nodes, kept, batch.nodes)
            spent = time.perf_counter() - started
        else:  # It may be a new game, so only the seed and the state may matter.
            spent = time.perf_counter() - started
            search = TreeSearch(self._config, self._compiled, self._tree_config)
            batch = search.new_tree(state, self._new_rng(state))
        plan, chosen = search.run(batch, seconds, stop, spent)
        self._last = _LastSearch(state, search, batch, chosen)
        if paid := self._compiled.rewards_so_far(state):
            q = {move: paid + value for move, value in plan.q.items()}
            return replace(plan, value=paid + (plan.value or 0.0), q=q)
        return plan

    def _new_rng(self, state: Any) -> Stream:
        if not self._config.temperature:
            return new_stream(self._seed)
        # With the same seed at every move, the temperature would always draw the same number.
        return new_stream(self._seed, zlib.crc32(ascii(self._game.show(state)).encode()))

    def _find(self, state: Any, last: _LastSearch) -> int | None:
        """Return the node of a state that follows the last search's by a move or a turn."""
        nodes, compiled = last.batch.nodes, self._compiled

        def visited(before: Any, node: int) -> list[tuple[Any, int]]:
            visits = children_of(nodes, node)["visits"]
            order = np.argsort(visits, kind="stable")[np.count_nonzero(visits == 0) :]
            return [(before, child) for child in (nodes["first"][node] + order).tolist()]

        target, candidates = compiled.identity(state), [(last.state, last.chosen)]
        for _ in range(_MAX_REUSE_CANDIDATES):
            if not candidates:
                break
            before, node = candidates.pop()
            after = self._game.play(before, compiled.move_label(int(nodes["move"][node])))
            if compiled.identity(after) == target:
                return node
            if nodes["count"][node] and nodes["sign"][node] != nodes["sign"][0]:
                candidates += visited(after, node)
        return None


class TreeSearch:
    """MCTS for a game or a model. `sign` converts values to the user's rewards or costs."""

    def __init__(
        self,
        config: SearchSettings,
        compiled: CompiledGame,
        tree_config: TreeConfig,
        sign: float = 1.0,
    ) -> None:
        self._config, self._compiled, self._sign = config, compiled, sign
        self._tree_config = tree_config._replace(guided=config.evaluator is not None)
        default = _DEFAULT_SIMULATIONS if config.seconds is None else 2**62
        self._simulations = config.simulations or default
        self._evaluator: Evaluator | None = None

    def new_tree(self, state: Any, rng: Stream, spare_nodes: int = 0) -> TreeBatch:
        compiled, chance = self._compiled, self._tree_config.chance
        capacity = spare_nodes + (self._simulations + 2) * (compiled.max_moves + chance)
        capacity = min(capacity, _MAX_NODES_WITH_CHANCE if chance else _MAX_NODES)
        position = compiled.pack(state)
        states = min(self._simulations + 2, capacity) if chance else 0
        return TreeBatch.allocate(
            compiled, self._tree_config, position[None], capacity, rng, states
        )

    def run(
        self, batch: TreeBatch, seconds: float | None, stop: Event | None, spent: float = 0
    ) -> tuple[Plan, int]:
        """Return the plan, and the child of the root that it chooses.

        `spent` is the time already used to find a subtree to reuse. It may include compilation, so
        it counts for at most half of the time limit.
        """
        config, guided, root = self._config, self._tree_config.guided, batch.nodes[0]
        evaluator = self._evaluator = self._evaluator or self._make_evaluator(batch)
        limit = min(math.inf if it is None else it for it in (seconds, config.seconds))
        started, reused = time.perf_counter() - min(spent, limit / 2), int(root["visits"])
        done = -int(guided and not reused)  # The root's own evaluation tries no move.
        stride = _BATCHES_PER_CALL * config.batch_size if guided else 1
        while done < self._simulations and not root["proved"]:
            asked = batch.remaining[0] = min(stride, self._simulations - done)
            before = time.perf_counter()
            evaluator.advance(batch)
            self._compiled.raise_failure()
            done += asked - int(batch.remaining[0])
            now = time.perf_counter()
            if done > 0 and (now - started >= limit or (stop is not None and stop.is_set())):
                break
            if not guided:  # The result of rollouts does not depend on how they are divided.
                stride = 2 * stride if now - before < _SECONDS_PER_CALL else (stride + 1) // 2
        if not root["count"]:
            raise BellmarkError("There is no move to choose in this state.")
        statistics = dict(
            simulations=max(done, 0),
            reused=reused,
            nodes=int(batch.used[0]),
            seconds=time.perf_counter() - started,
        )
        if self._tree_config.chance:
            prior_visits = self._tree_config.prior_visits
            chosen = best_action(batch.chance_table, batch.nodes, 0, prior_visits)[0]
        else:
            chosen = best_child(batch.nodes, 0)
        if config.temperature > 0:
            probabilities = search_policy(batch.nodes, 0)
            chosen = int(root["first"]) + sample_index(
                probabilities, config.temperature, uniform(batch.rng)
            )
        return self._plan(batch, chosen, statistics), chosen

    def _make_evaluator(self, batch: TreeBatch) -> Evaluator:
        """Return the evaluator, already compiled so that compilation takes no search time."""
        config, compiled, given = self._config, self._compiled, self._config.evaluator
        evaluator: Evaluator
        if given is None:
            evaluator = RolloutEvaluator(compiled, batch)
        elif isinstance(given, HasNetwork):
            rows, columns, channels = compiled.encoding[:3]
            shape = rows * columns, channels
            leaves = LeafBatch.allocate(batch, config.batch_size, shape, 8.0 * self._simulations)
            evaluator = NetworkEvaluator(compiled, given.network, leaves, config.batch_size)
            given.network(leaves.planes)
        else:
            evaluator = FunctionEvaluator(
                compiled, given, LeafBatch.allocate(batch, config.batch_size), self._sign
            )
        evaluator.advance(batch)
        return evaluator

    def _plan(self, batch: TreeBatch, chosen: int, statistics: dict[str, float]) -> Plan:
        nodes, label = batch.nodes, self._compiled.move_label
        sign = self._sign * int(nodes["sign"][0])
        children = np.sort(children_of(nodes, 0), order="move")
        labels = [label(move) for move in children["move"].tolist()]
        known = children["proved"] | (children["visits"] > 0)
        means = (sign * children["mean"] + 0.0).tolist()
        line = [chosen]
        while nodes["count"][line[-1]] and len(line) < _MAX_PV_LENGTH:
            following = best_child(nodes, line[-1])
            if not (nodes["visits"][following] or nodes["proved"][following]):
                break
            line.append(following)
        is_known = nodes["visits"][chosen] or nodes["proved"][chosen]
        return Plan(
            action=label(int(nodes["move"][chosen])),
            value=sign * float(nodes["mean"][chosen if is_known else 0]) + 0.0,
            line=tuple(label(move) for move in nodes["move"][line].tolist()),
            proved=bool(nodes["proved"][0]),
            visits=dict(zip(labels, children["visits"].tolist(), strict=True)),
            q={move: mean for move, mean, tried in zip(labels, means, known, strict=True) if tried},
            statistics=statistics,
        )
