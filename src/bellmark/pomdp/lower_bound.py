"""The lower bound: a growing controller, and the alpha vectors of its best nodes."""

import time
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.pomdp.alpha_vectors import (
    AlphaVectors,
    Singles,
    alpha_vectors,
    best_vectors,
    columns_in_use,
)
from bellmark.pomdp.backups import Usage, back_up, best_edges
from bellmark.pomdp.beliefs import Beliefs, BlockModel, new_successors, offsets
from bellmark.pomdp.controller import (
    Controller,
    blind_controller,
    copy_nodes,
    evaluate,
    reachable,
    spans,
    subset,
    with_room,
    write_nodes,
)
from bellmark.pomdp.sampling import Hints, sample_beliefs

_BATCH_SECONDS = 0.004
_EVALUATION_SHARE = 0.2  # of the time
_LEAST_GAIN = 0.01  # The share of the gap that may be lost by leaving out vectors that gain little.
_EVALUATION_ERROR = 1e-3  # as a share of the gap
_MOST_VALUES = 30_000_000


class Incumbent(NamedTuple):
    """The best node for the start. Later work only adds nodes after the first `size`."""

    value: float
    nodes: Controller
    size: int
    node: int


class LowerBound:
    """Point-based backups, and now and then a step of policy iteration on the whole controller."""

    def __init__(self, model: BlockModel, start: Floats, weight: float, error: float) -> None:
        self._model, self._start, self._weight = model, start, weight
        self._sizes, self._work = np.diff(model.first_slot), new_successors(model)
        self._rng = np.random.default_rng(0)
        self._steps = 50  # in one batch of episodes
        self._evaluation_due = 0.0
        self._nodes = blind = blind_controller(model)
        evaluate(model, blind, self._work, weight, error)
        nodes = np.arange(len(blind.block))
        self._counts = np.array([len(nodes), 0])
        self.best = Incumbent(-np.inf, blind, len(nodes), 0)
        self._lay_out(nodes, 0 * nodes, np.ones(len(blind.values), np.float32))

    def snapshot(self) -> AlphaVectors:
        """Return the vectors as they are now, for another thread to read."""
        vectors = self._vectors
        return vectors._replace(
            in_use=vectors.in_use.copy(),
            first_value=vectors.first_value.copy(),
            matrix=vectors.matrix.copy(),
            scores=vectors.scores.copy(),
        )

    def sample(self, hints: Hints, gap: float) -> None:
        """Back up the beliefs of a batch of sampled episodes."""
        began, model, work = time.perf_counter(), self._model, self._work
        beliefs = sample_beliefs(
            *(model, self._vectors, self._nodes.action, hints, work),
            steps=self._steps,
            weight=self._weight,
            rng=self._rng,
        )
        count = int(beliefs.size[0])
        self._make_room(count, int(self._sizes[beliefs.block[:count]].sum()))
        is_full = self._nodes.first_value[self._counts[0]] > 2 * _MOST_VALUES
        least_gain = np.inf if is_full else _LEAST_GAIN * gap / self._weight
        back_up(model, self._nodes, self._vectors, self._usage, beliefs, least_gain, work)
        self._note_best()
        speed = count / (time.perf_counter() - began)
        self._steps = int(min(2 * self._steps + 1, speed * _BATCH_SECONDS))

    def consolidate(self, gap: float) -> None:
        """Drop the vectors that are no longer best at any witness, and try to improve the rest."""
        self._prune()
        began = time.perf_counter()
        if began >= self._evaluation_due:
            self._improve_controller(gap)
            self._evaluation_due = began + (time.perf_counter() - began) / _EVALUATION_SHARE

    def smallest(self, enough: float, error: float) -> Incumbent:
        """Return a controller of only the nodes in use if it is worth enough, or else the best."""
        self._prune()
        linked = self._linked(error)
        starts = linked.first_value[: self._vectors.in_use[0]]
        values = self._start_values(linked.values, starts)
        small = Incumbent(float(values.max()), linked, len(linked.block), int(values.argmax()))
        return small if small.value >= enough else self.best

    def _prune(self) -> None:
        best, _ = best_vectors(self._vectors, self._witnesses(columns_in_use(self._vectors)))
        self._keep(np.unique(best))

    def _improve_controller(self, gap: float) -> None:
        """Add a controller of only the nodes in use (Ji and others, 2007).

        The loops that this closes give at once what backups would take many steps to reach.
        """
        linked = self._linked(_EVALUATION_ERROR * gap)
        self._make_room(len(linked.block), len(linked.values))
        columns, added = (
            columns_in_use(self._vectors),
            self._counts[0] + np.arange(len(linked.block)),
        )
        self._counts[0] = write_nodes(self._nodes, int(self._counts[0]), linked)
        order = np.argsort(np.tile(linked.block, 2), kind="stable")
        self._keep(np.tile(columns, 2)[order], np.r_[added, self._vectors.node[columns]][order])
        self._prune()

    def _linked(self, error: float) -> Controller:
        """Return copies of the nodes in use, linked only to each other, and evaluated."""
        model, columns = self._model, columns_in_use(self._vectors)
        linked = copy_nodes(model, self._nodes, self._vectors.node[columns])
        best_edges(model, linked, self._vectors, self._witnesses(columns), self._work)
        linked.edges[:] = np.searchsorted(columns, linked.edges)
        evaluate(model, linked, self._work, self._weight, error)
        return linked

    def _witness_cells(self, columns: Integers) -> tuple[Integers, Integers]:
        """Return the columns' blocks, and the cells of their witnesses."""
        vectors = self._vectors
        block = np.searchsorted(vectors.first_column, columns, side="right") - 1
        sizes = self._sizes[block]
        first = vectors.first_cell[block] + (columns - vectors.first_column[block]) * sizes
        return block, spans(first, sizes)

    def _witnesses(self, columns: Integers) -> Beliefs:
        block, cells = self._witness_cells(columns)
        weight, first = self._usage.witness[cells], offsets(self._sizes[block])
        kept = np.flatnonzero(weight)
        sparse_first = np.searchsorted(kept, first)
        position = (kept - np.repeat(first[:-1], np.diff(sparse_first))).astype(np.uint32)
        count = np.array([len(block)])
        return Beliefs(count, block, sparse_first, position, weight[kept].astype(float))

    def _keep(self, columns: Integers, nodes: Integers | None = None) -> None:
        """Use only these columns, or these nodes with those columns' witnesses."""
        witnesses = self._usage.witness[self._witness_cells(columns)[1]]
        nodes = self._vectors.node[columns] if nodes is None else nodes
        self._lay_out(nodes, self._usage.last_used[columns], witnesses)

    def _lay_out(self, nodes: Integers, last_used: Integers, witnesses: Singles) -> None:
        counts = np.bincount(self._nodes.block[nodes])
        limit = 30 + 5 * int(np.sqrt(self._counts[1]))  # More vectors make each backup slower.
        widths = np.maximum(counts + 1, np.minimum(2 * counts + 8, limit))
        self._vectors = vectors = alpha_vectors(self._nodes, nodes, widths)
        self._usage = Usage(
            np.empty_like(vectors.matrix), np.zeros_like(vectors.node), self._counts
        )
        columns = columns_in_use(vectors)
        self._usage.last_used[columns] = last_used
        self._usage.witness[self._witness_cells(columns)[1]] = witnesses
        self._note_best()

    def _make_room(self, more_nodes: int, more_values: int) -> None:
        """If the controller is nearly full, copy the nodes still needed to a larger one."""
        nodes, count = self._nodes, int(self._counts[0])
        more_edges = more_nodes * len(self._work.first)
        if (
            count + more_nodes <= len(nodes.block)
            and nodes.first_value[count] + more_values <= len(nodes.values)
            and nodes.first_edge[count] + more_edges <= len(nodes.edges)
        ):
            return
        columns = columns_in_use(self._vectors)
        needed = reachable(nodes, count, self._vectors.node[columns])
        kept = subset(self._model, nodes, needed)
        self._nodes, self._counts[0] = (
            with_room(kept, more_nodes, more_values, more_edges),
            len(needed),
        )
        self._keep(columns, np.searchsorted(needed, self._vectors.node[columns]))

    def _start_values(self, values: Floats, starts: Integers) -> Floats:
        expected: Floats = values[starts[:, None] + np.arange(len(self._start))] @ self._start
        return expected

    def _note_best(self) -> None:
        vectors = self._vectors
        values = self._start_values(vectors.values, vectors.first_value[: vectors.in_use[0]])
        if values.max() > self.best.value:
            node = int(vectors.node[values.argmax()])
            self.best = Incumbent(float(values.max()), self._nodes, int(self._counts[0]), node)
