"""Reading a folder: its manifest, and the files that it lists, with their checksums verified."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

import numpy as np
import safetensors.numpy

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.system.paths import MANIFEST, PathLike, expand_path, is_valid_path
from bellmark.io.writing.drafts import retry

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2  # The newest that can be read. A folder has the oldest format that can hold it.
REPLAY = "replay.safetensors"  # The only file that is not read when a folder is opened.
RESUMABLE = ("run", "comparison")  # These kinds are never replaced.
_SECONDS_TO_WAIT = 0.5  # Windows denies access to a file while it is being replaced.
_FILE_NAME = re.compile(r"[a-z_]+\.(json|safetensors|parquet)")
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)

Manifest = dict[str, Any]
Types = Mapping[Any, Sequence[str]]  # For each NumPy type, the last parts of its arrays' names.
_Value = TypeVar("_Value")


@dataclass(frozen=True, eq=False)
class Folder:
    """One checkpoint, verified and held in memory, so that later writes do not affect it."""

    path: Path
    manifest: Manifest
    data: dict[str, bytes]
    # What only the user can supply, such as a network, by the keywords of `load`.
    given: dict[str, Any]
    shared: dict[str, Any] = field(default_factory=dict)  # parts that several others refer to

    def __contains__(self, name: str) -> bool:
        return name in self.manifest["files"]

    def json(self, name: str) -> Any:
        return json.loads(self.data[name])

    def arrays(self, name: str, types: Types | None = None) -> Arrays:
        arrays = safetensors.numpy.load(self.data[name])
        return arrays if types is None else cast_arrays(arrays, types, casting="no")

    def table(self, name: str) -> "pl.DataFrame":
        from bellmark.store.parquet import from_parquet

        try:
            return from_parquet(self.data[name])
        except OSError as error:  # The bytes are in memory, so this is not a disk error.
            raise ValueError(f"{name} is not a Parquet table") from error


def cast_arrays(arrays: Arrays, types: Types, casting: Any = "unsafe") -> Arrays:
    """Return the arrays that the format defines, cast to the types that it specifies."""
    type_of = {name: kind for kind, names in types.items() for name in names}
    return {
        path: np.asarray(array).astype(type_of[name], casting=casting, copy=False)
        for path, array in arrays.items()
        if (name := path.rpartition(".")[2]) in type_of
    }


def entry(data: Any, key: str, kind: type[_Value]) -> _Value:
    """Return a member of a JSON object, or raise `TypeError` unless it has this type."""
    if type(value := data[key]) is not kind:
        raise TypeError(f"its {key} is {value!r:.40}")
    return value


def checked_path(path: object) -> Path:
    if not is_valid_path(path):
        raise BellmarkError(f"The path is {path!r}. It must be the name of a folder.")
    folder = expand_path(path).absolute()
    return folder.parent if folder.name == MANIFEST else folder


def open_folder(path: PathLike, **given: Any) -> Folder:
    """Read the last complete checkpoint, even while another is being written."""
    path = checked_path(path)
    while True:
        manifest = read_manifest(path)
        with ExitStack() as stack:
            names = [name for name in manifest["files"] if name != REPLAY]
            files = {name: _open_file(path, manifest, name, stack) for name in names}
            # Files are replaced only after the manifest is, so now these are all of one checkpoint.
            if read_manifest(path) != manifest:
                continue
            data = {}
            for name, file in files.items():
                _verify(path / name, file, manifest["files"][name])
                assert file is not None
                data[name] = file.read()
            return Folder(path, manifest, data, given)


def read_replay(path: Path, manifest: Manifest) -> Arrays:
    """Read the replay buffer of a checkpoint that was opened earlier."""
    listed = manifest["files"][REPLAY]
    with ExitStack() as stack, refuse_malformed(path):
        file = _open_file(path, manifest, REPLAY, stack)
        if read_manifest(path)["files"].get(REPLAY) != listed:
            raise BellmarkError(
                f"{path} has a newer checkpoint than the one that was loaded. Load it again."
            )
        _verify(path / REPLAY, file, listed)
        assert file is not None
        return safetensors.numpy.load(file.read())


def read_manifest(path: Path) -> Manifest:
    file = path / MANIFEST
    try:
        if not file.is_file():
            found = f"has no {MANIFEST}" if path.is_dir() else "is not a folder"
            raise BellmarkError(
                f"{path} {found if path.exists() else 'does not exist'}. Give a folder that was "
                "written by save, or by learn with out=."
            )
        manifest: Manifest = json.loads(retry(file.read_bytes, _SECONDS_TO_WAIT))
        if manifest["format"] > FORMAT:
            raise BellmarkError(
                f"{file} is in format version {manifest['format']}, and this bellmark reads "
                f"versions up to {FORMAT}. Open it with a newer bellmark."
            )
        if manifest["sha256"] == manifest_checksum(manifest):
            _check_layout(manifest)
            return manifest
    except OSError as error:
        raise BellmarkError(f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, RecursionError):
        raise damaged_error(file, "it is not a complete manifest") from None
    raise damaged_error(file, "it has been changed since it was written")


def manifest_checksum(manifest: Manifest) -> str:
    """Return the checksum of the rest of a manifest, independent of its formatting."""
    rest = {key: value for key, value in manifest.items() if key != "sha256"}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def file_entry(file: BinaryIO) -> dict[str, Any]:
    """Return a file's entry in the manifest."""
    digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    entry = {"bytes": file.tell(), "sha256": digest}
    file.seek(0)
    return entry


