"""The columns into which tuples split, in frames and in the files read back."""

from collections.abc import Collection

import numpy as np

from bellmark.core.labels import Labels

POLICY_HEADINGS = frozenset(
    {"time", "action", "value", "bias", "runner_up", "runner_up_loss", "probability"}
    | {"count", "survival"}
)


def part_names(name: str, labels: Labels, taken: Collection[str] = POLICY_HEADINGS) -> list[str]:
    """Return a heading for each part of the tuples, or none if the labels do not split.

    They split if all are tuples of one length. Named tuples give their field names.
    """
    first = labels[0] if len(labels) else None
    if not isinstance(first, tuple):
        return []
    if not isinstance(labels.items, np.ndarray) and not all(
        isinstance(label, tuple) and len(label) == len(first) for label in labels
    ):
        return []
    if fields := getattr(first, "_fields", None):
        return [f"{name}_{field}" if field in taken else field for field in fields]
    return [f"{name}_{part}" for part in range(len(first))]
