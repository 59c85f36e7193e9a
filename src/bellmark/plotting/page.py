"""A self-contained HTML page, with no external files and no scripts.

The markup is built as a tree, so the user's text is always escaped.
"""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

import polars as pl
from matplotlib.figure import Figure

from bellmark.core.number_text import column_texts, format_value, rounded_text
from bellmark.core.results.card import Card
from bellmark.plotting.style import FAINT, INK, MUTED, PALETTE

MAX_ROWS = 1_000
_FEW_ROWS = 15  # Longer tables scroll.
_PIXELS_PER_INCH = 96
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = f"""
body {{ font: 15px/1.5 system-ui, sans-serif; color: {INK}; background: white;
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
h1 {{ font-size: 1.6rem; line-height: 1.25; margin: 0 }}
h2 {{ font-size: 1.15rem; margin: 2.2rem 0 .7rem; border-bottom: 1px solid {FAINT} }}
p, small, summary, .cards dt, .facts dt {{ color: {MUTED} }}
p {{ margin: .4rem 0 }}
dd {{ margin: 0 }}
img {{ display: block; max-width: 100%; height: auto; margin: 1rem 0 }}
summary {{ cursor: pointer }}
.cards {{ display: flex; flex-wrap: wrap; gap: .8rem; margin: 1.4rem 0 }}
.cards div {{ flex: 1 1 12rem; min-width: 0; padding: .6rem .9rem; background: #f5f7fa;
  border-left: 3px solid {PALETTE[0]} }}
.cards strong {{ display: block; font-size: 1.4rem; line-height: 1.3 }}
.rule {{ font-size: 1.15rem; margin: .6rem 0; padding: .7rem .9rem; background: #f5f7fa;
  border-left: 3px solid {PALETTE[0]} }}
.facts {{ display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: .15rem 1.5rem }}
.rows {{ overflow: auto; margin: .6rem 0 }}
.long {{ max-height: 30rem }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th {{ position: sticky; top: 0; background: white; box-shadow: inset 0 -2px {FAINT} }}
th {{ white-space: nowrap }}
th, td {{ padding: .25rem .8rem; text-align: left; vertical-align: top }}
td {{ border-bottom: 1px solid {FAINT}; white-space: pre-wrap; max-width: 28rem }}
.number {{ text-align: right }}
td.number {{ white-space: pre }}
@media print {{ .long {{ max-height: none }} h2 {{ break-after: avoid }} }}
"""


class Page:
    def __init__(self, title: str, subtitle: str) -> None:
        self._root = Element("html", lang="en")
        head = SubElement(self._root, "head")
        SubElement(head, "meta", charset="utf-8")
        SubElement(
            head,
            "meta",
            {"http-equiv": "Content-Security-Policy", "content": _CONTENT_SECURITY_POLICY},
        )
        SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
        SubElement(head, "link", rel="icon", href="data:,")
        _add(head, "title", title)
        _add(head, "style", _STYLE)
        self._body = SubElement(self._root, "body")
        _add(self._body, "h1", title)
        self.note(subtitle)

    def heading(self, text: str) -> None:
        _add(self._body, "h2", text)

    def note(self, text: str) -> None:
        _add(self._body, "p", text)

    def lines(self, lines: Sequence[str]) -> None:
        """Show a rule's lines, set apart from the text."""
        block = _add(self._body, "div", css_class="rule")
        for line in lines:
            _add(block, "div", line)

    def cards(self, cards: Sequence[Card]) -> None:
        if not cards:
            return
        row = _add(self._body, "dl", css_class="cards")
        for name, figure, meaning in cards:
            card = _add(row, "div")
            _add(card, "dt", name)
            text = f"{figure:,}" if type(figure) is int else format_value(figure)
            _add(detail := _add(card, "dd"), "strong", text)
            _add(detail, "small", meaning)

    def fields(self, fields: Mapping[str, object]) -> None:
        listing = _add(self._body, "dl", css_class="facts")
        for name, value in fields.items():
            if value is not None:
                _add(listing, "dt", name)
                _add(listing, "dd", setting_text(value))

    def picture(self, figure: Figure) -> None:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=2 * _PIXELS_PER_INCH, metadata={"Software": None})
        width, height = (str(round(side * _PIXELS_PER_INCH)) for side in figure.get_size_inches())
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        title = _escape_unprintable(figure.get_suptitle())
        SubElement(self._body, "img", src=source, alt=title, width=width, height=height)

    def table(
        self, frame: pl.DataFrame, folded_as: str | None = None, numeric: Sequence[str] = ()
    ) -> None:
        """Show a DataFrame's first rows. `numeric` names text columns to align like numbers."""
        container = self._body
        if folded_as is not None:
            _add(container := _add(container, "details"), "summary", folded_as)
        frame, rows = frame.head(MAX_ROWS), frame.height
        css_classes = [
            "number" * (column.dtype.is_numeric() or column.name in numeric) for column in frame
        ]
        table = _add(
            _add(container, "div", css_class="rows" + " long" * (rows > _FEW_ROWS)), "table"
        )
        header, body = _add(_add(table, "thead"), "tr"), _add(table, "tbody")
        for name, css_class in zip(frame.columns, css_classes, strict=True):
            _add(header, "th", name.replace("_", " "), css_class)
        for cells in zip(*map(_cell_texts, frame), strict=True):
            row = _add(body, "tr")
            for cell, css_class in zip(cells, css_classes, strict=True):
                _add(row, "td", cell, css_class)
        if rows > MAX_ROWS:
            _add(container, "p", f"These are the first {MAX_ROWS:,} of {rows:,} rows.")

    def html(self) -> str:
        return f"<!doctype html>\n{tostring(self._root, encoding='unicode', method='html')}\n"


def setting_text(value: object) -> str:
    return rounded_text(value) if isinstance(value, float) else str(value)


def _cell_texts(column: pl.Series) -> list[str]:
    if column.dtype.is_float():
        return column_texts(column.to_numpy())
    return list(map(format_value, column))


def _add(parent: Element, tag: str, text: str = "", css_class: str = "") -> Element:
    element = SubElement(parent, tag, {"class": css_class} if css_class else {})
    element.text = _escape_unprintable(text)
    return element


def _escape_unprintable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
