"""Reading a dataset that is given by name: a log, a saved folder or a Minari data set."""

from inspect import signature
from pathlib import Path
from typing import Any

from bellmark.api.inputs.saved_models import is_saved, load_problem
from bellmark.core.errors import BellmarkError
from bellmark.datasets.dataset import Dataset
from bellmark.datasets.headings import is_log
from bellmark.datasets.minari import minari_folder

_TABLE_OPTIONS = signature(Dataset.from_table).parameters.keys() - {"source"}


def holds_dataset(path: Path, options: dict[str, Any]) -> bool:
    """Say whether a file or folder that is not a model is plainly a dataset."""
    if path.is_dir():
        return minari_folder(path) is not None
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
    if not is_saved(path):
        return Dataset.from_minari(path)
    if not isinstance(dataset := load_problem(path, options), Dataset):
        raise BellmarkError(f"{path} holds a model, not a dataset. Leave out --offline.")
    return dataset
