"""Choose a picture for a model or a result."""

from typing import Any

from matplotlib.figure import Figure

from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.mdp import MDP
from bellmark.core.solution import Solution
from bellmark.show.convergence import draw_convergence, draw_sweeps
from bellmark.show.diagram import MOST_ACTIONS, draw_diagram
from bellmark.show.files import PathLike, check_output, written_whole
from bellmark.show.grid import draw_grid
from bellmark.show.policy import draw_policy, has_axes
from bellmark.show.scene import Scene, weights_of
from bellmark.show.transitions import draw_transitions
from bellmark.show.values import draw_values

PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")

_OF_STATES = {
    "grid": draw_grid,
    "policy": draw_policy,
    "diagram": draw_diagram,
    "values": draw_values,
    "transitions": draw_transitions,
}
KINDS = (*_OF_STATES, "convergence", "sweeps")
_FEW_STATES = 10


def plot(result: Any, kind: str | None = None) -> Figure:
    """Draw a model or a result on a new figure, which pyplot knows nothing of.

    Args:
        result: An `MDP`, or what a verb returned.
        kind: One of `KINDS`. By default, the one that suits the states.
    """
    if kind is not None and kind not in KINDS:
        raise BellmarkError(
            f"There is no kind of picture {kind!r}.{suggestion(kind, KINDS)} "
            f"The kinds are {', '.join(KINDS)}."
        )
    scene = _scene(result)
    if kind in ("convergence", "sweeps"):
        if not isinstance(result, Solution):
            raise BellmarkError(f"Only a solution has {kind} to show. Plot what solve returns.")
        return draw_convergence(result) if kind == "convergence" else draw_sweeps(result, scene)
    return _OF_STATES[kind or _suitable_kind(scene)](scene)


def save_plot(result: Any, path: PathLike, kind: str | None = None) -> None:
    """Write a picture whole or not at all, in the format that the file's name gives."""
    check_output(path, PICTURE_SUFFIXES)
    figure = plot(result, kind)
    with written_whole(path) as draft:
        figure.savefig(draft, dpi=150)


def _scene(result: Any) -> Scene:
    if isinstance(result, MDP):
        return Scene.of_model(result)
    if isinstance(result, Solution):
        return Scene.of_result(result, "Optimal policy", weights_of(result.mdp, result.pairs))
    raise BellmarkError(
        f"Cannot plot a {type(result).__name__}. Give an MDP, or what solve, evaluate, learn or "
        "compare returns."
    )


def _suitable_kind(scene: Scene) -> str:
    mdp, has_policy = scene.mdp, scene.weights is not None
    if scene.grid is not None:
        return "grid"
    is_few = len(mdp.states) <= _FEW_STATES
    if not has_policy:
        return "diagram" if is_few and len(mdp.actions) <= MOST_ACTIONS else "transitions"
    is_numeric = not all(part.categories for part in scene.parts)
    if is_few and not (is_numeric and len(mdp.states) > 5):
        return "diagram"
    return "policy" if has_axes(scene) and (is_numeric or len(scene.parts) == 2) else "values"
