"""The manifest's keys for the accuracy of a result on a grid."""

from typing import Any

from bellmark.core.results.grid_accuracy import GridAccuracy, GridEnd, SavedGridAccuracy
from bellmark.store.encoding.values import decode, encode


def accuracy_data(accuracy: GridAccuracy | None) -> dict[str, Any]:
    return {} if accuracy is None else accuracy.fields() | {"grid_error": encode(accuracy.error)}


def accuracy_from(manifest: dict[str, Any]) -> GridAccuracy | None:
    if "grid_error" not in manifest:
        return None
    ends = tuple(
        GridEnd(str(end["part"]), *(float(end[name]) for name in GridEnd._fields[1:]))
        for end in manifest["grid_ends"]
    )
    return SavedGridAccuracy(float(decode(manifest["grid_error"])), ends)
