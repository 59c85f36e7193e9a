"""A dataset, as the contents of model.json and model.safetensors."""

from itertools import count
from typing import Any

from bellmark.core.labels import Labels
from bellmark.core.learning.snapshot import Arrays
from bellmark.datasets.arrays import leaves, map_batch, template
from bellmark.datasets.dataset import Dataset
from bellmark.datasets.schema import Column, Columns, Schema
from bellmark.store.encoding.values import decode, encode
from bellmark.store.reader import entry

_FLAT = ("rewards", "terminated", "truncated")
_SPACES = {
    "observations": "observation_space",
    "next_observations": "observation_space",
    "actions": "action_space",
}


def pack_dataset(dataset: Dataset) -> tuple[dict[str, Any], Arrays]:
    data = {name: encode(getattr(dataset, name)) for name in _SPACES.values()}
    arrays = {name: getattr(dataset, name) for name in _FLAT}
    for name in _SPACES:
        arrays |= {f"{name}.{at}": it for at, it in enumerate(leaves(getattr(dataset, name)))}
    return {"form": "dataset", **data, "schema": schema_data(dataset.schema)}, arrays


def unpack_dataset(data: dict[str, Any], arrays: Arrays) -> Dataset:
    spaces = {name: decode(data[name]) for name in _SPACES.values()}

    def batch(name: str) -> Any:
        position = count()
        return map_batch(
            lambda _: arrays[f"{name}.{next(position)}"], template(spaces[_SPACES[name]])
        )

    given: dict[str, Any] = {name: arrays[name] for name in _FLAT}
    given |= {name: batch(name) for name in _SPACES}
    return Dataset(**given, **spaces).with_schema(schema_from(data.get("schema")))


def schema_data(schema: Schema | None) -> dict[str, Any] | None:
    if schema is None:
        return None
    return {
        "observation": list(map(_column_data, schema.observation.columns)),
        "action": list(map(_column_data, schema.action.columns)),
        "minimize": bool(schema.minimize),
    }


def schema_from(data: dict[str, Any] | None) -> Schema | None:
    if data is None:
        return None
    observation, action = (tuple(map(_column_from, data[it])) for it in ("observation", "action"))
    return Schema(Columns(observation), Columns(action), entry(data, "minimize", bool))


def _column_data(column: Column) -> dict[str, Any]:
    if (labels := column.labels) is None:
        return {"name": column.name, "size": column.size}
    items = labels.items if isinstance(labels.items, range | tuple) else tuple(map(tuple, labels))
    return {"name": column.name, "labels": encode(items), "parts": labels.names}


def _column_from(data: dict[str, Any]) -> Column:
    name = entry(data, "name", str)
    if "labels" not in data:
        return Column(name, size=data["size"])
    labels = Labels(name, decode(data["labels"]))
    return Column(name, labels.named(data["parts"]) if data["parts"] else labels)
