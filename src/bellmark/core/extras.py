"""Libraries that are installed only on request."""

from importlib import import_module
from typing import Any

from bellmark.core.errors import BellmarkError


def from_extra(extra: str, module: str, purpose: str) -> Any:
    """Import a module, or refuse with the command that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise BellmarkError(
            f"{purpose} needs {error.name}, which is not installed. "
            f'In your clone of bellmark, run: pip install ".[{extra}]"'
        ) from error
