"""Loading a problem, a policy or an algorithm from the user's own Python file: `module.py:name`."""

import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from bellmark.api.inputs.saved_models import starting_from
from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.learning.registry import Algorithm
from bellmark.core.mdp import MDP
from bellmark.core.system.paths import expand_path
from bellmark.io.input_files import record_named_files, watching_native_reads

MODULE_NAME = re.compile(r"(?P<path>.+\.py)(:(?P<name>\w*))?", re.IGNORECASE)


def problem_in_module(path: Path, name: str | None, options: Mapping[str, Any]) -> Any:
    """Return the problem that a file defines. The option `start` replaces a model's start."""
    parameters = dict(options)
    start = parameters.pop("start", None)
    return starting_from(_build(path, name, parameters), start, f"{path}:{name}")


def _build(path: Path, name: str | None, parameters: Mapping[str, Any]) -> Any:
    """Return the file's `name`, or the result of calling that with `parameters`."""
    named = object_in_module(path, name)
    if callable(named):
        with user_code(path):
            return named(**parameters)
    if parameters:
        raise BellmarkError(
            f"{path}:{name} is already built, so it cannot take {', '.join(parameters)}. "
            "Name a function that takes these and builds it."
        )
    return named


def algorithm_in_module(path: str, name: str | None) -> str:
    """Run a Python file, and return the registered name of its algorithm class `name`."""
    config = object_in_module(expand_path(path), name)
    if not (isinstance(config, type) and issubclass(config, Algorithm) and config.is_registered):
        raise BellmarkError(
            f"{path}:{name} is not a named algorithm. Define it as a subclass of a built-in one, "
            f'as in: class {name}(bm.PPO, name="my-name").'
        )
    return config.name


def object_in_module(path: Path, name: str | None) -> Any:
    """Run a Python file and return its attribute `name`."""
    if not path.is_file():
        raise BellmarkError(f"There is no file {path}.")
    with user_code(path):
        names = vars(_import_file(path))
    if name and name in names:
        return names[name]
    own = [
        key
        for key, value in names.items()
        if isinstance(value, MDP) or getattr(value, "__module__", None) == names["__name__"]
    ]
    choices = f" It has {', '.join(own)}." if own else ""
    if not name:
        raise BellmarkError(f"Say which name in the file to use, as in {path}:name.{choices}")
    raise BellmarkError(f"{path} does not define {name!r}.{suggestion(name, names) or choices}")


def _import_file(path: Path) -> ModuleType:
    # Compiled code finds its module by name. A file called queue.py must not hide the real one.
    name = f"bellmark_user_{path.stem}"
    file = str(path.resolve())
    loader = SourceFileLoader(name, file)
    spec = spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    record_named_files(path)
    loader.exec_module(module)
    return module


@contextmanager
def user_code(path: Path) -> Iterator[None]:
    """Let the file import from its own folder, and report its errors with a line number."""
    file = path.resolve()
    sys.path.append(str(file.parent))
    try:
        with watching_native_reads():
            yield
    except BellmarkError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(file)]
        place = f"{path}{lines[-1] if lines else ''}"
        raise BellmarkError(f"{place}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(file.parent))
