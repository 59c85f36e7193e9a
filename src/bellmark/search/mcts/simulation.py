"""A batch of search trees, and MCTS's selection, expansion, rollout and backup on it."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.game.rules import (
    MAX_PLIES,
    NO_MOVE,
    CompiledGame,
    Moves,
    Position,
    Rules,
    copy_header,
)
from bellmark.core.seeds import Stream, below
from bellmark.jit.decorators import inlined
from bellmark.jit.records import compiled_for
from bellmark.search.mcts.chance import (
    ChanceTable,
    back_up_returns,
    clear_tables,
    half_range,
    next_draw,
    node_of,
    play_chances_from,
)
from bellmark.search.mcts.tree import (
    NODE,
    Nodes,
    Path,
    add_children,
    back_up,
    clear,
    mark_terminal,
    select_by_puct,
    select_by_uct,
)

MAX_TREE_DEPTH = MAX_PLIES // 4  # in a game, which leaves the rest of the log for a rollout
_MAX_ROLLOUT_WITH_CHANCE = 10_000  # No game with chance moves or points keeps a log.
_PRIOR_VISITS, _KNOWN_RATIO = 4.0, 2.0


class TreeConfig(NamedTuple):
    exploration: float
    guided: bool  # by an evaluator, in place of rollouts
    chance: bool = False  # Whether the search is the graph with chance nodes of `chance.py`.
    discount: float = 1.0
    tree_depth: int = MAX_TREE_DEPTH  # the most moves from a root to a leaf
    rollout_length: int = MAX_PLIES - MAX_TREE_DEPTH
    is_scored: bool = False  # Values have no bounds, so exploration scales with the range seen.
    prior_visits: float = 0.0  # See `best_action`.
    # A simulation takes a state's value as it is, if the state has this many times the visits of
    # the action that led there. Otherwise it would pass through known states to the game's end.
    known_ratio: float = math.inf
    penalises_loops: bool = False  # A game with points pays nothing until it ends, so it must end.
    is_training: bool = False  # Whether a game's end has its `training_value`.

    @classmethod
    def for_game(cls, game: CompiledGame, exploration: float, guided: bool) -> "TreeConfig":
        if not (game.has_chance or game.is_scored):
            return cls(exploration, guided)
        return cls(
            exploration,
            guided,
            chance=True,
            rollout_length=_MAX_ROLLOUT_WITH_CHANCE,
            is_scored=game.is_scored,
            prior_visits=_PRIOR_VISITS,
            known_ratio=_KNOWN_RATIO,
            penalises_loops=game.is_scored,
        )


class TreeBatch(NamedTuple):
    """Tree t has its root at node `t * capacity`, and uses the nodes from there up to `used[t]`."""

    tree_config: TreeConfig
    nodes: Nodes  # [trees * room + 1]
    capacity: int
    used: Integers  # [trees]
    remaining: Integers  # [trees]: how many more simulations to start
    headers: Integers  # [trees, header size]: the roots
    positions: Integers  # each root's log, with the header of its latest leaf
    chance_table: ChanceTable
    moves: Moves  # scratch space
    rng: Stream
    # [trees, any]: if given, a simulation starts with the root's child at `remaining - 1`.
    root_queue: Integers

    @classmethod
    def allocate(
        cls,
        game: CompiledGame,
        tree_config: TreeConfig,
        positions: Integers,
        capacity: int,
        rng: Stream,
        states: int = 0,
    ) -> "TreeBatch":
        """Return unexpanded roots. With chance nodes, each tree has room for `states` states."""
        roots = np.arange(len(positions)) * capacity
        nodes = np.empty(len(positions) * capacity + 1, NODE)
        nodes[roots] = nodes[-1] = 0
        headers = positions[:, : game.rules.header_size()].copy()
        chance_table = ChanceTable.allocate(len(positions), states and len(nodes), states)
        moves = np.empty(game.max_moves, np.int32)
        remaining = np.zeros_like(roots)
        batch = cls(
            tree_config,
            nodes,
            capacity,
            roots + 1,
            remaining,
            headers,
            positions,
            chance_table,
            moves,
            rng,
            np.zeros((len(roots), 0), np.int64),
        )
        if tree_config.chance:
            for tree in range(len(positions)):
                _add_root(game.rules, batch, tree)
        return batch

    def path_length(self) -> int:
        return (1 + self.tree_config.chance) * self.tree_config.tree_depth + 1


@compiled_for(Rules)
def reset_tree(rules: Rules, batch: TreeBatch, tree: int) -> None:
    """Empty a tree, and make `positions[tree]` its root. A player must be to move there."""
    copy_header(batch.positions[tree], batch.headers[tree], rules.header_size())
    if batch.tree_config.chance:
        clear_tables(batch.chance_table, tree)
        _add_root(rules, batch, tree)
    else:
        clear(batch.nodes[tree * batch.capacity], 0)
        batch.used[tree] = tree * batch.capacity + 1


@compiled_for(Rules)
def _add_root(rules: Rules, batch: TreeBatch, tree: int) -> None:
    batch.used[tree] = tree * batch.capacity
    _node_of(batch, tree, rules.position_key(batch.positions[tree]))


@inlined
def _node_of(batch: TreeBatch, tree: int, key: int) -> int:
    stop = (tree + 1) * batch.capacity
    return node_of(batch.chance_table, batch.nodes, batch.used, tree, stop, key)


@compiled_for(Rules)
def run_rollouts(rules: Rules, batch: TreeBatch, path: Path, rewards: Floats) -> None:
    """Run the first tree's remaining simulations, valuing each new leaf by a random rollout."""
    position, tree_config = batch.positions[0], batch.tree_config
    while batch.remaining[0] > 0 and not batch.nodes[0]["proved"]:
        batch.remaining[0] -= 1
        length = select_leaf(rules, batch, int(np.int64(0)), path, rewards)
        leaf = batch.nodes[path[length - 1]]
        value, weight = leaf["mean"], 1.0
        if not (leaf["proved"] or leaf["count"]):
            value = 0.0  # A game that never ends is a draw, or keeps the score that it has.
            for played in range(tree_config.rollout_length):
                move = rules.random_move(position, batch.moves, batch.rng)
                if move == NO_MOVE:
                    value += rules.final_value(position)
                    if played == 0:
                        mark_terminal(leaf, value)
                    break
                rules.make_move(position, move)
                value += weight * rules.last_reward(position)
                weight *= tree_config.discount
            else:
                if tree_config.is_scored:
                    value += rules.final_value(position)
        back_up_leaf(batch, path, rewards, length, value)


