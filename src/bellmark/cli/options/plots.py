"""The option that selects the states over which a policy is drawn."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bellmark.cli.options.problem import grouped_assignments
from bellmark.core.errors import BellmarkError

if TYPE_CHECKING:
    from bellmark.core.mdp import MDP

AtOption = Annotated[
    list[str] | None,
    Option(
        metavar="PART=VALUE",
        help="Draw the policy where a part of the state has this value. Repeatable.",
        show_default=False,
    ),
]


def read_at(
    texts: list[str] | None, mdp: "MDP | None" = None, is_drawn: bool = True
) -> dict[str, Any] | None:
    """Return `--at` as `plot` takes it. With a model, check it before any work is done."""
    if not texts:
        return None
    if not is_drawn:
        raise BellmarkError("--at chooses what a picture shows. Add --plot FILE, or leave it out.")
    at = {
        name: [value.strip() for value in given.split(",")] if isinstance(given, str) else given
        for name, given in grouped_assignments("--at", texts).items()
    }
    if mdp is not None:
        from bellmark.plotting.mdp.slices import slice_states

        slice_states(mdp, at)
    return at
