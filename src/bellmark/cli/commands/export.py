"""`bellmark export`: write a saved policy for other programs to use."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bellmark.cli.options.folders import CustomAlgorithm, SavedFolder, default_output
from bellmark.cli.output.printing import print_line


def command(
    folder: SavedFolder,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="For a table .csv, .tsv, .xlsx or .parquet, for a rule also .py or .sql, and for "
            "a network .onnx. Default: DIR-policy.csv or DIR-policy.onnx.",
        ),
    ] = None,
    algorithm: CustomAlgorithm = None,
) -> None:
    """Write a saved policy as a table, or as an ONNX model."""
    from bellmark.api.export import export, is_network
    from bellmark.api.saving import load

    result = load(folder)
    out = out or default_output(folder, "policy.onnx" if is_network(result) else "policy.csv")
    export(result, out)
    print_line(str(out))
