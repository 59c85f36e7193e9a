"""Reading a local Minari data set."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from bellmark.core.errors import ModelError
from bellmark.core.system.extras import from_extra
from bellmark.core.system.paths import expand_path
from bellmark.datasets.arrays import map_batch, take

_METADATA = "metadata.json"


def minari_folder(path: Path) -> Path | None:
    """Return the folder that holds a data set's files, given it or the one above it."""
    return next((it for it in (path / "data", path) if (it / _METADATA).is_file()), None)


def read_minari(source: Any) -> dict[str, Any]:
    """Return the keywords of a `Dataset`. Nothing is downloaded."""
    minari = from_extra("minari", "minari", "Reading a Minari data set")
    if not isinstance(source, str | os.PathLike | minari.MinariDataset):
        raise ModelError(
            f"A Minari data set is a folder, an id or a MinariDataset, not {type(source).__name__}."
        )
    try:
        data = source if isinstance(source, minari.MinariDataset) else _open(minari, source)
        episodes = [_steps(episode) for episode in data.iterate_episodes() if len(episode)]
    except (OSError, ValueError, KeyError, ImportError, AssertionError) as error:
        raise ModelError(f"Minari cannot read {source}: {error}") from error
    if not episodes:
        raise ModelError(f"The Minari data set {data.id} has no steps.")
    spaces = {"observation_space": data.observation_space, "action_space": data.action_space}
    return dict(map_batch(lambda *parts: np.concatenate(parts), *episodes)) | spaces


def _open(minari: Any, source: Any) -> Any:
    from minari.dataset.minari_storage import MinariStorage

    home = expand_path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))
    folder = minari_folder(expand_path(source)) or minari_folder(home / source)
    if folder is None:
        raise ModelError(
            f"{source} is neither the folder of a Minari data set nor the id of one in {home}. "
            f"To fetch one, run: minari download {source}"
        )
    if not MinariStorage.read_raw_metadata(folder).keys() >= {"observation_space", "action_space"}:
        raise ModelError(
            f"{folder} does not list its spaces, so Minari would run the code that it names to "
            "find them. If you trust it, pass minari.load_dataset(...) to Dataset.from_minari."
        )
    return minari.MinariDataset(folder)


def _steps(episode: Any) -> dict[str, Any]:
    truncated = np.array(episode.truncations, bool)
    truncated[-1] |= not episode.terminations[-1]
    observations = map_batch(np.asarray, episode.observations)
    return {
        "observations": take(observations, slice(-1)),
        "next_observations": take(observations, slice(1, None)),
        "actions": episode.actions,
        "rewards": episode.rewards,
        "terminated": episode.terminations,
        "truncated": truncated,
    }
