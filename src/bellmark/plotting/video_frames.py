"""Frames of a video, for environments that have no pictures of their own."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from bellmark.core.mdp import MDP
from bellmark.io.writing.video import Frame
from bellmark.models.builders.maps.occupancy_grid import BLOCKED
from bellmark.plotting.mdp.layout import find_grid
from bellmark.plotting.style import ACCENT, FAINT, INK

_SIDE = 480  # pixels, about
_MIN_RADIUS = 3
_FONT_SIZE, _LINE_HEIGHT, _MIN_COLUMNS = 16, 20, 40
_ESCAPE = re.compile(r"\x1b\[([\d;]*)m")
_BACKGROUND = re.compile(r"(^|;)(4|10)[0-7](;|$)")


def grid_painter(mdp: MDP) -> Callable[[int], Frame] | None:
    """Return a function that draws a state on the model's grid, if its states are cells."""
    if mdp.grid is not None or (grid := find_grid(mdp)) is None:
        return None
    numbers, (rows, columns) = grid.numbers[grid.window], grid.window
    kinds = np.where(numbers == BLOCKED, 2, mdp.is_terminal[numbers])
    colours = np.array([ImageColor.getrgb(it) for it in ("white", FAINT, INK)], np.uint8)
    cell = max(_SIDE // max(grid.extent), 1)
    board = colours[kinds].repeat(cell, axis=0).repeat(cell, axis=1)
    radius = max(0.35 * cell, _MIN_RADIUS)

    def paint(state: int) -> Frame:
        image = Image.fromarray(board)
        if grid.cells[state, 0] != BLOCKED:
            x, y = (grid.cells[state] - (columns.start, rows.start) + 0.5) * cell
            ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius, y + radius), ACCENT)
        return np.asarray(image)

    return paint


def text_frame(text: str) -> Frame:
    """Draw terminal text. A coloured background, which often marks the agent, is kept."""
    lines, font = _ESCAPE.sub("", text).split("\n"), _font()
    width = font.getlength("m")
    size = round(width * (max(_MIN_COLUMNS, *map(len, lines)) + 2)), _LINE_HEIGHT * (len(lines) + 2)
    image = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(image)
    for row, line in enumerate(text.split("\n"), 1):
        x, y, parts = width, row * _LINE_HEIGHT, _ESCAPE.split(line)
        for codes, part in zip(["", *parts[1::2]], parts[::2], strict=True):
            is_marked, end = _BACKGROUND.search(codes), x + width * len(part)
            if is_marked:
                draw.rectangle((x, y, end, y + _LINE_HEIGHT), ACCENT)
            draw.text((x, y), part, "white" if is_marked else INK, font)
            x = end
    return np.asarray(image)


@cache
def _font() -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSansMono.ttf")
    return ImageFont.truetype(str(path), _FONT_SIZE)
