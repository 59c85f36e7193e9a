"""Hiding the state of an MDP behind observations, from a function or a table."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bellmark.core.errors import ModelError
from bellmark.core.labels import Label, Labels, list_labels
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP
from bellmark.io.reading.spellings import refuse_two_spellings
from bellmark.io.reading.table import InputTable, Source, read_table
from bellmark.models.assemble.observations import (
    assemble_pomdp,
    check_observable,
    observed_arrivals,
)
from bellmark.models.builders.tables import rounding_allowance
from bellmark.models.options import start_distribution

MAX_OBSERVATIONS = 1_000_000  # after one action and next state
_PAIRS = "It must yield (probability, observation) pairs."


def partially_observed(
    mdp: MDP,
    observe: Callable[[Label, Label], Any] | Source,
    *,
    start: Label | Mapping[Label, float] | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> POMDP:
    """Hide the state of a model, so that it is seen only through an observation after each step.

    Args:
        mdp: A model from any builder, in discrete time, with no grid, that does not change with
            time. Its objective carries over.
        observe: A function `observe(action, next_state)` that yields `(probability, observation)`.
            Or a table, as a file or a DataFrame, with the columns `action`, `next_state`,
            `observation` and `probability`. Without `action`, a table holds for every action.
            Terminal states need no observation, since the end of an episode is seen.
        start: The first belief, in place of the model's start.
        columns: Other headings of the table, as for `from_table`.
        sheet: The sheet of a workbook.
        encoding: The encoding of a text file.
    """
    if not isinstance(mdp, MDP):
        raise ModelError(
            f"partially_observed takes an MDP first, not a {type(mdp).__name__}. Build one with "
            "from_function, from_table or another builder."
        )
    if start is not None:
        mdp = replace(mdp, start=start_distribution(mdp.states, start))
    check_observable(mdp)
    if callable(observe):
        return _from_function(mdp, observe)
    table = read_table(
        observe,
        ["next_state", "observation", "probability"],
        ["action"],
        numeric=["probability"],
        aliases={"next_state": ["state"]},
        columns=columns,
        sheet=sheet,
        encoding=encoding,
    )
    return _from_table(mdp, table)


def _from_function(mdp: MDP, observe: Callable[[Label, Label], Any]) -> POMDP:
    states, actions = list(mdp.states), list(mdp.actions)
    numbers: dict[Label, int] = {}
    entries = [
        (action, state, numbers.setdefault(observation, len(numbers)), probability)
        for action, state in np.argwhere(observed_arrivals(mdp)).tolist()
        for probability, observation in _checked_call(observe, actions[action], states[state])
    ]
    columns = np.array(entries, np.float64).reshape(-1, 4).T
    return assemble_pomdp(mdp, Labels("observation", list(numbers)), *columns)


def _checked_call(observe: Any, action: Label, state: Label) -> list[tuple[float, Label]]:
    def fault(finding: str) -> ModelError:
        return ModelError(f"observe({action!r}, {state!r}) {finding}")

    try:
        given = observe(action, state)
        is_listed = given is not None and not isinstance(given, str | Mapping | Real)
        pairs = list_labels(given, "observations", MAX_OBSERVATIONS) if is_listed else None
    except Exception as error:
        raise fault(f"raised {error!r}.") from error
    if pairs is None:
        raise fault(f"returned {given!r}. {_PAIRS}")
    for pair in pairs:
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not (is_pair and isinstance(pair[0], Real | np.bool_)):
            raise fault(f"gave {pair!r}. {_PAIRS}")
        try:
            hash(pair[1])
        except TypeError:
            raise fault(
                f"gave the observation {pair[1]!r}, which is not hashable. Use a number, a string "
                "or a tuple."
            ) from None
    return pairs


def _from_table(mdp: MDP, table: InputTable) -> POMDP:
    observations, (observation,) = table.labels("observation")
    refuse_two_spellings(table, "observation", observations)
    if "action" in table:
        row, action = np.arange(len(table)), table.positions("action", mdp.actions)
    else:
        action, row = np.divmod(np.arange(len(mdp.actions) * len(table)), len(table))
    return assemble_pomdp(
        mdp,
        Labels("observation", observations),
        action,
        table.positions("next_state", mdp.states)[row],
        observation[row],
        table.numbers("probability")[row],
        rounding=rounding_allowance,
        locate=lambda entry: table.where(int(row[entry])),
        source=table.name,
    )
