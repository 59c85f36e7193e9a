"""Checking dicts of features, and numbering their names and categories."""

import math
from collections.abc import Iterable, KeysView, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bellmark.bandits.state import LARGEST
from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label

Features = Mapping[str, Any]
CONSTANT, UNSEEN = 1, 2  # the codes of the intercept, and of a category with no code yet
_FIRST_CODE = 3
_PLAIN_NUMBERS = {float, int, bool, np.float64}


class Entry(NamedTuple):
    of_arm: bool  # or else of the context
    name: str
    category: str | None  # None for a number


@dataclass(slots=True)
class Encoded:
    """The features of a context, followed by those of each arm."""

    codes: Integers  # [features]: negative for a number
    values: Floats  # [features]: 1 for a category
    ends: Integers  # where the context's features end and, if arms have features, each arm's

    def of_arm(self, index: int) -> "Encoded":
        """Return the features of the context and of one arm."""
        end = self.ends.item
        if end(0) == len(self.codes):
            return self
        kept = np.array([*range(end(0)), *range(end(index), end(index + 1))], np.int64)
        return Encoded(self.codes[kept], self.values[kept], np.array([end(0), len(kept)], np.int64))


class NewEntries:
    """What a vocabulary lacks. It is added only once all of a call's input has been checked."""

    def __init__(self, names: dict[tuple[bool, str], Entry] | None = None) -> None:
        self.names = {} if names is None else names  # The rows of a batch share these.
        self.categories: list[Entry] = []


class Vocabulary:
    """A feature is a number or a category, and stays what it first was."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.has_arm_features = False
        # For the context and for arms: a number's code, or the codes of a feature's categories.
        self._codes: tuple[dict[Any, Any], dict[Any, Any]] = {}, {}
        # The names and encoding of the latest context that held only known numbers.
        self._numeric: tuple[list[str], Encoded] | None = None

    def context_names(self) -> KeysView[str]:
        return self._codes[False].keys()

    def add(self, entries: Iterable[Sequence[Any]]) -> None:
        for entry in map(Entry._make, entries):
            names, code = self._codes[entry.of_arm], _FIRST_CODE + len(self.entries)
            if entry.category is None:
                given = names.setdefault(entry.name, -code)
            else:
                given = names.setdefault(entry.name, {}).setdefault(entry.category, code)
            if abs(given) == code:
                self.entries.append(entry)
                self.has_arm_features |= entry.of_arm

    def encode(
        self,
        context: Features,
        arms: Sequence[Label],
        features: Sequence[Features],
        new: NewEntries,
    ) -> Encoded:
        """Check and encode features, and note in `new` those that have no code."""
        if not features and self._numeric and list(context) == self._numeric[0]:
            last, numbers = self._numeric[1], list(context.values())
            if _are_valid(numbers):  # This saves the loop below.
                return Encoded(last.codes, np.array(numbers, float), last.ends)
        codes: list[int] = []
        values: list[float] = []
        ends: list[int] = []
        names = self._codes[False]
        for given in context, *features:
            for name, value in given.items():
                code, kind = names.get(name), type(value)
                if kind is str and type(code) is dict and value in code:
                    code, value = code[value], 1.0
                elif not (kind in _PLAIN_NUMBERS and type(code) is int and abs(value) <= LARGEST):
                    if value is None and isinstance(name, str):
                        continue
                    try:
                        code, value = self._encode_other(bool(ends), name, value, new)
                    except BellmarkError as error:
                        owner = f"arm {arms[len(ends) - 1]!r}" if ends else "the context"
                        raise BellmarkError(
                            f"The feature {name!r} of {owner} is {value!r:.80}{error}"
                        ) from None
                codes.append(code)
                values.append(value)
            ends.append(len(codes))
            names = self._codes[True]
        encoded = Encoded(np.array(codes, np.int64), np.array(values, float), np.array(ends))
        if not features and len(context) == len(codes) > 0 and max(codes) <= -_FIRST_CODE:
            self._numeric = list(context), encoded
        return encoded

    def encode_adding(self, context: Features, arm: Label, features: Sequence[Features]) -> Encoded:
        """Encode features whose names are known, having given a code to each new category."""
        encoded = self.encode(context, [arm], features, new := NewEntries())
        if not new.categories:
            return encoded
        self.add(new.categories)
        return self.encode(context, [arm], features, new)

    def _encode_other(
        self, of_arm: bool, name: Any, value: Any, new: NewEntries
    ) -> tuple[int, float]:
        """Encode a new feature or a value of a rare type. An error continues the caller's text."""
        if not isinstance(name, str):
            raise BellmarkError(". Name each feature with text.")
        if isinstance(value, str):
            entry = Entry(of_arm, str(name), str.__str__(value))
        elif isinstance(value, Real | Decimal | np.bool_):
            entry = Entry(of_arm, str(name), None)
            # A huge integer has no float, and a float32 cannot be compared with a huge float.
            if not abs(value if isinstance(value, int) else float(value)) <= LARGEST:
                raise BellmarkError(
                    f". A number must be finite, and no larger in size than {LARGEST:g}. "
                    "Give None for a missing value."
                )
        else:
            raise BellmarkError(". It must be a number, text for a category, or None if missing.")
        if (code := self._codes[of_arm].get(name)) is None:
            was_number = new.names.setdefault((of_arm, name), entry).category is None
        else:
            was_number = type(code) is int
        if was_number != (entry.category is None):
            raise BellmarkError(
                f", but earlier it was {'a number' if was_number else 'a category (text)'}. "
                "Keep to one type, or give the feature a new name."
            )
        if was_number:
            return code or -UNSEEN, float(value)
        if (known := (code or {}).get(entry.category)) is None:
            new.categories.append(entry)
        return known or UNSEEN, 1.0


def _are_valid(numbers: list[Any]) -> bool:
    try:
        return _PLAIN_NUMBERS.issuperset(map(type, numbers)) and math.hypot(*numbers) <= LARGEST
    except OverflowError:
        return False
