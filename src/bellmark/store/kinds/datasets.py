"""A dataset, as the contents of model.json and model.safetensors."""

from itertools import count
from typing import Any

from bellmark.core.learning.snapshot import Arrays
from bellmark.datasets.arrays import leaves, map_batch, template
from bellmark.datasets.dataset import Dataset
from bellmark.store.encoding.values import decode, encode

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
    return {"form": "dataset", **data}, arrays


def unpack_dataset(data: dict[str, Any], arrays: Arrays) -> Dataset:
    spaces = {name: decode(data[name]) for name in _SPACES.values()}

    def batch(name: str) -> Any:
        position = count()
        return map_batch(
            lambda _: arrays[f"{name}.{next(position)}"], template(spaces[_SPACES[name]])
        )

    return Dataset(
        **{name: arrays[name] for name in _FLAT},
        **{name: batch(name) for name in _SPACES},
        **spaces,
    )
