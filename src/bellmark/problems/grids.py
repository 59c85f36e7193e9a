"""Grid worlds. A cell is (x, y) from 0 at the top left, unless a problem says otherwise."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import Annotated, Any

from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.parameter_limits import Limits
from bellmark.models.builders.functions import from_function
from bellmark.models.builders.maps.files import drawing_rows
from bellmark.models.builders.maps.occupancy_grid import STRAIGHT_MOVES as MOVES
from bellmark.problems.parameters import Number, Probability

Cell = tuple[int, int]
Outcomes = Iterator[tuple[float, Label, float]]
Side = Annotated[int, Limits(at_least=2, at_most=1000)]

ISLAND = """
    ..#....T
    ..#.##.!
    ....#...
    .##.!.#.
    ......#.
    S.#!....
"""


def maze(*, size: Side = 3, prize: Number = 100) -> MDP:
    """Cells are numbered from 1 at the top left. The top right one pays the prize and ends."""
    numbers = {(x, y): y * size + x + 1 for y in range(size) for x in range(size)}
    cells = {number: cell for cell, number in numbers.items()}

    def outcomes(number: int, move: str) -> Outcomes:
        if number == size:
            yield 1, "end", prize
        else:
            yield 1, numbers[_step(cells[number], MOVES[move], numbers)], 0

    model = from_function(
        outcomes,
        actions=list(MOVES),
        states=[*cells, "end"],
        start=numbers[0, size - 1],
        terminal=["end"],
        discount=0.9,
    )
    return replace(model, notes={"state_shape": {"row": size, "column": size}})


def gridworld(
    *, step_reward: Number = -0.04, slip: Probability = 0.2, prize: Number = 1, pit: Number = -1
) -> MDP:
    """Russell and Norvig's world, with their cells: (x, y) from (1, 1) at the bottom left."""
    cells = [(x, y) for y in (3, 2, 1) for x in (1, 2, 3, 4) if (x, y) != (2, 2)]
    exits = {(4, 3): prize, (4, 2): pit}

    def outcomes(cell: Cell, move: str) -> Outcomes:
        if cell in exits:
            yield 1, "end", exits[cell]
            return
        right, down = MOVES[move]
        for probability, heading in _headings((right, -down), slip):
            yield probability, _step(cell, heading, cells), step_reward

    return _on_cells(
        outcomes,
        actions=list(MOVES),
        states=[*cells, "end"],
        start=(1, 1),
        terminal=["end"],
        discount=1,
    )


def treasure(
    *,
    drawing: str = ISLAND,
    prize: Number = 10,
    danger: Number = -10,
    step_reward: Number = -0.1,
    slip: Probability = 0.2,
) -> MDP:
    """In the drawing, # is a block, T treasure, ! danger, S the start and . open ground."""
    marks = {
        (x, y): mark
        for y, row in enumerate(drawing_rows(drawing, "The drawing", marks=".#T!S"))
        for x, mark in enumerate(row)
        if mark != "#"
    }
    starts = [cell for cell, mark in marks.items() if mark == "S"]
    if not starts:
        raise ModelError("The drawing has no start. Mark a cell with S.")
    exits = {"T": prize, "!": danger}

    def outcomes(cell: Cell, move: str) -> Outcomes:
        if marks[cell] in exits:
            yield 1, "end", exits[marks[cell]]
            return
        for probability, heading in _headings(MOVES[move], slip):
            yield probability, _step(cell, heading, marks), step_reward

    return _on_cells(
        outcomes,
        actions=list(MOVES),
        states=[*marks, "end"],
        start=dict.fromkeys(starts, 1 / len(starts)),
        terminal=["end"],
        discount=0.95,
    )


def cliff(
    *, width: Side = 12, height: Side = 4, step_reward: Number = -1, fall_reward: Number = -100
) -> MDP:
    """The cliff lies between the bottom corners. A fall leads back to the start."""
    cells = dict.fromkeys((x, y) for y in range(height) for x in range(width))
    start, goal = (0, height - 1), (width - 1, height - 1)
    drop = {(x, height - 1) for x in range(1, width - 1)}

    def outcomes(cell: Cell, move: str) -> Outcomes:
        reached = _step(cell, MOVES[move], cells)
        yield (1, start, fall_reward) if reached in drop else (1, reached, step_reward)

    return _on_cells(
        outcomes,
        actions=list(MOVES),
        states=[cell for cell in cells if cell not in drop],
        start=start,
        terminal=[goal],
        discount=1,
    )


def blocking_maze(*, changed: bool = False, prize: Number = 1) -> MDP:
    """A wall has a gap at its right end, and once `changed`, at its left end instead.

    Both versions have the same states and actions, so training can continue across the change.
    """
    cells = [(x, y) for y in range(6) for x in range(9) if y != 3 or x in (0, 8)]
    open_cells = set(cells) - {(8, 3) if changed else (0, 3)}
    goal = (8, 0)

    def outcomes(cell: Cell, move: str) -> Outcomes:
        reached = _step(cell, MOVES[move], open_cells)
        yield 1, reached, prize if reached == goal else 0

    return _on_cells(
        outcomes, actions=list(MOVES), states=cells, start=(3, 5), terminal=[goal], discount=0.95
    )


def _on_cells(outcomes: Callable[[Cell, str], Outcomes], **keywords: Any) -> MDP:
    model = from_function(outcomes, **keywords)
    return replace(model, states=Labels("state", model.states.items, ["x", "y"]))


def _step(cell: Cell, heading: Cell, open_cells: Container[Cell]) -> Cell:
    """Return the next cell in a direction, or the same cell if a wall is in the way."""
    ahead = (cell[0] + heading[0], cell[1] + heading[1])
    return ahead if ahead in open_cells else cell


def _headings(heading: Cell, slip: float) -> list[tuple[float, Cell]]:
    """Return the intended direction and the two sideways slips, with their probabilities."""
    x, y = heading
    return [(1 - slip, heading), (slip / 2, (y, x)), (slip / 2, (-y, -x))]
