"""Libraries that are installed only on request."""

import shlex
import sys
from importlib import import_module
from typing import Any

from bellmark.core.errors import BellmarkError


def from_extra(extra: str, module: str, purpose: str) -> Any:
    """Import a module, or refuse with the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        # This interpreter's pip adds the extra to the bellmark it has, wherever that came from.
        command = f'{shlex.quote(sys.executable)} -m pip install "bellmark[{extra}]"'
        raise BellmarkError(
            f"{purpose} needs {error.name}, which is not installed. Run: {command}"
        ) from error
