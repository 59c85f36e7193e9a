"""Loading a problem that `save` wrote, and changing the start of one that is already built."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP
from bellmark.core.system.paths import MANIFEST
from bellmark.models.grids.dynamics import with_start


def is_saved(path: Path) -> bool:
    return os.path.isfile(path / MANIFEST)  # noqa: PTH113  (Path's raises if it may not look.)


def load_problem(path: Path, options: Mapping[str, Any]) -> Any:
    """Return the model, bandit problem or dataset in a folder."""
    from bellmark.store.dispatch import load_folder
    from bellmark.store.reader import read_manifest

    if (kind := read_manifest(path)["kind"]) != "model":
        raise BellmarkError(
            f"{path} holds a saved {kind}, which is not a problem. Give the problem itself, or a "
            "folder from save(model, path)."
        )
    for name in sorted(options.keys() - {"start"}):
        raise BellmarkError(f"{path} is already built, so it cannot take {name}. Leave it out.")
    return starting_from(load_folder(path), options.get("start"), str(path))


def starting_from(problem: Any, start: Any, name: str) -> Any:
    """Return a model with another start or first belief, or any problem as it is for None."""
    if start is None:
        return problem
    if isinstance(problem, POMDP):
        from bellmark.models.assemble.observations import check_observable

        check_observable(mdp := with_start(problem.mdp, start))
        return replace(problem, mdp=mdp)
    if not isinstance(problem, MDP):
        raise BellmarkError(f"{name} is not a model, so its start cannot be changed. Leave it out.")
    return with_start(problem, start)