def staging_path(path: Path, checkpoint: int) -> Path:
    """Return where a checkpoint's files are until they have been moved into place."""
    return path / f".checkpoint-{checkpoint}"


def damaged_error(file: Path, reason: str) -> BellmarkError:
    return BellmarkError(f"{file} is damaged: {reason}. Restore the folder from a copy.")


@contextmanager
def refuse_malformed(path: Path, unless: Callable[[], bool] = bool) -> Iterator[None]:
    """Turn the errors from files with valid checksums but malformed contents into a clear one.

    `unless` tells, after a failure, whether something other than the files may have caused it.
    """
    try:
        yield
    except BaseException as error:  # A Polars panic is not an `Exception`.
        library = type(error).__module__.partition(".")[0]
        is_from_parser = library in ("polars", "pyo3_runtime", "safetensors")
        if unless() or not (is_from_parser or isinstance(error, _MALFORMED)):
            raise
        raise BellmarkError(
            f"{path} was not written by bellmark, or has been rewritten since "
            f"({type(error).__name__}: {error!s:.200}). Restore it from a copy."
        ) from error


def _check_layout(manifest: Manifest) -> None:
    for key, kind in ("format", int), ("kind", str), ("checkpoint", int), ("versions", dict):
        entry(manifest, key, kind)
    for name, listed in entry(manifest, "files", dict).items():
        require(_FILE_NAME.fullmatch(name) and name != MANIFEST, "files")  # No path traversal.
        entry(listed, "bytes", int)
        entry(listed, "sha256", str)


def _open_file(path: Path, manifest: Manifest, name: str, stack: ExitStack) -> BinaryIO | None:
    # A file moves in this direction.
    for directory in staging_path(path, manifest["checkpoint"]), path:
        try:
            if (directory / name).is_file():
                opener = partial((directory / name).open, "rb")
                return cast(BinaryIO, stack.enter_context(retry(opener, _SECONDS_TO_WAIT)))
        except FileNotFoundError:
            continue
        except OSError as error:
            raise BellmarkError(f"Cannot read {directory / name}: {error.strerror}.") from error
    return None


def _verify(path: Path, file: BinaryIO | None, listed: dict[str, Any]) -> None:
    if file is None:
        raise BellmarkError(f"{path} is missing, so the folder is damaged. Restore it from a copy.")
    found = file_entry(file)
    if found["bytes"] != listed["bytes"]:
        raise damaged_error(path, f"it has {found['bytes']:,} bytes, not {listed['bytes']:,}")
    if found["sha256"] != listed["sha256"]:
        raise damaged_error(path, "its checksum is not the one that was written")
