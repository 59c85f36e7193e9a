"""Inferring from a log's header which columns hold the observation and the action."""

import re
from collections.abc import Sequence
from typing import Any

from bellmark.core.errors import ModelError
from bellmark.io.reading.header import heading_key, without_unit
from bellmark.io.reading.table import Source, read_table
from bellmark.models.builders.label_columns import Columns, next_headings
from bellmark.models.builders.tables import ALIASES as MODEL_ALIASES
from bellmark.models.builders.tables import PAYOFFS

ALIASES = {
    "state": ["observation", "observations", "obs", "states", *MODEL_ALIASES["state"]],
    "next_state": ["next_observation", "next_observations", "next_obs", "next_states"],
    "action": ["actions", *MODEL_ALIASES["action"]],
    "reward": ["rewards"],
    "done": ["terminated", "terminal", "terminals", "terminations", "dones"],
    "truncated": ["timeout", "timeouts", "truncations"],
    "unit": ["episode", "episode_id", "trajectory", "trajectory_id"],
    "time": ["step", "timestep", "t", "timestamp", "date"],
}
_ROLES = [*ALIASES, "cost"]
_OTHER_NAMES = {
    "observation": "state",
    "next_observation": "next_state",
    "terminated": "done",
    "episode": "unit",
}
# A heading such as state_of_charge names one quantity, and does not mark the observation.
_OBSERVATION = re.compile(r"(obs|observations?|state)(?![\W_]of[\W_])([\W_]|\d).*", re.I)
_ACTION = re.compile(r"(act|actions?)(?!.*(prob|mask))([\W_]|\d).*", re.I)
_NOT_OBSERVED = re.compile(
    r"|index|unnamed\d+|(action)?(log)?prob(ability)?|propensity|next.*|.*next"
)
_PROBABILITY = re.compile(r"p|pr|.*prob.*|chance|likelihood|weight|share|percent(age)?|rate")


def with_roles(columns: Columns | None, unit: str | None, time: str | None) -> dict[str, Any]:
    """Return the headings that the user has given, by the names that `from_logs` uses."""
    if not isinstance(columns, dict | None):
        raise ModelError("columns= maps names to headings, as in {'observation': ['x', 'y']}.")
    given = {str(_OTHER_NAMES.get(name, name)): it for name, it in (columns or {}).items()}
    return given | {name: it for name, it in [("unit", unit), ("time", time)] if it is not None}


def infer_columns(source: Source, given: dict[str, Any], **reading: Any) -> dict[str, Any]:
    """Add the headings of the observation and the action, where no one column has their name."""
    found, others = _survey(source, given, ALIASES, **reading)
    (time, *_) = found.get("time") or [""]
    if "time" not in given and without_unit(time).strip() == "T" and _next_of(time, others):
        # With a next value, a capital T is a quantity such as a temperature.
        times = [it for it in ALIASES["time"] if it != "t"]
        found, others = _survey(source, given, ALIASES | {"time": times}, **reading)
    inferred = {}
    if "action" not in found and (listed := list(filter(_ACTION.fullmatch, others))):
        inferred["action"] = listed
        others = [heading for heading in others if heading not in listed]
    if "state" not in found and (listed := _observation(others)):
        inferred["state"] = listed
    # The reader finds the next values of several columns itself, but not of one.
    state = _listed((found | inferred).get("state", []))
    if "next_state" not in found and len(state) == 1 and (listed := _next_of(state[0], others)):
        inferred["next_state"] = listed[:1]
    return inferred | given


def is_log(source: Source, columns: Columns | None, **reading: Any) -> bool:
    """Say whether a table is a log, and cannot be a model whose probabilities are misnamed."""
    try:
        found, others = _survey(source, with_roles(columns, None, None), ALIASES, **reading)
    except ModelError:
        return False
    has_episodes = bool(found.keys() & {"done", "truncated", "unit"})
    keys = [heading_key(without_unit(heading)) for heading in others]
    if "probability" in keys or (columns or {}).keys() & {"probability", "rate"}:
        return False
    if found.keys() & {"state", "next_state"}:
        return has_episodes and not any(map(_PROBABILITY.fullmatch, keys))
    has_next = any(key.startswith("next") or key.endswith("next") for key in keys)
    return bool(found.keys() & PAYOFFS) and (has_episodes or has_next)


def _survey(
    source: Source, given: dict[str, Any], aliases: dict[str, list[str]], **reading: Any
) -> tuple[dict[str, Any], list[str]]:
    """Return the headings of the roles that have any, and the other headings."""
    lists = {name: _listed(it) for name, it in given.items()}
    single = {name: it[0] for name, it in lists.items() if name in _ROLES and len(it) == 1}
    table = read_table(source, [], _ROLES, aliases=aliases, columns=single, **reading)
    used = {heading_key(heading) for it in lists.values() for heading in it}
    others = [heading for heading in table.other_headings if heading_key(heading) not in used]
    return {name: [table.heading(name)] for name in _ROLES if name in table} | lists, others


def _listed(headings: Any) -> list[str]:
    return (
        list(map(str, headings)) if isinstance(headings, list | tuple) else str(headings).split(",")
    )


def _next_of(heading: str, headings: Sequence[str]) -> list[str]:
    keys = set(map(heading_key, next_headings(heading)))
    return [it for it in headings if heading_key(it) in keys]


def _observation(headings: Sequence[str]) -> list[str]:
    """Return the columns that are named as observations, or else all that may be."""
    usable = [it for it in headings if not _NOT_OBSERVED.fullmatch(heading_key(it))]
    with_next = [it for it in usable if _next_of(it, headings)]
    return with_next or list(filter(_OBSERVATION.fullmatch, usable)) or usable
