"""Writing a folder atomically: after a crash at any point, the last complete checkpoint opens.

A checkpoint's files are staged and flushed, and replacing the manifest commits them. Only then are
they moved to their plain names, where other tools find them. Readers look in both places.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from bellmark import __version__
from bellmark.core.errors import BellmarkError
from bellmark.core.system.paths import MANIFEST, PathLike
from bellmark.core.system.xla_threads import xla_threads
from bellmark.io.writing.drafts import clear_abandoned_drafts, draft_of, flush, retry
from bellmark.store.reader import (
    RESUMABLE,
    Manifest,
    checked_path,
    file_entry,
    manifest_checksum,
    read_manifest,
    staging_path,
)

_LOCK = ".lock"
_STAGED = ".checkpoint-*"
# How long to wait for a reader to close a file, which Windows needs before it is replaced.
_SECONDS_IF_NEEDED, _SECONDS_IF_OPTIONAL = 60.0, 0.1
_LIBRARIES = ("numpy", "scipy", "numba", "gymnasium", "jax", "optax", "polars", "safetensors")


@dataclass
class Contents:
    """The contents of a checkpoint that is about to be written."""

    kind: str
    about: dict[str, Any] = field(default_factory=dict)  # It goes in the manifest.
    # By name: data for a .json, arrays by name for a .safetensors, a DataFrame for a .parquet.
    files: dict[str, Any] = field(default_factory=dict)
    kept: Collection[str] = ()  # files that stay as they are in the last checkpoint
    format: int = 1
    # Saved objects of their own, by name. A checkpoint's are written before it.
    subfolders: dict[str, "Contents"] = field(default_factory=dict)

    def require_format(self, number: int) -> None:
        """Make readers of older formats, which would misread these contents, refuse the folder."""
        self.format = max(self.format, number)

    def __contains__(self, name: str) -> bool:
        return name in self.files or name in self.kept


class Writer:
    """A context manager that holds the exclusive write lock of an existing folder."""

    manifest: Manifest | None  # of the last checkpoint

    def __init__(self, path: PathLike) -> None:
        from filelock import FileLock

        self.path = checked_path(path)
        # The OS releases it when the process dies, so it is never stale.
        self._lock = FileLock(self.path / _LOCK, blocking=False)

    def __enter__(self) -> Self:
        with _explain_write_errors(self.path):
            try:
                self._lock.acquire()
            except TimeoutError:
                raise BellmarkError(
                    f"{self.path} is being written by another process or thread. "
                    "Wait for that to finish, or stop it. Loading is safe meanwhile."
                ) from None
            try:
                clear_abandoned_drafts(self.path.parent)
                self._finish_commit()
            except BaseException:
                self._lock.release()
                raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def commit(self, contents: Contents, *, optional: bool = False) -> None:
        """Write a checkpoint. An optional one is skipped if a reader keeps the manifest open."""
        write_subfolders(self.path, contents)
        with _explain_write_errors(self.path):
            try:
                _commit(self.path, contents, self.manifest, optional)
            finally:
                self._finish_commit()

    def erase(self, with_folder: bool) -> None:
        """Delete everything that was written."""
        with suppress(OSError):
            for name in MANIFEST, *(self.manifest["files"] if self.manifest else ()), _LOCK:
                _remove(self.path / name)
            if with_folder:
                self.path.rmdir()

    def _finish_commit(self) -> None:
        self.manifest = read_manifest(self.path) if (self.path / MANIFEST).exists() else None
        _finish_commit(self.path, self.manifest)


@contextmanager
def create_folder(
    path: PathLike, contents: Contents, has_worked: Callable[[], bool]
) -> Iterator[Writer]:
    """Create and lock a folder. Remove it if a `BellmarkError` comes before any work is done."""
    is_new = write_folder(path, contents)
    with Writer(path) as writer:
        try:
            yield writer
        except BellmarkError:
            if not has_worked():
                writer.erase(with_folder=is_new)
            raise


def write_folder(path: PathLike, contents: Contents, *, replaces: bool = False) -> bool:
    """Write to an unused path or, if `replaces`, over a folder of the same kind.

    Return whether the folder is new.
    """
    path = checked_path(path)
    with _explain_write_errors(path):
        if not os.path.lexists(path) and _create(path, contents):
            write_subfolders(path, contents)
            return True
        check_vacant(path, contents.kind if replaces else None)  # Before a lock file is made.
    with Writer(path) as writer:
        check_vacant(path, contents.kind if replaces else None)
        stale = set(writer.manifest["files"] if writer.manifest else ()) - contents.files.keys()
        writer.commit(contents)
        for name in stale:
            _remove(path / name)
    return False


def write_subfolders(path: Path, contents: Contents) -> None:
    for name, inner in contents.subfolders.items():
        write_folder(path / name, inner, replaces=True)


def check_vacant(path: Path, kind: str | None = None) -> None:
    """Raise an error if the path holds anything other than a folder of this kind."""
    if not os.path.lexists(path):
        return
    if not path.is_dir():
        raise BellmarkError(f"{path} already exists, and is not a folder. Choose another name.")
    if (path / MANIFEST).exists():
        if (found := read_manifest(path)["kind"]) != kind:
            remedy = "Continue it with resume, or choose" if found in RESUMABLE else "Choose"
            raise BellmarkError(
                f"{path} already exists, and the {found} in it is not overwritten. "
                f"{remedy} another folder."
            )
    elif any(child.name != _LOCK and not child.match(_STAGED) for child in path.iterdir()):
        raise BellmarkError(f"{path} already exists, and holds other files. Choose a new folder.")


def versions() -> dict[str, str]:
    """Return the versions of bellmark, of Python and of the libraries in use."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {"bellmark": __version__, "python": sys.version.split()[0], **loaded}


