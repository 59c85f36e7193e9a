"""A comparison, as a table with a row for each algorithm, seed and checkpoint."""

import numpy as np
import polars as pl

from bellmark.core.comparison import Comparison
from bellmark.runs.folder import Folder
from bellmark.runs.settings import algorithm_data, algorithm_from, objective_data, objective_from
from bellmark.runs.writer import Contents

_RESULTS = "results.parquet"


def pack(comparison: Comparison, contents: Contents) -> None:
    labels, steps, count = list(comparison.results), comparison.steps, comparison.seed_count
    configs = comparison.algorithms
    contents.about |= {
        "problem": {"name": comparison.problem},
        "objective": objective_data(comparison.objective),
        "algorithms": [
            {"label": label, **(algorithm_data(configs[label]) if label in configs else {})}
            for label in labels
        ],
        "seeds": list(comparison.seeds),
        "grid": list(comparison.grid),
        "steps": int(steps[-1]),
    }
    seeds = comparison.seeds or range(count)
    seed = pl.Series([*seeds] if max(seeds) < 2**63 else [*map(str, seeds)])
    which, run, row = np.indices((len(labels), count, len(steps))).reshape(3, -1)
    columns = {"algorithm": pl.Series(labels).gather(which), "seed": seed.gather(run)}
    measures = {
        name: np.ravel([comparison.results[label][name] for label in labels])
        for name in comparison.measures
    }
    frame = pl.DataFrame({**columns, "step": steps[row], **measures}, nan_to_null=True)
    contents.files[_RESULTS] = frame


def unpack(folder: Folder) -> Comparison:
    about, table = folder.manifest, folder.table(_RESULTS)
    listed, steps = about["algorithms"], np.unique(table["step"].to_numpy())
    measures = {
        column.name: column.to_numpy(writable=True).reshape(len(listed), -1, len(steps))
        for column in table.drop("algorithm", "seed", "step")
    }
    return Comparison(
        steps=steps,
        results={
            one["label"]: {name: values[position] for name, values in measures.items()}
            for position, one in enumerate(listed)
        },
        algorithms={one["label"]: algorithm_from(one) for one in listed if "algorithm" in one},
        seeds=tuple(about["seeds"]),
        grid=tuple(about["grid"]),
        problem=about["problem"]["name"],
        objective=objective_from(about["objective"]),
    )
