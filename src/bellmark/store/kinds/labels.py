"""labels.json: the states and actions, which a folder's model and policy share."""

from pathlib import Path
from typing import Any

import numpy as np

from bellmark.core.arrays import frozen
from bellmark.core.grid.nodes import GridStates
from bellmark.core.labels import Labels
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.learning.stored_names import loaded_fields, stored_fields
from bellmark.core.records import named_tuple
from bellmark.models.builders.maps.occupancy_grid import Cells, OccupancyGrid, Pose
from bellmark.models.grids.options import read_grid
from bellmark.store.encoding.values import decode, encode
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents

_DATA, _ARRAYS = "labels.json", "labels.safetensors"


def pack_labels(states: Labels, actions: Labels, contents: Contents) -> None:
    if _DATA in contents:
        return
    arrays: Arrays = {}
    both = {"states": states, "actions": actions}
    data = {name: _encode_labels(name, labels, arrays) for name, labels in both.items()}
    names = {name: found for name, labels in both.items() if (found := _encode_names(labels))}
    if isinstance(states, GridStates):
        contents.require_format(2)
        parts = [nodes if nodes is None else nodes.tolist() for nodes in states.grid.parts]
        data["grid"] = parts[0] if states.grid.is_scalar else parts
    contents.files[_DATA] = data | ({"parts": names} if names else {})
    if arrays:
        contents.files[_ARRAYS] = arrays


def unpack_labels(folder: Folder) -> tuple[Labels, Labels]:
    """Return the same objects on every call, since a policy recognises its model by them."""
    if _DATA not in folder.shared:
        data, arrays = folder.json(_DATA), folder.arrays(_ARRAYS) if _ARRAYS in folder else {}
        states, actions = [
            _with_names(_decode_labels(name, data[name], arrays), data.get("parts", {}).get(name))
            for name in ("states", "actions")
        ]
        folder.shared[_DATA] = _on_grid(states, data["grid"]) if "grid" in data else states, actions
    states, actions = folder.shared[_DATA]
    return states, actions


def _on_grid(labels: Labels, saved: list[Any]) -> GridStates:
    states = GridStates(read_grid(saved), labels)
    require(states.blocks and states.numbers.max() < len(states), "grid and states")
    return states


def _encode_names(labels: Labels) -> dict[str, Any] | None:
    """Describe the names that the labels do not hold themselves."""
    kind = labels.tuple_type
    if isinstance(labels, Cells) or not (labels.given_names or kind):
        return None
    return {"names": labels.names, "type": kind and ("" if labels.given_names else kind.__name__)}


def _with_names(labels: Labels, saved: dict[str, Any] | None) -> Labels:
    if saved is None:
        return labels
    names, kind = tuple(map(str, saved["names"])), saved["type"]
    require(len(set(names)) == len(names), "names of the parts")
    if kind is None:
        return Labels(labels.kind, labels.items, names)
    if kind == "":
        return labels.named(names)
    return Labels(labels.kind, labels.items, tuple_type=named_tuple(kind, names))


def _encode_labels(name: str, labels: Labels, arrays: Arrays) -> Any:
    if isinstance(labels, Cells):
        grid = labels.grid
        arrays["free"] = grid.free
        if grid.unknown is not None:
            arrays["unknown"] = grid.unknown
        pose = grid.pose and stored_fields(Pose, Pose(*map(float, grid.pose))._asdict())
        places = {"goals": encode(grid.goals), "starts": encode(grid.starts)}
        return {"map": {"name": Path(grid.name).name, "pose": pose, "moves": grid.moves, **places}}
    if isinstance(labels.items, np.ndarray):
        arrays[name] = labels.items
        return {"rows": name}
    return encode(labels.items)


def _decode_labels(name: str, data: Any, arrays: Arrays) -> Labels:
    if isinstance(data, dict) and "map" in data:
        saved = data["map"]
        grid = OccupancyGrid(
            name=saved["name"],
            free=arrays["free"],
            unknown=arrays.get("unknown"),
            pose=saved["pose"] and Pose(**loaded_fields(Pose, saved["pose"])),
            moves=saved["moves"],
            goals=decode(saved["goals"]),
            starts=decode(saved["starts"]),
        )
        return Cells(grid)
    is_rows = isinstance(data, dict) and "rows" in data
    return Labels(name.removesuffix("s"), frozen(arrays[name]) if is_rows else decode(data))
