"""Exploring a model with a finite horizon."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Indices, frozen
from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP, NEVER, Stages
from bellmark.core.measure import Measure
from bellmark.models.assemble.build import assemble
from bellmark.models.reachability.exploration import Exploration
from bellmark.models.reachability.row_buffer import RowBuffer

# Exploring past the horizon may take this much work, plus as much as the horizon took.
_EXTRA_OUTCOMES = 200_000
_EXTRA_STEPS = 5_000
_EXTRA_STATE_TIMES = 100_000


def explore_steady(exploration: Exploration, horizon: int, minimize: bool) -> MDP:
    """Explore a stationary model: all states if few, or else those within the horizon."""
    explorer, buffer = exploration.explorer, exploration.explorer.new_buffer()
    # States edges[k] to edges[k + 1] are first reached after k steps.
    edges = [0, explorer.state_count]
    while len(edges) < horizon + 2 and edges[-2] < edges[-1]:
        exploration.expand(range(edges[-2], edges[-1]), buffer)
        edges.append(explorer.state_count)
    rewind, action_count = buffer.rewinder(), explorer.action_count
    if _explore_to_end(exploration, edges[-2], buffer):
        states = explorer.states(0, explorer.state_count)
        draft = buffer.draft(states, explorer.actions(explorer.action_count))
        return assemble(draft, {"minimize": minimize})

    rewind()
    states = explorer.states(0, edges[-1])
    mdp = assemble(buffer.draft(states, explorer.actions(action_count)), {"minimize": minimize})
    steps_away = np.repeat(np.arange(horizon + 1, dtype=np.uint32), np.diff(edges))
    terminal = _declared_terminal(exploration, states) | (mdp.is_terminal & (steps_away < horizon))
    steps_away[terminal] = 0
    return _with_stages([mdp], np.broadcast_to(np.uint32(0), horizon), [steps_away], terminal)


def _explore_to_end(exploration: Exploration, done: int, buffer: RowBuffer) -> bool:
    """Explore a little past the horizon, ignoring errors, and return whether that was all."""
    max_size = 2 * buffer.size + _EXTRA_OUTCOMES
    with suppress(ModelError):
        for _ in range(_EXTRA_STEPS):
            if done == exploration.explorer.state_count or buffer.size > max_size:
                break
            done += exploration.expand_some(range(done, exploration.explorer.state_count), buffer)
        return done == exploration.explorer.state_count
    return False


class _Stage(NamedTuple):
    time: int  # the first at which it applies
    expanded: Indices  # the states whose rows it holds
    buffer: RowBuffer


def explore_changing(
    exploration: Exploration,
    horizon: int,
    minimize: bool,
    widen: Callable[[Bools], Bools] | None = None,
) -> MDP:
    """Explore a time-dependent model, in every state that can be reached at each time.

    Given those states, `widen` marks them and any others that are to be explored with them.
    """
    explorer = exploration.explorer
    seen: dict[bytes, _Stage] = {}
    stages = []
    expanded = np.arange(explorer.state_count, dtype=np.uint32)
    for time in range(horizon):
        buffer = explorer.new_buffer()
        exploration.expand(expanded, buffer, time)
        stages.append(_deduplicate(_Stage(time, expanded, buffer), seen))
        if not exploration.is_listed:
            reached = np.zeros(explorer.state_count, bool)
            reached[buffer.next_state] = True
            expanded = np.flatnonzero(widen(reached) if widen else reached).astype(np.uint32)

    states, action_count = explorer.states(0, explorer.state_count), explorer.action_count
    work = sum(len(stage.expanded) for stage in stages)
    if not exploration.is_listed and work < len(states) * horizon <= 2 * work + _EXTRA_STATE_TIMES:
        # The functions may fail at a state and time that cannot be reached.
        with suppress(ModelError):
            stages = _complete_stages(exploration, stages, states)
            action_count = explorer.action_count
    return _assemble_stages(exploration, stages, states, action_count, minimize)


def _complete_stages(
    exploration: Exploration, stages: list[_Stage], states: Labels
) -> list[_Stage]:
    """Add the rows of every known state at every time, unless they lead to further states."""
    explorer, state_count = exploration.explorer, len(states)
    everywhere = np.arange(state_count, dtype=np.uint32)
    seen: dict[bytes, _Stage] = {}
    completed = []
    for time, stage in enumerate(stages):
        if len(stage.expanded) < state_count:
            buffer = deepcopy(stage.buffer)
            exploration.expand(np.delete(everywhere, stage.expanded), buffer, time)
            if explorer.state_count > state_count:
                raise ModelError("More states were found.")
            stage = _deduplicate(_Stage(time, everywhere, buffer), seen)
            if stage.time == time:  # Check the new rows on a copy, as assembling edits a buffer.
                actions = explorer.actions(explorer.action_count)
                assemble(deepcopy(buffer).draft(states, actions), {})
        completed.append(stage)
    return completed


def _deduplicate(stage: _Stage, seen: dict[bytes, _Stage]) -> _Stage:
    stage.buffer.trim()
    return seen.setdefault(_digest([stage.expanded, *stage.buffer.arrays]), stage)


def _assemble_stages(
    exploration: Exploration,
    stages: list[_Stage],
    states: Labels,
    action_count: int,
    minimize: bool,
) -> MDP:
    actions = exploration.explorer.actions(action_count)
    models: list[MDP] = []
    known: list[Bools] = []
    # Stages that differ only in the order in which they were explored are equal once sorted.
    by_digest: dict[bytes, int] = {}
    by_time: dict[int, int] = {}
    ever_acts, ever_expanded = np.zeros((2, len(states)), bool)
    for stage in stages:
        if stage.time in by_time:
            continue
        draft = stage.buffer.draft(states, actions)
        try:
            model = assemble(draft, {"minimize": minimize})
        except ModelError as error:
            raise ModelError(f"At time {stage.time}: {error}") from None
        expanded = np.zeros(len(states), bool)
        expanded[stage.expanded] = True
        ever_expanded |= expanded
        ever_acts |= ~model.is_terminal
        names = np.array(list(model.measures))
        measures = [np.append(*measure) for measure in model.measures.values()]
        digest = _digest([expanded, *model.arrays.values(), *measures, names])
        by_time[stage.time] = by_digest.setdefault(digest, len(models))
        if by_time[stage.time] == len(models):
            models.append(model)
            known.append(expanded)
    declared = _declared_terminal(exploration, states)
    schedule = np.array([by_time[stage.time] for stage in stages], np.uint32)
    known_from = [
        np.where(expanded | declared, np.uint32(0), np.uint32(NEVER)) for expanded in known
    ]
    terminal = declared | (ever_expanded & ~ever_acts)
    return _with_stages(_with_all_measures(models), schedule, known_from, terminal)


def _with_all_measures(models: list[MDP]) -> list[MDP]:
    """Give every model the same measures, with zeros for any that it lacks."""
    names = dict.fromkeys(name for model in models for name in model.measures)

    def completed(model: MDP) -> MDP:
        none = Measure(frozen(np.zeros(len(model.pair_action))))
        return replace(model, measures={name: model.measures.get(name, none) for name in names})

    return list(map(completed, models)) if names else models


def _with_stages(
    models: list[MDP], schedule: Indices, known_from: list[Indices], ends: Bools
) -> MDP:
    stages = Stages(
        models=tuple(models),
        schedule=frozen(schedule),
        known_from=tuple(map(frozen, known_from)),
        terminal=frozen(ends),
    )
    return replace(models[0], stages=stages)


def _declared_terminal(exploration: Exploration, states: Labels) -> Bools:
    if not exploration.description.terminal:
        return np.zeros(len(states), bool)
    return np.fromiter(map(exploration.description.is_terminal, states), bool, len(states))


def _digest(arrays: Iterable[NDArray[Any] | None]) -> bytes:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(len(array).to_bytes(8))
            digest.update(array.data)
    return digest.digest()
