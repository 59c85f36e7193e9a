"""Output files that appear whole or not at all."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bellmark.core.errors import BellmarkError
from bellmark.core.paths import PathLike, expanded


def check_output(
    path: PathLike, suffixes: Collection[str], inputs: Iterable[PathLike] = ()
) -> None:
    """Refuse a file that could not be written, or would replace an input, before work begins."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise BellmarkError(f"The path is {path!r:.80}. It must be the name of a file.")
    path = expanded(path)
    if path.suffix.lower() not in suffixes:
        raise BellmarkError(f"Cannot write {path}: its name must end in {', '.join(suffixes)}.")
    with _draft(path):
        if path.exists() and any(Path(read).exists() and path.samefile(read) for read in inputs):
            raise BellmarkError(f"Cannot write {path}: it is an input. Choose another name.")
        if _is_saved(path.resolve()):
            raise BellmarkError(
                f"Cannot write {path}: it is part of a saved folder, which would no longer open. "
                "Choose another name."
            )


def _is_saved(path: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return path.name in json.loads(path.with_name("bellmark.json").read_bytes())["files"]
    return False


@contextmanager
def written_whole(path: PathLike) -> Iterator[Path]:
    """Provide a temporary file with the same suffix, which takes the place of `path` on success."""
    path = expanded(path)
    with _draft(path) as draft:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path.resolve())


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """Provide an empty file beside where `path` leads, and leave none behind."""
    draft = Path(os.path.realpath(path)).with_name(f".{os.urandom(6).hex()}{path.suffix}")
    try:
        if not draft.parent.is_dir():
            raise BellmarkError(f"Cannot write {path}: there is no folder {path.parent}.")
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            found = "read-only" if path.is_file() else "not a plain file"
            raise BellmarkError(f"Cannot write {path}: it is {found}. Choose another name.")
        draft.touch(exist_ok=False)
        yield draft
    except OSError as error:
        raise BellmarkError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
