"""Writing tables and plots. Each library is imported only if its output is requested."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.system.paths import expand_path
from bellmark.io.writing.files import check_output


def check_files(
    inputs: Sequence[Path | None], *tables: Path | None, plot: Path | None, page: Path | None = None
) -> None:
    """Check that every output can be written, before any work is done."""
    read = list(filter(None, inputs))
    for table in filter(None, tables):
        from bellmark.io.writing.tables import TABLE_SUFFIXES

        check_output(table, TABLE_SUFFIXES, read)
    if plot is not None:
        from bellmark.plotting.plot import PICTURE_SUFFIXES

        check_output(plot, PICTURE_SUFFIXES, read)
    if page is not None:
        from bellmark.api.report import PAGE_SUFFIXES

        check_output(page, PAGE_SUFFIXES, read)
    outputs = [expand_path(path).resolve() for path in (*tables, plot) if path]
    for path in outputs:
        if outputs.count(path) > 1:
            raise BellmarkError(f"{path} is named for two outputs. Give each its own file.")


def write_files(
    result: Any,
    frame: Callable[[], Any],
    table: Path | None,
    plot: Path | None,
    at: Mapping[str, Any] | None = None,
) -> None:
    if table is not None and table.suffix.lower() == ".xlsx":
        from bellmark.api.reporting.workbook import write_result

        write_result(result, frame(), table)
    elif table is not None:
        from bellmark.io.writing.tables import write_table

        write_table(frame(), table)
    if plot is not None:
        from bellmark.plotting.plot import save_plot

        save_plot(result, plot, at)
