"""Saving a model or a result to a folder, and loading it again."""

import os
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.results.run import Checkpoint, Run
from bellmark.core.results.solution import Solution
from bellmark.core.system.paths import PathLike
from bellmark.store.dispatch import load_folder, save_folder


def save(thing: Any, path: PathLike) -> None:
    """Save a model, a result, a policy, an `Agent` or a `Bandit` to a folder, in open formats.

    The write is atomic. It replaces a saved object of the same kind, but never a run, a
    comparison or a folder that holds other files.
    """
    if isinstance(thing, str | os.PathLike):
        raise BellmarkError(f"{thing!r} is a name. Call save(thing, path), with the path second.")
    save_folder(thing.policy if isinstance(thing, Checkpoint) else thing, path)


def load(path: PathLike, *, network: Any = None, actions: Any = None) -> Any:
    """Load a folder written by `save` or `learn(out=)`. A run loads from its latest checkpoint.

    Loading never runs code from the folder, so pass any code of your own again.

    Args:
        path: The folder.
        network: The custom `Network` that a deep run was trained with, if any.
        actions: An `Agent`'s function from a state to its legal actions, if it had one.
    """
    loaded = load_folder(path, network=network, actions=actions)
    if isinstance(loaded, Run):
        from bellmark.training.assess import for_user

        return for_user(loaded)
    if isinstance(loaded, Solution) and loaded.mdp.is_estimated:
        from bellmark.exact.evaluation.resampling import with_resampler

        return with_resampler(loaded)
    return loaded
