"""The lower bound: a growing controller, and the alpha vectors of its best nodes."""

import time
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers, Singles, offsets, spans
from bellmark.jit.stopwatch import Stopwatch
from bellmark.pomdp.alpha_vectors import AlphaVectors, alpha_vectors, best_vectors, columns_in_use
from bellmark.pomdp.backups import Usage, back_up, best_edges
from bellmark.pomdp.beliefs import Beliefs, BlockModel, new_successors
from bellmark.pomdp.controller import (
    Controller,
    blind_controller,
    copy_nodes,
    evaluate,
    reachable,
    subset,
    with_room,
    write_nodes,
)
from bellmark.pomdp.sampling import Hints, sample_beliefs

_BATCH_SECONDS = 0.004
_EVALUATION_SHARE = 0.2  # of the time
_LEAST_GAIN = 0.01  # The share of the gap that may be lost by leaving out vectors that gain little.
_EVALUATION_ERROR = 1e-3  # as a share of the gap
_MOST_NUMBERS = 20_000_000  # in the nodes that are kept. Their arrays hold three times that.


class Incumbent(NamedTuple):
    """The best node for the start. Later work only adds nodes after the first `size`."""

    value: float
    nodes: Controller
    size: int
    node: int


class LowerBound:
    """Point-based backups, and now and then a step of policy iteration on the whole controller."""

    def __init__(
        self, model: BlockModel, start: Floats, weight: float, error: float, watch: Stopwatch
    ) -> None:
        self._model, self._start, self._weight = model, start, weight
        self._error, self._watch = error, watch
        self._sizes, self._work = np.diff(model.first_slot), new_successors(model)
        self._rng = np.random.default_rng(0)
        self._steps = 50  # in one batch of episodes
        self._evaluation_due = 0.0
        self._nodes = blind = blind_controller(model)
        self._evaluate(blind, error)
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
        least_gain = _LEAST_GAIN * gap / self._weight
        back_up(model, self._nodes, self._vectors, self._usage, beliefs, least_gain, work)
        self._note_best()
        speed = count / (time.perf_counter() - began)
        self._steps = int(min(2 * self._steps + 1, speed * _BATCH_SECONDS))

    def consolidate(self, gap: float) -> None:
        """Drop the vectors that are no longer best at any witness, and try to improve the rest.

        Linking them (Ji and others, 2007) closes loops that backups would take many steps to reach.
        """
        self._prune()
        began = self._watch.elapsed()
        if began >= self._evaluation_due and not self._watch.is_late():
            self._merge(self._linked(_EVALUATION_ERROR * gap), self._witness_weights())
            self._evaluation_due = began + (self._watch.elapsed() - began) / _EVALUATION_SHARE

    def add(self, controller: Controller, witnesses: Singles | None = None) -> None:
        """Evaluate a controller, and use those of its nodes that are best at some witness."""
        self._evaluate(controller, self._error)
        uniform = np.ones(len(controller.values), np.float32)
        self._merge(controller, uniform if witnesses is None else witnesses)

    def add_nodes_of(self, other: "LowerBound") -> None:
        """Use the nodes that were found for the same model with another discount."""
        other._prune()
        self.add(other._linked(other._error), other._witness_weights())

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

    def _merge(self, added: Controller, witnesses: Singles) -> None:
        """Put evaluated nodes in use beside the others, then prune."""
        self._make_room(len(added.block), len(added.values))
        columns, first = columns_in_use(self._vectors), int(self._counts[0])
        self._counts[0] = write_nodes(self._nodes, first, added)
        nodes = np.r_[first : self._counts[0], self._vectors.node[columns]]
        last_used = np.r_[
            np.full(len(added.block), self._counts[1]), self._usage.last_used[columns]
        ]
        blocks = self._nodes.block[nodes]
        order, sizes = np.argsort(blocks, kind="stable"), self._sizes[blocks]
        cells = spans(offsets(sizes)[order], sizes[order])
        self._lay_out(
            nodes[order], last_used[order], np.r_[witnesses, self._witness_weights()][cells]
        )
        self._prune()

    def _linked(self, error: float) -> Controller:
        """Return copies of the nodes in use, linked only to each other, and evaluated."""
        model, columns = self._model, columns_in_use(self._vectors)
        linked = copy_nodes(model, self._nodes, self._vectors.node[columns])
        best_edges(model, linked, self._vectors, self._witnesses(columns), self._work)
        linked.edges[:] = np.searchsorted(columns, linked.edges)
        self._evaluate(linked, error)
        return linked

    def _evaluate(self, controller: Controller, error: float) -> None:
        evaluate(self._model, controller, self._work, self._weight, error, self._watch.is_late)

    def _witness_weights(self) -> Singles:
        """Return the witnesses of the columns in use, laid out like their nodes' values."""
        return self._usage.witness[self._witness_cells(columns_in_use(self._vectors))[1]]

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
        """If the controller is nearly full, copy the nodes still needed to a larger one.

        If they are too many, go on from only the nodes in use. The best so far is not lost.
        """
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
        ends = nodes.first_value[: count + 1] + nodes.first_edge[: count + 1]
        if np.diff(ends)[needed].sum() + 4 * len(needed) > _MOST_NUMBERS:
            kept, in_use = self._linked(self._error), np.arange(len(columns))
        else:
            kept = subset(self._model, nodes, needed)
            in_use = np.searchsorted(needed, self._vectors.node[columns])
        self._nodes = with_room(kept, more_nodes, more_values, more_edges)
        self._counts[0] = len(kept.block)
        self._keep(columns, in_use)

    def _start_values(self, values: Floats, starts: Integers) -> Floats:
        expected: Floats = values[starts[:, None] + np.arange(len(self._start))] @ self._start
        return expected

    def _note_best(self) -> None:
        vectors = self._vectors
        values = self._start_values(vectors.values, vectors.first_value[: vectors.in_use[0]])
        if values.max() > self.best.value:
            node = int(vectors.node[values.argmax()])
            self.best = Incumbent(float(values.max()), self._nodes, int(self._counts[0]), node)
