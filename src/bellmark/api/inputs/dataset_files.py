"""Reading a dataset that is given by name: a log, a saved folder or a Minari data set."""

from inspect import signature
from pathlib import Path
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.system.paths import MANIFEST
from bellmark.datasets.dataset import Dataset
from bellmark.datasets.headings import is_log
from bellmark.datasets.minari import minari_folder

_TABLE_OPTIONS = signature(Dataset.from_table).parameters.keys() - {"source"}


def holds_dataset(path: Path, options: dict[str, Any]) -> bool:
    """Say whether a file or folder that is not a model is plainly a dataset."""
    if path.is_dir():
        return minari_folder(path) is not None or _is_saved_dataset(path)
    if not options.keys() <= _TABLE_OPTIONS:
        return False
    if options.keys() & {"unit", "time", "categories"}:  # No table of probabilities takes these.
        return True
    reading = {name: options.get(name) for name in ("sheet", "encoding")}
    return is_log(path, options.get("columns"), **reading)


def read_dataset(path: Path, options: dict[str, Any]) -> Dataset:
    is_table = path.is_file() or (bool(path.suffix) and not path.is_dir())
    for name in sorted(options.keys() - (_TABLE_OPTIONS if is_table else set())):
        raise BellmarkError(f"{path} is read as a dataset, which has no option {name!r}.")
    if is_table:
        return Dataset.from_table(path, **options)
    if not _is_saved_dataset(path):
        return Dataset.from_minari(path)
    from bellmark.store.dispatch import load_folder

    dataset: Dataset = load_folder(path)
    return dataset


def _is_saved_dataset(path: Path) -> bool:
    from bellmark.store.kinds.models import MODEL
    from bellmark.store.reader import open_folder, read_manifest

    if not (path / MANIFEST).is_file() or read_manifest(path)["kind"] != "model":
        return False
    return bool(open_folder(path).json(MODEL)["form"] == "dataset")
