"""Rounding bounds for display."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal


def rounded_up(bound: float, digits: int = 2) -> float:
    """Round up to some significant digits, so that the result is still a bound."""
    return float(Context(digits, ROUND_CEILING).create_decimal(repr(float(bound))))


def range_text(lower: float, upper: float) -> str:
    """Write "lower to upper", rounded outward to show two digits of the gap, or eight in all."""
    size = max(abs(lower), abs(upper))
    if not 0 < size < math.inf:
        return f"{lower + 0.0:g} to {upper + 0.0:g}"
    place = math.floor(math.log10(max(min(upper - lower, size / 10), 1e-6 * size))) - 1
    low, high = (
        Decimal(end).quantize(Decimal(10) ** place, rounding) + 0
        for end, rounding in [(lower, ROUND_FLOOR), (upper, ROUND_CEILING)]
    )
    form = "f" if -12 < place < 12 else "g"
    return f"{low:{form}} to {high:{form}}"
