"""The entry point, and the list of commands."""

import sys
from importlib import import_module

import typer

from bellmark.core.errors import BellmarkError

# Each is a module of this package with a function `command`, and imports its work lazily.
COMMANDS = (
    "solve",
    "evaluate",
    "learn",
    "resume",
    "compare",
    "report",
    "export",
    "backtest",
    "plan",
    "play",
    "match",
    "uci",
    "gtp",
    "problems",
    "algorithms",
)


def main() -> None:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Rich's help pages take longer to load than the rest together.
    )
    app.callback()(_introduction)
    for name in [name for name in COMMANDS if name in sys.argv[1:2]] or COMMANDS:
        module = import_module(f"bellmark.cli.{name}")
        app.command(name, context_settings=getattr(module, "CONTEXT", None))(module.command)
    try:
        app(prog_name="bellmark")
    except BellmarkError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # Such as a full disk behind standard output.
        sys.exit(f"Error: {error}")


def _introduction() -> None:
    """Solve or learn a decision problem, and know how far the answer is from the best."""
