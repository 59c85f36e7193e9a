"""A growing table's layout as plain values, from which a blank table of that layout is made."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.core.snapshot import Arrays, filled
from bellmark.tabular.config import Tabular
from bellmark.tabular.discovery import Coder, Discovery, LabelCoder
from bellmark.tabular.learner import Task
from bellmark.tabular.tiles import Grid, TileCoder

_TASK = ("discount", "sign", "centres", "excursions", "tilings")


def task_facts(task: Task) -> dict[str, Any]:
    return {name: getattr(task, name) for name in _TASK}


def task_from(config: Tabular, facts: Mapping[str, Any]) -> Task:
    return Task(config=config, **{name: facts[name] for name in _TASK})


def outline(discovery: Discovery) -> dict[str, Any]:
    facts = task_facts(discovery.task) | {
        "size": discovery.size,
        "entries": discovery.entries,
        "states": tuple(discovery.numbers),
        "pair_action": np.array(discovery.pair_action, np.uint32),
    }
    coder = discovery.coder
    if isinstance(coder, TileCoder):
        spans, counts, _ = coder.grid
        return facts | {"spans": spans, "counts": counts, "action_count": coder.action_count}
    assert isinstance(coder, LabelCoder)
    cells: dict[Any, int] = {}
    slots = [(cells.setdefault(cell, len(cells)), action) for cell, action in coder.slots]
    return facts | {"cells": tuple(cells), "slots": np.array(slots, np.uint32).reshape(-1, 2)}


def blank_discovery(config: Tabular, facts: Mapping[str, Any]) -> Discovery:
    discovery = Discovery(task_from(config, facts), _coder(facts), seed=0)
    discovery.size, discovery.entries = facts["size"], facts["entries"]
    discovery.learner = discovery.task.start(0, discovery.size, discovery.entries)
    discovery.numbers = {key: number for number, key in enumerate(facts["states"], 1)}
    discovery.pair_action = facts["pair_action"].tolist()
    return discovery


def restored_discovery(config: Tabular, facts: Mapping[str, Any], arrays: Arrays) -> Discovery:
    discovery = blank_discovery(config, facts)
    discovery.learner = filled(discovery.learner, arrays)
    return discovery


def _coder(facts: Mapping[str, Any]) -> Coder:
    if "spans" in facts:
        tiles = TileCoder(Grid(facts["spans"], facts["counts"], facts["tilings"]))
        tiles.action_count = facts["action_count"]
        return tiles
    labels, cells, slots = LabelCoder(), facts["cells"], facts["slots"].tolist()
    labels.slots = {(cells[cell], action): slot for slot, (cell, action) in enumerate(slots)}
    return labels
