"""Exploring a model on a grid: every node, for each combination of labels that is found."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.core.grid.nodes import Grid, GridStates
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.models.grids.dynamics import FunctionDynamics
from bellmark.models.grids.options import block
from bellmark.models.grids.points import Points, compiled_points, plain_points
from bellmark.models.grids.sharing import overshoot_name, share_outcomes
from bellmark.models.reachability.description import Description
from bellmark.models.reachability.explorer import CallingExplorer
from bellmark.models.reachability.plain import PlainExplorer
from bellmark.models.reachability.post_decision_buffer import PostDecisionBuffer
from bellmark.models.reachability.row_buffer import RowBuffer

_NO_LIMIT = 2**31


class GridExplorer:
    """An `Explorer` around another, which takes each next state between nodes for a new state.

    After each batch those points are shared among the nodes, and the other explorer forgets them.
    """

    def __init__(self, seeds: GridStates, description: Description, inner: CallingExplorer) -> None:
        self._grid, self._description, self._inner = seeds.grid, description, inner
        self.default_limit, self.state_bytes = inner.default_limit, inner.state_bytes
        self._blocks = dict(seeds.blocks)
        self._endings: dict[int, int] = {}  # For a node, the state of the terminal points near it.
        self._added: list[Label] = []  # The states that the current batch has called for.
        self.state_count = inner.state_count

    @property
    def action_count(self) -> int:
        return self._inner.action_count

    def states(self, first: int, stop: int) -> Labels:
        return self._inner.states(first, stop)

    def actions(self, count: int) -> Labels:
        return self._inner.actions(count)

    def new_buffer(self) -> RowBuffer:
        return self._inner.new_buffer()

    def expand(
        self, waiting: range | Indices, time: int, buffer: RowBuffer, budget: int, limit: int
    ) -> int:
        inner, known, first_row = self._inner, self.state_count, buffer.pairs
        if isinstance(waiting, range):
            waiting = range(waiting.start, min(waiting.stop, known))
        # Forgetting takes time in proportion to the states, so a batch must not be much smaller.
        done = inner.expand(waiting, time, buffer, max(budget, known // 16), _NO_LIMIT)
        if inner.state_count > known:
            read: Any = plain_points if isinstance(inner, PlainExplorer) else compiled_points
            points = read(self._grid, self._description, inner, known)
            blocks = self._blocks_of(points, buffer, time, limit)
            share_outcomes(self._grid, buffer, first_row, known, blocks, points.numbers)
            inner.replace_states(known, self._added)
            self.state_count, self._added = inner.state_count, []
        return done

    def whole_blocks(self, reached: Bools) -> Bools:
        """Extend a set of states to all the nodes of each block that it touches."""
        for first in self._blocks.values():
            nodes = reached[first : first + self._grid.size]
            nodes[:] = nodes.any()
        return reached

    def finished(self, mdp: MDP, start: Mapping[Label, float] | None) -> MDP:
        """Put an assembled model on the grid, and move its overshoots out of its measures."""
        states = GridStates(self._grid, mdp.states)
        mdp = replace(mdp, dynamics=FunctionDynamics(states, self._description, start))

        def on_grid(model: MDP) -> MDP:
            measures, overshoots = dict(model.measures), {}
            for end in self._grid.ends:
                if (found := measures.pop(overshoot_name(end), None)) and found.amount.any():
                    overshoots[end] = found.amount
            return replace(model, states=states, measures=measures, overshoots=overshoots)

        if mdp.stages is None:
            return on_grid(mdp)
        stages = replace(mdp.stages, models=tuple(map(on_grid, mdp.stages.models)))
        return replace(on_grid(mdp), stages=stages)

    def _blocks_of(self, points: Points, buffer: RowBuffer, time: int, limit: int) -> Integers:
        """Return each point's block. A terminal point is moved onto its own state instead."""
        grid, numbers = self._grid, points.numbers
        misfits = np.flatnonzero(~np.isfinite(numbers).all(axis=0))
        endings = [self._misfit_ending(int(point), buffer, time) for point in misfits]
        highest = np.maximum.accumulate(points.group)
        firsts = []
        for example in map(self._point, highest.searchsorted(range(highest[-1] + 1)).tolist()):
            if (point := grid.point(example)) and point.labels not in self._blocks:
                if self.state_count + len(self._added) + grid.size > limit:
                    raise ModelError(
                        f"The model has more than {limit:,} states: {grid.size:,} nodes for each "
                        f"combination of the labels, the last of which was in {example!r}. Give "
                        "nodes in grid= for every part that is a real number, and cap a label that "
                        "grows. If the model really is this large, raise max_states=."
                    )
                self._blocks[point.labels] = self._add(block(grid, point.labels, example))
            firsts.append(self._blocks[point.labels] if point else 0)
        blocks: Integers = np.array(firsts, np.int64).take(points.group)
        blocks[misfits] = endings
        if len(ended := np.flatnonzero(points.is_terminal)):
            nearest = blocks[ended] + _nearest_nodes(grid, numbers[:, ended])
            nodes, example, which = np.unique(nearest, return_index=True, return_inverse=True)
            found = map(self._ending, nodes.tolist(), ended[example].tolist())
            blocks[ended] = np.fromiter(found, np.int64)[which]
        numbers[:, np.append(misfits, ended)] = [[axis.nodes[0]] for axis in grid.axes]
        return blocks

    def _ending(self, node: int, point: int) -> int:
        """Return a terminal point's state: the nearest node if terminal, or else a new one."""
        if node not in self._endings:
            added = node - self.state_count
            state = self._added[added] if added >= 0 else self.states(node, node + 1)[0]
            is_terminal = self._description.checked_terminal(state)
            self._endings[node] = node if is_terminal else self._add([self._point(point)])
        return self._endings[node]

    def _misfit_ending(self, point: int, buffer: RowBuffer, time: int) -> int:
        """Add a terminal state of another form, such as "sold", or refuse the point."""
        state = self._point(point)
        fits = self._grid.point(state) is not None
        with suppress(ModelError):
            if not fits and not len(self._description.legal_actions(state, time)):
                return self._add([state])
        outcome = np.argmax(buffer.next_state[: buffer.outcomes] == self.state_count + point)
        row = int(buffer.first_outcome[: buffer.pairs].searchsorted(outcome, "right")) - 1
        source, action = buffer.pair_of(row)
        pair = f"{self.states(source, source + 1)[0]!r}, {self.actions(action + 1)[action]!r}"
        call = f"outcomes({pair})"
        if isinstance(buffer, PostDecisionBuffer):
            call = f"outcomes({buffer.post_states[row]!r}), after post_decision({pair}),"
        remedy = (
            "Its real parts must be finite. Look for a division by zero, or a root or a logarithm "
            "of a negative number."
            if fits
            else f"{self._grid.shape_rule} If the process ends there, declare it in terminal=."
        )
        raise ModelError(f"{call} gave the next state {state!r}. {remedy}")

    def _point(self, point: int) -> Label:
        return self.states(self.state_count + point, self.state_count + point + 1)[0]

    def _add(self, states: list[Label]) -> int:
        self._added += states
        return self.state_count + len(self._added) - len(states)


def _nearest_nodes(grid: Grid, numbers: Floats) -> Integers:
    nearest = np.zeros(numbers.shape[1], np.int64)
    for axis, column in zip(grid.axes, numbers, strict=True):
        nearest += axis.stride * ((axis.nodes[1:] + axis.nodes[:-1]) / 2).searchsorted(column)
    return nearest
