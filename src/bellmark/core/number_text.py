"""Rounding numbers for people to read."""

import math

import numpy as np

from bellmark.core.arrays import Floats

_COLUMN_DIGITS, _MAX_DECIMALS = 4, 8
_NOISE = 1e-12


def rounded_text(number: float, digits: int = 4) -> str:
    """Write a setting, such as a discount. Just below 1, the gap to 1 keeps its digits too."""
    if 1 <= abs(number) < 1e15:
        digits = max(digits, len(str(int(abs(number)))) + 2)
    if 0.9 < number < 1:
        digits = max(digits, 2 - math.floor(math.log10(1 - number)))
    return repr(float(f"{number + 0.0:.{digits}g}")).removesuffix(".0")


def format_value(value: object, digits: int = 5) -> str:
    """Write any value. A float has about `digits` significant digits, and all its whole part."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        text = f"{value:,.0f}"
    else:
        text = f"{value + 0.0:,.{digits}g}"
    if text == "1" and value < 1 - _NOISE:
        text = rounded_text(value)
    return text.replace("-", "−")


def column_decimals(numbers: Floats) -> int | None:
    """Return the decimal places that suit a column, or None if it needs exponents."""
    numbers = numbers[np.isfinite(numbers)]
    sizes = np.abs(numbers)
    if not len(sizes := sizes[sizes > _NOISE * sizes.max(initial=0.0)]):
        return 0
    typical = float(np.median(sizes))
    if not 10.0**-_COLUMN_DIGITS <= typical < 1e15:
        return None
    # Large numbers that differ little need more digits to tell them apart.
    if (spread := float(np.ptp(numbers))) > 1e-6 * typical:
        typical = min(typical, 100 * spread)
    most = min(max(_COLUMN_DIGITS - 1 - math.floor(math.log10(typical)), 0), _MAX_DECIMALS)
    shown = np.round(numbers, most)
    return next(it for it in range(most + 1) if np.array_equal(np.round(shown, it), shown))


def misleads(number: float, decimals: int) -> bool:
    """Say whether these decimal places would show a small number as 0, or one below 1 as 1."""
    return number < 1 and _NOISE < min(abs(number), 1 - number) <= 0.5 * 10.0**-decimals


def column_texts(numbers: Floats) -> list[str]:
    """Write numbers with the same decimal places, so that they line up. NaN is left blank."""
    decimals = column_decimals(numbers)
    return [
        format_value(number, 2 if decimals is not None else _COLUMN_DIGITS)
        if decimals is None or not abs(number) < 1e15 or misleads(number, decimals)
        else f"{round(number, decimals) + 0.0:,.{decimals}f}".replace("-", "−")
        for number in numbers.tolist()
    ]
