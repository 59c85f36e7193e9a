"""model.json and model.safetensors: an MDP or a bandit problem."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bellmark.bandits.problem import BanditProblem, Machines
from bellmark.core.arrays import frozen
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.rows import Rows
from bellmark.core.snapshot import Arrays
from bellmark.core.stages import Stages
from bellmark.runs.folder import Folder
from bellmark.runs.labels import pack_labels, unpack_labels
from bellmark.runs.settings import objective_data, objective_from
from bellmark.runs.values import decoded, decoded_fields, encoded, encoded_fields
from bellmark.runs.writer import Contents

MODEL = "model.json"
_ARRAYS = "model.safetensors"
_ROWS = ("first_pair", "first_outcome", "next_state", "probability", "reward")
_OPTIONAL = ("outcome_reward", "start", "final_reward")
_MACHINES = ("contexts", "chance", "payout", "noise")


def pack(model: MDP | BanditProblem, contents: Contents) -> None:
    if MODEL in contents:
        return
    data: dict[str, Any]
    if isinstance(model, BanditProblem):
        data = {"form": "arms", "arms": encoded(tuple(model.arms))}
        arrays = {name: getattr(model.machines, name) for name in _MACHINES}
    else:
        pack_labels(model.states, model.actions, contents)
        arrays = {}
        data = {"form": "mdp", **_rules_data(model, arrays, "")}
        data["notes"] = _notes_data(model.notes, arrays)
        if (stages := model.stages) is not None:
            arrays |= {"schedule": stages.schedule, "terminal": stages.terminal}
            arrays["known_from"] = np.stack(stages.known_from)
            data["stages"] = [
                _rules_data(stage, arrays, f"stages.{position}.")
                for position, stage in enumerate(stages.models)
            ]
    contents.files |= {MODEL: data, _ARRAYS: arrays}


def unpack(folder: Folder) -> Any:
    if MODEL not in folder.shared:
        data = folder.json(MODEL)
        arrays = {name: frozen(array) for name, array in folder.arrays(_ARRAYS).items()}
        read = {"arms": _arms, "mdp": _mdp}[data["form"]]
        folder.shared[MODEL] = read(folder, data, arrays)
    return folder.shared[MODEL]


def require(holds: object, what: str) -> None:
    """Check what compiled code takes on trust."""
    if not holds:
        raise ValueError(f"its {what} do not fit together")


def _arms(folder: Folder, data: dict[str, Any], arrays: Arrays) -> BanditProblem:
    arms = Labels("arm", decoded(data["arms"]))
    machines = Machines(**{name: arrays[name] for name in _MACHINES})
    shapes = {arrays[name].shape for name in _MACHINES[1:]}
    require(shapes == {(len(machines.contexts), len(arms))} and machines.chance.size, "arms")
    return BanditProblem(arms, machines)


def _mdp(folder: Folder, data: dict[str, Any], arrays: Arrays) -> MDP:
    labels, stages = unpack_labels(folder), None
    if "stages" in data:
        stages = Stages(
            models=tuple(
                _rules(*labels, stage, arrays, f"stages.{position}.")
                for position, stage in enumerate(data["stages"])
            ),
            schedule=arrays["schedule"],
            known_from=tuple(arrays["known_from"]),
            terminal=arrays["terminal"],
        )
    notes = _notes(data["notes"], arrays)
    return replace(_rules(*labels, data, arrays, ""), stages=stages, notes=notes)


def _rules_data(mdp: MDP, arrays: Arrays, prefix: str) -> dict[str, Any]:
    own = {name: getattr(mdp.rows, name) for name in _ROWS}
    own |= {name: getattr(mdp, name) for name in ("pair_action", *_OPTIONAL)}
    arrays |= {prefix + name: array for name, array in own.items() if array is not None}
    return {
        "minimize": bool(mdp.minimize),
        "objective": objective_data(mdp.objective),
        "reward_error": encoded(float(mdp.reward_error)),
    }


def _rules(
    states: Labels, actions: Labels, data: dict[str, Any], arrays: Arrays, prefix: str
) -> MDP:
    mdp = MDP(
        states=states,
        actions=actions,
        rows=Rows.of(**{name: arrays[prefix + name] for name in _ROWS}),
        pair_action=arrays[prefix + "pair_action"].astype(np.uint32, copy=False),
        outcome_reward=arrays.get(prefix + "outcome_reward"),
        start=arrays.get(prefix + "start"),
        final_reward=arrays.get(prefix + "final_reward"),
        reward_error=decoded(data["reward_error"]),
        minimize=data["minimize"],
        objective=objective_from(data["objective"]),
    )
    _check(mdp)
    return mdp


def _check(mdp: MDP) -> None:
    rows, states = mdp.rows, len(mdp.states)
    pairs, outcomes = len(rows.reward), len(rows.next_state)
    lengths = [
        (states + 1, rows.first_pair),
        (pairs + 1, rows.first_outcome),
        *((pairs, array) for array in (rows.reward, mdp.pair_action)),
        *((outcomes, array) for array in (rows.next_state, rows.probability, mdp.outcome_reward)),
        *((states, array) for array in (mdp.start, mdp.final_reward)),
    ]
    require(all(it is None or it.shape == (length,) for length, it in lengths), "model's arrays")
    require(
        rows.first_pair[0] == rows.first_outcome[0] == 0
        and (rows.first_pair[-1], rows.first_outcome[-1]) == (pairs, outcomes)
        and (rows.first_pair[:-1] <= rows.first_pair[1:]).all()
        and (rows.first_outcome[:-1] < rows.first_outcome[1:]).all()
        and (rows.next_state < states).all()
        and (mdp.pair_action < len(mdp.actions)).all(),
        "model's rows",
    )


def _notes_data(notes: Mapping[str, Any], arrays: Arrays) -> dict[str, Any]:
    notes = dict(notes)
    if "counts" in notes:
        arrays["counts"] = notes.pop("counts")
    if "market" in notes:
        notes["market"] = market_data(notes["market"])
    return encoded_fields(notes)


def _notes(data: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    notes = decoded_fields(data)
    if "counts" in arrays:
        notes["counts"] = arrays["counts"]
    if "market" in notes:
        notes["market"] = market_from(notes["market"])
    return notes


def market_data(market: Any) -> dict[str, Any]:
    prices = {"dates": market.prices.dates, "closes": market.prices.closes}
    return prices | {"levels": market.levels, "split": market.split, "cost": market.cost}


def market_from(data: dict[str, Any]) -> Any:
    from bellmark.problems.prices import Prices
    from bellmark.problems.trading import Market

    prices = Prices(data["dates"], data["closes"])
    return Market(prices, data["levels"], data["split"], data["cost"])
