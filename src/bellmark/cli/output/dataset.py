"""What is printed of a dataset, and of a policy that was evaluated on one."""

from bellmark.cli.output.printing import print_fields, print_line
from bellmark.core.problem import FixedLog, Problem
from bellmark.core.results.dataset_evaluation import DatasetEvaluation


def print_estimate(evaluation: DatasetEvaluation) -> None:
    print_line(evaluation.caveat)
    print_fields({name: f"{figure} ({meaning})" for name, figure, meaning in evaluation.cards()})


def column_fields(problem: Problem | None) -> dict[str, str]:
    """Say how a table was read, since its columns and their kinds may have been inferred."""
    if problem is None or (dataset := problem.view(FixedLog)) is None or dataset.schema is None:
        return {}
    return {"observation": str(dataset.schema.observation), "action": str(dataset.schema.action)}
