"""Printing text and JSON, without Rich, which takes longer to load than a small solve."""

import json
import math
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

MAX_ROWS = 20

_PLAIN = (str, int, bool, type(None))
_MAX_CELL_WIDTH = 60


def number(value: float, digits: int = 8) -> str:
    return f"{value + 0.0:.{digits}g}"


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON: keys are text, an infinity is "Infinity" or "-Infinity", NaN is null."""
    try:
        print(json.dumps(result, allow_nan=False))
    except (TypeError, ValueError):  # Converting every value is slow, so do it only if needed.
        print(json.dumps(_to_json(result), allow_nan=False))


def print_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        print_line(f"{name:<{width}}  {number(value) if isinstance(value, float) else value}")


def print_rows(
    header: Sequence[str], rows: Iterable[Sequence[object]], write: Callable[[float], str] = number
) -> None:
    """Print aligned columns, with numbers to the right and nothing for None or NaN."""
    columns = []
    for heading, *cells in zip(header, *rows, strict=True):
        texts = [_cell(cell, write) for cell in [heading, *cells]]
        width = max(map(_width, texts))
        is_numeric = any(isinstance(cell, Real) for cell in cells)
        pads = (" " * (width - _width(text)) for text in texts)
        columns.append(
            [
                pad + text if is_numeric else text + pad
                for text, pad in zip(texts, pads, strict=True)
            ]
        )
    for line in zip(*columns, strict=True):
        print_line("  ".join(line).rstrip())


def print_more(hidden: int, remedy: str = "--out FILE writes them all.") -> None:
    """End a table that was cut short, if it was."""
    if hidden > 0:
        print_line(f"... and {hidden:,} more. {remedy}".rstrip())


def print_line(text: str = "") -> None:
    """Print a line that may hold any of the user's labels, safely in any locale."""
    encoding = sys.stdout.encoding or "utf-8"
    print(_escape_controls(text).encode(encoding, "backslashreplace").decode(encoding))


def _cell(cell: object, write: Callable[[float], str]) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else write(cell)
    text = "" if cell is None else _escape_controls(str(cell))
    return text if len(text) <= _MAX_CELL_WIDTH else text[: _MAX_CELL_WIDTH - 3] + "..."


def _escape_controls(text: str) -> str:
    """Escape control characters, which a terminal would act on."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def _to_json(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, float):
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return None if math.isnan(value) else value
    if isinstance(value, Mapping):
        return {str(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    import numpy as np

    return _to_json(value.tolist()) if isinstance(value, np.ndarray | np.generic) else str(value)
