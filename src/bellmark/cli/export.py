"""`bellmark export`: a saved policy, as a file for other programs."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bellmark.cli.folders import SavedFolder, beside
from bellmark.cli.printing import print_line


def command(
    folder: SavedFolder,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="For a table .csv, .tsv, .xlsx or .parquet, and for a network .onnx. "
            "Default: DIR-policy.csv or DIR-policy.onnx.",
        ),
    ] = None,
) -> None:
    """Write a saved policy as a table, or as an ONNX model."""
    from bellmark.verbs.export import export, is_network

    if out is None:
        from bellmark.verbs.saving import load

        result = load(folder)
        export(result, out := beside(folder, "policy.onnx" if is_network(result) else "policy.csv"))
    else:
        export(folder, out)
    print_line(str(out))
