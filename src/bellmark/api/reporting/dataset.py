"""The report on a policy that was evaluated on a dataset."""

from bellmark.core.results.dataset_evaluation import DatasetEvaluation
from bellmark.plotting.page import Page


def dataset_page(evaluation: DatasetEvaluation, title: str | None) -> Page:
    page = Page(title or "A policy, judged from a log", "By fitted Q evaluation.")
    add_estimate(page, evaluation)
    return page


def add_estimate(page: Page, evaluation: DatasetEvaluation) -> None:
    page.note(evaluation.caveat)
    page.cards(evaluation.cards())
