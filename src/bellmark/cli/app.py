"""The entry point, and the list of commands."""

import sys
import warnings
from collections.abc import Collection
from importlib import import_module
from inspect import signature
from typing import Annotated

import typer

from bellmark import __version__
from bellmark.cli.startup import fast_imports
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import names_for
from bellmark.io.input_files import watching_reads

# Each is a module in `commands/` with a function `command`, which imports the API lazily, and
# optionally Click's context settings as `CONTEXT`.
COMMANDS = (
    "solve",
    "evaluate",
    "evaluate-logs",
    "frontier",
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
    app.callback()(_root)
    named = [name for name in COMMANDS if name in sys.argv[1:2]]
    with fast_imports():
        for name in named or COMMANDS:
            module = import_module(f"bellmark.cli.commands.{name.replace('-', '_')}")
            app.command(name, context_settings=vars(module).get("CONTEXT"))(module.command)
    # Python's form quotes a line of code, and the user of a command has written none.
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"
    try:
        if named:
            _suggest_option_names(sys.argv[2:], signature(module.command).parameters)
        with watching_reads():
            app(prog_name="bellmark")
    except BellmarkError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # Such as a full disk behind standard output.
        sys.exit(f"Error: {error}")


def _suggest_option_names(words: list[str], options: Collection[str]) -> None:
    """Reject an option typed with another library's name, such as --gamma, and give ours."""
    line = " ".join(words).casefold()
    if "--algorithm" in line and ".py:" in line:  # It may be a setting of the user's algorithm.
        return
    for typed in (word[2:].partition("=")[0] for word in words if word.startswith("--")):
        meant = [name.replace("_", "-") for name in names_for(typed) if name in options]
        if meant and typed.replace("-", "_") not in options:
            raise BellmarkError(f"There is no option --{typed}. Did you mean --{meant[0]}?")


def _print_version(requested: bool) -> None:
    if requested:
        print(f"bellmark {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Solve or learn a sequential decision problem, and measure the distance from optimal."""
