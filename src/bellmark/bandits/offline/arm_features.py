"""Reading the arms' features from a table, and finding a log's arms among them."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bellmark.bandits.checks import checked_arms
from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.offline.contexts import read_features
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label
from bellmark.core.system.dataframes import is_dataframe
from bellmark.io.reading.spellings import refuse_two_spellings, spelling_key
from bellmark.io.reading.table import read_table

ARM_HEADINGS = ["action", "item_id", "variant"]
_ROW_NUMBERS = re.compile(r"Unnamed: \d+")  # as pandas reads a column with no heading


def read_arms(arms: Any, heading: str | None = None) -> dict[Label, Features]:
    """Return each arm's features, from a list, a mapping, or a table with a row for each arm.

    `heading` is the log's own for its arms, which the table may use too.
    """
    if isinstance(arms, Mapping):
        return dict(zip(checked_arms(arms), arms.values(), strict=True))
    if not (isinstance(arms, str | os.PathLike) or is_dataframe(arms)):
        return {arm: {} for arm in checked_arms(arms)}
    aliases = {"arm": [*filter(None, [heading]), *ARM_HEADINGS]}
    table = read_table(arms, ["arm"], aliases=aliases, naming="the heading that the log has")
    labels, (codes,) = table.labels("arm")
    refuse_two_spellings(table, "arm", labels)
    if len(labels) < len(codes):
        row = int((codes != np.arange(len(codes))).argmax())
        raise ModelError(
            f"{table.where(row)}: the arm {labels[codes[row]]!r} has a row already. Keep one."
        )
    names = [name for name in table.other_headings if not _ROW_NUMBERS.fullmatch(name)]
    return dict(zip(labels, read_features(table, names), strict=True))


class ArmNames:
    """Finds an arm among others, where a file has turned its name into text."""

    def __init__(self, arms: Iterable[Label]) -> None:
        self._exact = {arm: arm for arm in arms}
        self._spelled = {spelling_key(arm): arm for arm in self._exact}

    def find(self, arm: Label) -> Label | None:
        if arm in self._exact:
            return self._exact[arm]
        found = self._spelled.get(spelling_key(arm))
        return None if isinstance(found, str) and isinstance(arm, str) else found
