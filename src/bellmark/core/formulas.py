"""Keeping a label in a CSV file from being run as a formula by a spreadsheet."""

import re

# Text that starts like this is written after an apostrophe, unless it is a plain number.
FORMULA_START = r"^'*\s*[-=+@]"
PLAIN_NUMBER = r"^[-+]?[0-9]+\.?[0-9]*([eE][-+]?[0-9]+)?$"


def unguarded(text: str) -> str:
    """Return the label that was written as this text."""
    return text[1:] if text.startswith("'") and re.match(FORMULA_START, text) else text