def _create(path: Path, contents: Contents) -> bool:
    """Create a folder atomically. Return False if another process created it first."""
    new_parents = [parent for parent in path.parents if not parent.exists()]
    if new_parents:
        path.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(path) as draft:
        try:
            draft.mkdir()
            _finish_commit(draft, _commit(draft, contents, None))
            retry(partial(draft.rename, path), _SECONDS_IF_NEEDED)
        except OSError:
            if not os.path.lexists(path):
                raise
            return False
    for made in path, *new_parents:
        _flush_folder(made.parent)
    return True


def _commit(
    path: Path, contents: Contents, last: Manifest | None, optional: bool = False
) -> Manifest:
    number = last["checkpoint"] + 1 if last else 0
    staged = staging_path(path, number)
    staged.mkdir()
    files = {name: last["files"][name] for name in contents.kept} if last else {}
    for name in files:
        if (unmoved := staging_path(path, number - 1) / name).is_file():
            _flush_file(shutil.copyfile(unmoved, staged / name))
    files |= {name: _write_file(staged / name, data) for name, data in contents.files.items()}
    manifest = {
        "format": max(contents.format, last["format"] if last and contents.kept else 1),
        "kind": contents.kind,
        **contents.about,
        "checkpoint": number,
        "saved": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
        "xla_threads": xla_threads(),
        "files": dict(sorted(files.items())),
    }
    manifest["sha256"] = manifest_checksum(manifest)
    _write_file(staged / MANIFEST, manifest)
    _flush_folder(staged)
    _flush_folder(path)
    seconds = _SECONDS_IF_OPTIONAL if optional else _SECONDS_IF_NEEDED
    with suppress(PermissionError) if optional else nullcontext():
        retry(partial((staged / MANIFEST).replace, path / MANIFEST), seconds)
    _flush_folder(path)
    return manifest


def _finish_commit(path: Path, manifest: Manifest | None) -> None:
    """Move the committed checkpoint's files into place, and delete all other staged files.

    A file that a reader has open may not be movable. It stays staged, where readers look first.
    """
    for staged in path.glob(_STAGED):
        if staged.is_symlink() or not staged.is_dir():
            staged.unlink()
            continue
        names = (
            manifest["files"]
            if manifest and staged == staging_path(path, manifest["checkpoint"])
            else ()
        )
        for name in names:
            with suppress(FileNotFoundError, PermissionError):
                retry(partial((staged / name).replace, path / name), _SECONDS_IF_OPTIONAL)
        if not any((staged / name).exists() for name in names):
            with suppress(PermissionError):
                shutil.rmtree(staged)


def _remove(file: Path) -> None:
    with suppress(PermissionError):  # No manifest names it, so it does no harm.
        retry(partial(file.unlink, missing_ok=True), _SECONDS_IF_OPTIONAL)


def _write_file(path: Path, data: Any) -> dict[str, Any]:
    """Write a file, flush it to the disk, and return its entry in the manifest."""
    if path.suffix == ".safetensors":
        path.touch()
        mode = path.stat().st_mode  # safetensors would make it readable only by its owner.
        arrays = {name: np.asarray(array, order="C") for name, array in data.items()}
        safetensors.numpy.save_file(arrays, path)
        path.chmod(mode)
    elif path.suffix == ".parquet":
        from bellmark.store.parquet import to_parquet

        path.write_bytes(to_parquet(data))
    else:
        # Only the manifest has newlines, as only its checksum survives a conversion to CRLF.
        indent = 2 if path.name == MANIFEST else None
        path.write_bytes(json.dumps(data, allow_nan=False, indent=indent).encode())
    return _flush_file(path)


def _flush_file(path: Path) -> dict[str, Any]:
    with path.open("r+b") as file:
        flush(file.fileno())
        return file_entry(file)


def _flush_folder(path: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            flush(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, safetensors.SafetensorError) as error:
        advice = " Its last checkpoint is unharmed." if os.path.lexists(path / MANIFEST) else ""
        if advice and isinstance(error, PermissionError):
            advice += " If another program has its files open, close them."
        reason = (isinstance(error, OSError) and error.strerror) or error
        raise BellmarkError(f"Cannot write {path}: {reason}.{advice}") from error