@inlined
def select_leaf(rules: Rules, batch: TreeBatch, tree: int, path: Path, rewards: Floats) -> int:
    """Select moves from a root down to a leaf, write the path, and return its length."""
    nodes, tree_config, position = batch.nodes, batch.tree_config, batch.positions[tree]
    copy_header(batch.headers[tree], position, rules.header_size())
    node = path[0] = tree * batch.capacity
    nodes[node]["pending"] += 1
    length, is_known = 1, False
    for _ in range(tree_config.tree_depth):
        here = nodes[node]
        # With rollouts most leaves are visited only once, so expand a leaf on its second visit.
        if not (tree_config.guided or here["count"] or here["proved"]) and (
            here["visits"] or not node
        ):
            expand(rules, batch, tree, node)
        if here["proved"] or not here["count"] or (tree_config.guided and not here["visits"]):
            break
        scale = half_range(batch.chance_table, nodes, node) if tree_config.is_scored else 1.0
        if length == 1 and batch.root_queue.shape[1]:
            node = batch.root_queue[tree, batch.remaining[tree] - 1]
        elif tree_config.guided:
            node = select_by_puct(
                nodes, node, tree_config.exploration, scale, 1.0 - tree_config.chance
            )
        else:
            node = select_by_uct(nodes, node, tree_config.exploration * scale, tree_config.chance)
        rules.make_move(position, nodes[node]["move"])
        if tree_config.chance:
            path[length], rewards[length] = node, rules.last_reward(position)
            draw = next_draw(nodes[node], batch.rng)
            rewards[length] += play_chances_from(rules, position, draw, batch.rng)
            nodes[node]["pending"] += 1
            length += 1
            enough = tree_config.known_ratio * (nodes[node]["visits"] + 1)
            node = _node_of(batch, tree, rules.position_key(position))
            is_known = nodes[node]["count"] > 0 and nodes[node]["visits"] > enough
        nodes[node]["pending"] += 1
        path[length] = node
        length += 1
        if is_known:
            break
    return length


@compiled_for(Rules)
def expand(rules: Rules, batch: TreeBatch, tree: int, node: int) -> None:
    """Add a node's children if the tree has room for them, or mark the node as terminal."""
    position, moves, first = batch.positions[tree], batch.moves, batch.used[tree]
    count = rules.list_moves(position, moves)
    if count == 0:
        mark_terminal(batch.nodes[node], end_value(rules, batch, position))
        return
    batch.nodes[node]["sign"] = 1 - 2 * rules.to_move(position)
    if first + count <= (tree + 1) * batch.capacity:
        if not batch.tree_config.guided:  # Untried moves are taken in order.
            for index in range(1, count):
                other = below(batch.rng, index + 1)
                moves[index], moves[other] = moves[other], moves[index]
        add_children(batch.nodes, node, first, moves, count)
        batch.used[tree] += count


@compiled_for(Rules)
def end_value(rules: Rules, batch: TreeBatch, position: Position) -> float:
    is_training = batch.tree_config.is_training
    return rules.training_value(position) if is_training else rules.final_value(position)


@inlined
def back_up_leaf(batch: TreeBatch, path: Path, rewards: Floats, length: int, value: float) -> None:
    """Back up a leaf's value, which is for player 0, along the path of a simulation."""
    if batch.tree_config.chance:
        tree_config, tree = batch.tree_config, path[0] // batch.capacity
        back_up_returns(
            batch.chance_table,
            batch.nodes,
            tree,
            path,
            rewards,
            length,
            value,
            tree_config.discount,
            tree_config.prior_visits,
            tree_config.penalises_loops,
        )
    else:
        back_up(batch.nodes, path, length, value)
