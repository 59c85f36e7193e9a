"""Options that name a policy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bellmark.core.system.paths import expand_path

BaselineOption = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="Logs: current practice, as a table, a saved folder or module.py:name. "
        "Default: what the log did.",
    ),
]
Confidence = Annotated[
    float | None,
    Option(metavar="P", help="Logs: how sure a change must be to help. Default: 0.95."),
]
Improved = Annotated[
    Path | None,
    Option(metavar="FILE", help="Logs: write the baseline with the supported changes, as a table."),
]


@contextmanager
def load_policy(name: str | None) -> Iterator[Any]:
    """Yield a file name unchanged, or the policy `module.py:name` with its errors located."""
    from bellmark.api.inputs.modules import MODULE_NAME, object_in_module, user_code

    match = MODULE_NAME.fullmatch(name or "")
    if match is None:
        yield name
        return
    path = expand_path(match["path"])
    with redirect_stdout(sys.stderr):
        policy = object_in_module(path, match["name"])
    with user_code(path):
        yield policy
