"""A policy's table as people read it: sorted by state, and in the model's own words."""

import re
from itertools import takewhile

import numpy as np
import polars as pl

from bellmark.core.arrays import Floats
from bellmark.core.mdp import MDP
from bellmark.core.system.forks import fork_safe

_NUMBER = re.compile(r"(?:(?<![\w.])-)?\d+(?:\.\d+)?(?:e[-+]\d+)?")
_AFTER_STATE = ("action", "baseline_action", "count", "value")
_FEW_WORDS = 12  # So few, as in low, medium and high, are best left in the model's order.


def sorted_by_state(frame: pl.DataFrame, sorts_words: bool = True) -> pl.DataFrame:
    """Sort by the state's parts, with numbers as numbers. A state's own rows keep their order."""
    leading = takewhile(lambda name: name not in _AFTER_STATE, frame.columns)
    names = [name for name in leading if name not in ("time", "last_time", "model")]
    if not names:
        return frame
    names.sort(key=lambda name: name == "state")  # Beside its parts, the whole only breaks ties.
    order = np.lexsort([_sort_key(frame[name], sorts_words) for name in reversed(names)])
    return fork_safe(_take)(frame, order.tolist())


def own_headings(mdp: MDP) -> dict[str, str]:
    """Return the model's own words for the columns that have a standard heading."""
    values = ["value", "value_low", "value_high", "best_value"] if mdp.minimize else []
    words = {name: name.replace("value", "cost") for name in values}
    for kind in ("state", "action"):
        if len(names := mdp.notes.get(f"{kind}_parts", ())) == 1:
            words[kind] = str(names[0])
    if "action" in words:
        words["best_action"] = f"best {words['action']}"
    return words


def in_own_words(frame: pl.DataFrame, mdp: MDP | None) -> pl.DataFrame:
    """Rename the columns that have a standard heading, unless that would repeat a name."""
    words, names = own_headings(mdp) if mdp else {}, frame.columns
    for at, name in enumerate(names):
        if words.get(name, name) not in names:
            names[at] = words[name]
    return pl.DataFrame([column.alias(name) for column, name in zip(frame, names, strict=True)])


def _take(frame: pl.DataFrame, rows: list[int]) -> pl.DataFrame:
    return frame[rows]


def _sort_key(column: pl.Series, sorts_words: bool) -> Floats:
    if column.dtype.is_numeric():
        return np.asarray(column.to_numpy())
    cells = list(map(str, column))
    words = {text: tuple(_NUMBER.split(text.casefold())) for text in cells}
    forms = list(dict.fromkeys(words.values()))
    forms = sorted(forms) if sorts_words and len(forms) > _FEW_WORDS else forms
    place = {form: at for at, form in enumerate(forms)}
    ordered = sorted(words, key=lambda it: (place[words[it]], *map(float, _NUMBER.findall(it))))
    rank = {text: at for at, text in enumerate(ordered)}
    return np.array([rank[text] for text in cells], float)
