"""A fixed log of transitions as a problem."""

from bellmark.core.problem import Problem
from bellmark.datasets.dataset import Dataset


class DatasetProblem(Problem):
    source: Dataset
    description = "a dataset"
    remedy = "Use learn or evaluate. To estimate a model from a log, use from_logs (add --logs)."

    @classmethod
    def accepts(cls, source: object) -> bool:
        return isinstance(source, Dataset)

    @property
    def data(self) -> Dataset:
        return self.source
