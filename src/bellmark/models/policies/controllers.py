"""Reading a user's policy for a partially observed model as a finite controller."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.core.controller import ANY, FiniteController, Graph
from bellmark.core.errors import BellmarkError, ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.pomdp import POMDP
from bellmark.io.reading.table import InputTable, TableFile


def fixed_action(pomdp: POMDP, action: Label) -> FiniteController:
    graph = Graph(*np.array([[pomdp.actions.index(action)], [0], [ANY], [0]]))
    return FiniteController.of(graph, pomdp.actions, pomdp.observations)


def by_last_observation(pomdp: POMDP, mapping: Mapping[Label, Any]) -> FiniteController:
    """Return the controller with a node for each observation. The key None is the first step's."""
    if None not in mapping:
        raise BellmarkError(
            "A mapping gives the action for each last observation, and this one has none for the "
            "first step, before anything is observed. Add the key None, or in a table a row with "
            f"an empty observation. The observations are {pomdp.observations!r}."
        )
    keys = [None, *(key for key in mapping if key is not None)]
    seen = np.array([*map(pomdp.observations.index, keys[1:])], np.int64)
    target = np.arange(1, len(keys))
    if None in pomdp.observations.items:
        seen, target = np.append(seen, pomdp.observations.index(None)), np.append(target, 0)
    action = np.array([pomdp.actions.index(mapping[key]) for key in keys])
    graph = Graph(action, np.full(len(seen), ANY), seen, target)
    return FiniteController.of(graph, pomdp.actions, pomdp.observations, Labels("node", keys))


def read_controller(source: Any, pomdp: POMDP) -> FiniteController:
    """Read `observation` and `action`, and for a policy with memory `node` and `next_node`."""
    table = TableFile.of(source).read(["observation", "action"], ["node", "next_node"])
    if ("node" in table) != ("next_node" in table):
        raise ModelError(f"{table.name} needs both the columns 'node' and 'next_node', or neither.")
    seen = _cells(table, "observation", pomdp.observations, allow_empty=True)
    actions = _cells(table, "action", pomdp.actions)
    if "node" not in table:
        mapping: dict[Label, Label] = {}
        for row, (observation, action) in enumerate(zip(seen, actions, strict=True)):
            _set_once(mapping, observation, action, table, row)
        return by_last_observation(pomdp, mapping)
    names, (codes,) = table.labels("node")
    targets = _cells(table, "next_node", Labels("node", names), allow_empty=True)
    taken: dict[Label, Label] = {}
    edges: dict[Label, dict[Label, Label]] = {name: {} for name in names}
    for row, code in enumerate(codes.tolist()):
        _set_once(taken, names[code], actions[row], table, row)
        if targets[row] is not None:
            key = ... if seen[row] is None else seen[row]
            _set_once(edges[names[code]], key, targets[row], table, row)
    return FiniteController({name: (taken[name], edges[name]) for name in names})


def _cells(table: InputTable, column: str, known: Labels, allow_empty: bool = False) -> list[Label]:
    positions = table.positions(column, known, allow_empty)
    return [None if at < 0 else known[at] for at in positions.tolist()]


def _set_once(
    found: dict[Label, Label], key: Label, value: Label, table: InputTable, row: int
) -> None:
    if found.setdefault(key, value) != value:
        raise ModelError(
            f"{table.where(row)}: this row gives {value!r} where an earlier one gave "
            f"{found[key]!r}. Keep one of them."
        )
