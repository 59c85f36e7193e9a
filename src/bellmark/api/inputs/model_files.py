"""Choosing the builder for a model file: a table of probabilities, a log, a map or a POMDP."""

import os
from inspect import Parameter, signature
from pathlib import Path
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP
from bellmark.models.options import Options

_MAP_SUFFIXES = (".map", ".yaml", ".yml", ".maze")


def read_model(path: Path, options: dict[str, Any]) -> MDP | POMDP:
    options = dict(options)
    build: Any
    if options.pop("logs", False):
        from bellmark.models.builders.logs.builder import from_logs as build

        kind = "a log"
    elif path.suffix.lower() == ".pomdp":
        from bellmark.models.builders.pomdp_files.builder import from_pomdp as build

        kind = "a partially observable model"
    elif _is_map(path, options):
        from bellmark.models.builders.maps.builder import from_map as build

        kind = "a map"
    else:
        from bellmark.models.builders.tables import from_table as build

        kind = "a table of probabilities (for a log, add --logs)"
    parameters = signature(build).parameters
    known = {*Options.__annotations__} | {
        name for name, found in parameters.items() if found.kind is not Parameter.VAR_KEYWORD
    }
    for name in sorted(options.keys() - known):
        raise BellmarkError(f"{path} is read as {kind}, which has no option {name!r}.")
    model: MDP | POMDP = build(path, **options)
    return model


def _is_map(path: Path, options: dict[str, Any]) -> bool:
    is_readable = os.access(path, os.R_OK) and path.is_file()
    is_table = bool(options.keys() & {"columns", "encoding"})
    if path.suffix.lower() != ".txt" or is_table or not is_readable:
        return path.suffix.lower() in _MAP_SUFFIXES
    with path.open("rb") as file:
        head = file.read(65_536).lower()
    return b"state" not in head and b"\0" not in head  # UTF-16 text from Excel has null bytes.
