"""A key figure of a result."""

from typing import NamedTuple


class Card(NamedTuple):
    """It is shown at the top of a report, and as a row of a workbook's summary."""

    name: str
    figure: object
    meaning: str = ""
