"""model.json and model.safetensors: an MDP, a POMDP, a bandit problem or a dataset."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bellmark.bandits.catalogue import Catalogue, checked_catalogue
from bellmark.bandits.problem import BanditProblem, RewardDistributions
from bellmark.core.arrays import Floats, frozen
from bellmark.core.grid.nodes import End, GridStates
from bellmark.core.labels import Labels
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.mdp import MDP, Stages
from bellmark.core.measure import Measure
from bellmark.core.pomdp import POMDP
from bellmark.core.post_decision import PostDecisionMDP, SharedRows, after_rows, step_rewards
from bellmark.core.rates import Rates
from bellmark.core.rows import Rows
from bellmark.store.encoding.settings import objective_data, objective_from
from bellmark.store.encoding.values import decode, decode_fields, encode, encode_fields
from bellmark.store.kinds.labels import pack_labels, unpack_labels
from bellmark.store.reader import Folder, cast_arrays, entry
from bellmark.store.writer import Contents

if TYPE_CHECKING:
    from bellmark.datasets.dataset import Dataset

MODEL = "model.json"
_ARRAYS = "model.safetensors"
_ROWS = ("first_pair", "first_outcome", "next_state", "probability", "reward")
_OPTIONAL = ("outcome_reward", "start", "final_reward")
_BANDIT_ARRAYS = ("contexts", "chance", "payout", "noise")
_TYPES = {
    np.uint32: (
        "first_pair",
        "first_outcome",
        "next_state",
        "pair_action",
        "post_state",
        "first_observation",
        "observation",
        "schedule",
        "known_from",
    ),
    np.float64: (
        "probability",
        "reward",
        "decision_reward",
        "observation_probability",
        "amount",
        "above",
        "below",
        *Rates._fields,
        *_OPTIONAL,
        *_BANDIT_ARRAYS,
    ),
    np.int64: ("counts",),
    np.bool_: ("terminal",),
}


def pack(model: "MDP | POMDP | BanditProblem | Dataset", contents: Contents) -> None:
    if MODEL in contents:
        return
    data: dict[str, Any]
    arrays: Arrays
    if not isinstance(model, MDP | POMDP | BanditProblem):
        from bellmark.store.kinds.datasets import pack_dataset

        contents.require_format(2)
        contents.files[MODEL], contents.files[_ARRAYS] = pack_dataset(model)
        return
    if isinstance(model, POMDP):
        from bellmark.store.kinds.observations import observation_data

        pack(model.mdp, contents)
        contents.require_format(2)
        arrays = contents.files[_ARRAYS]
        data = contents.files[MODEL] | observation_data(model, arrays)
    elif isinstance(model, BanditProblem):
        data = {"form": "arms", "arms": encode(tuple(model.arms))}
        if model.catalogue is not None:
            contents.require_format(2)
            data["catalogue"] = model.catalogue._asdict()
        arrays = dict(zip(_BANDIT_ARRAYS, model.distributions, strict=True))
    else:
        pack_labels(model.states, model.actions, contents)
        arrays = {}
        data = {"form": "mdp", **_encode_dynamics(model, arrays, "")}
        if isinstance(model, PostDecisionMDP) or model.rates is not None:
            contents.require_format(2)
        data["notes"] = _encode_notes(model.notes, arrays)
        if (stages := model.stages) is not None:
            arrays |= {"schedule": stages.schedule, "terminal": stages.terminal}
            arrays["known_from"] = np.stack(stages.known_from)
            data["stages"] = [
                _encode_dynamics(stage, arrays, f"stages.{position}.")
                for position, stage in enumerate(stages.models)
            ]
    contents.files |= {MODEL: data, _ARRAYS: cast_arrays(arrays, _TYPES)}


def unpack(folder: Folder) -> Any:
    if MODEL not in folder.shared:
        folder.shared[MODEL] = _decode(folder, folder.json(MODEL))
    return folder.shared[MODEL]


def _decode(folder: Folder, data: dict[str, Any]) -> Any:
    if data["form"] == "dataset":
        from bellmark.store.kinds.datasets import unpack_dataset

        return unpack_dataset(data, folder.arrays(_ARRAYS))
    arrays = {name: frozen(array) for name, array in folder.arrays(_ARRAYS, _TYPES).items()}
    read = {"arms": _decode_bandit, "mdp": _decode_mdp, "pomdp": _decode_pomdp}[data["form"]]
    return read(folder, data, arrays)


def _decode_bandit(folder: Folder, data: dict[str, Any], arrays: Arrays) -> BanditProblem:
    arms = Labels("arm", decode(data["arms"]))
    distributions = RewardDistributions(*(arrays[name] for name in _BANDIT_ARRAYS))
    shapes = {arrays[name].shape for name in _BANDIT_ARRAYS[1:]}
    require(
        shapes == {(len(distributions.contexts), len(arms))} and distributions.probability.size,
        "arms",
    )
    require(
        distributions.contexts.ndim == 2 and all(np.isfinite(it).all() for it in distributions),
        "arms",
    )
    catalogue = None
    if "catalogue" in data:
        contexts, features, offers, period, shown = Catalogue(**data["catalogue"])
        require(len(contexts) in (0, len(distributions.contexts)), "contexts")
        by_arm = dict(zip(arms, features, strict=True)) if features else None
        listed = [[arms[at] for at in offer] for offer in offers]
        catalogue = checked_catalogue(arms, contexts, by_arm, listed, period, shown)
    return BanditProblem(arms, distributions, catalogue)


def _decode_pomdp(folder: Folder, data: dict[str, Any], arrays: Arrays) -> POMDP:
    from bellmark.store.kinds.observations import with_observations

    return with_observations(_decode_mdp(folder, data, arrays), data, arrays)


def _decode_mdp(folder: Folder, data: dict[str, Any], arrays: Arrays) -> MDP:
    labels, stages = unpack_labels(folder), None
    if "stages" in data:
        stages = Stages(
            models=tuple(
                _decode_dynamics(*labels, stage, arrays, f"stages.{position}.")
                for position, stage in enumerate(data["stages"])
            ),
            schedule=arrays["schedule"],
            known_from=tuple(arrays["known_from"]),
            terminal=arrays["terminal"],
        )
        count, states = len(stages.models), len(labels[0])
        shapes = stages.schedule.ndim, arrays["known_from"].shape, stages.terminal.shape
        require(shapes == (1, (count, states), (states,)), "stages")
        require(stages.schedule.max() < count, "stages")
        names = [about["name"] for about in data.get("measures", ())]
        require(all(list(it.measures) == names for it in stages.models), "measures")
    notes = _decode_notes(data["notes"], arrays)
    require("counts" not in notes or notes["counts"].shape == arrays["pair_action"].shape, "counts")
    return replace(_decode_dynamics(*labels, data, arrays, ""), stages=stages, notes=notes)


def _encode_dynamics(mdp: MDP, arrays: Arrays, prefix: str) -> dict[str, Any]:
    members = mdp.arrays | {"start": mdp.start, "final_reward": mdp.final_reward}
    members |= {_overshoot_name(end): distance for end, distance in mdp.overshoots.items()}
    members |= {f"measures.{at}.amount": it.amount for at, it in enumerate(mdp.measures.values())}
    measures = [
        {"name": name, "error": encode(float(it.error))} for name, it in mdp.measures.items()
    ]
    arrays |= {prefix + name: array for name, array in members.items() if array is not None}
    return {
        "minimize": bool(mdp.minimize),
        "objective": objective_data(mdp.objective),
        "reward_error": encode(float(mdp.reward_error)),
        **({"measures": measures} if measures else {}),
    }


def _decode_dynamics(
    states: Labels, actions: Labels, data: dict[str, Any], arrays: Arrays, prefix: str
) -> MDP:
    ends = states.grid.ends if isinstance(states, GridStates) else []
    saved = {end: arrays.get(prefix + _overshoot_name(end)) for end in ends}
    common: dict[str, Any] = {
        "overshoots": {end: distance for end, distance in saved.items() if distance is not None},
        "measures": _decode_measures(data, arrays, prefix),
        "states": states,
        "actions": actions,
        "pair_action": arrays[prefix + "pair_action"],
        "start": arrays.get(prefix + "start"),
        "final_reward": arrays.get(prefix + "final_reward"),
        "reward_error": float(decode(data["reward_error"])),
        "minimize": entry(data, "minimize", bool),
        "objective": objective_from(data["objective"]),
    }
    first_pair, *columns = (arrays[prefix + name] for name in _ROWS)
    outcome_reward = arrays.get(prefix + "outcome_reward")
    if prefix + "post_state" in arrays:
        rows = after_rows(*columns)
        post_state, decided = arrays[prefix + "post_state"], arrays[prefix + "decision_reward"]
        require(post_state.shape == decided.shape, "model's arrays")
        require((post_state < len(rows.reward)).all(), "model's rows")
        shared = SharedRows.of(
            first_pair, post_state, step_rewards(decided, post_state, rows), rows
        )
        mdp: MDP = PostDecisionMDP(
            shared=shared, decision_reward=decided, after_reward=outcome_reward, **common
        )
    else:
        rows = Rows.of(first_pair, *columns)
        mdp = MDP(rows=rows, outcome_reward=outcome_reward, **common)
    _check_mdp(mdp, rows, outcome_reward)
    if prefix + "event_rate" not in arrays:
        return mdp
    rates = Rates(*(arrays[prefix + name] for name in Rates._fields))
    require([it.shape for it in rates] == [rows.probability.shape, rows.reward.shape], "rates")
    require(all(np.isfinite(it).all() for it in rates) and (rates.event_rate >= 0).all(), "rates")
    return replace(mdp, rates=rates, objective=mdp.objective and mdp.objective.in_continuous_time())


def _decode_measures(data: dict[str, Any], arrays: Arrays, prefix: str) -> dict[str, Measure]:
    measures = {}
    for at, about in enumerate(data.get("measures", ())):
        amount = arrays[f"{prefix}measures.{at}.amount"]
        fits = amount.shape == arrays[prefix + "pair_action"].shape
        require(fits and np.isfinite(amount).all(), "measures")
        measures[entry(about, "name", str)] = Measure(amount, float(decode(about["error"])))
    return measures


def _overshoot_name(end: End) -> str:
    return f"grid.{end.axis}.{'above' if end.is_upper else 'below'}"


def _check_mdp(mdp: MDP, rows: Rows, outcome_reward: Floats | None) -> None:
    """Check a model, given the rows that it stores: its pairs' or its post-decision states'."""
    states, pairs = len(mdp.states), len(mdp.pair_reward)
    row_count, outcomes = len(rows.reward), len(rows.next_state)
    lengths: list[tuple[int, NDArray[Any] | None]] = [
        (states + 1, mdp.first_pair),
        (row_count + 1, rows.first_outcome),
        (row_count, rows.reward),
        *((pairs, array) for array in (mdp.pair_reward, mdp.pair_action)),
        *((pairs, array) for array in mdp.overshoots.values()),
        *((outcomes, array) for array in (rows.next_state, rows.probability, outcome_reward)),
        *((states, array) for array in (mdp.start, mdp.final_reward)),
    ]
    require(all(it is None or it.shape == (length,) for length, it in lengths), "model's arrays")
    require(
        mdp.first_pair[0] == rows.first_outcome[0] == 0
        and (mdp.first_pair[-1], rows.first_outcome[-1]) == (pairs, outcomes)
        and (mdp.first_pair[:-1] <= mdp.first_pair[1:]).all()
        and (rows.first_outcome[:-1] < rows.first_outcome[1:]).all()
        and (rows.next_state < states).all()
        and (mdp.pair_action < len(mdp.actions)).all(),
        "model's rows",
    )
    rewards = mdp.pair_reward, outcome_reward, mdp.final_reward
    sums = np.add.reduceat(rows.probability, rows.first_outcome[:-1]) if row_count else 1
    require(
        all(it is None or np.isfinite(it).all() for it in rewards)
        and (rows.probability > 0).all()
        and np.allclose(sums, 1)
        and (mdp.start is None or (mdp.start.min() >= 0 and np.isclose(mdp.start.sum(), 1))),
        "model's numbers",
    )


def _encode_notes(notes: Mapping[str, Any], arrays: Arrays) -> dict[str, Any]:
    notes = dict(notes)
    if "counts" in notes:
        arrays["counts"] = notes.pop("counts")
    if "market" in notes:
        notes["market"] = market_data(notes["market"])
    return encode_fields(notes)


def _decode_notes(data: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    notes = decode_fields(data)
    if "counts" in arrays:
        notes["counts"] = arrays["counts"]
    if "market" in notes:
        notes["market"] = market_from(notes["market"])
    return notes


def market_data(market: Any) -> dict[str, Any]:
    prices = {"dates": market.prices.dates, "closes": market.prices.closes}
    return prices | {"levels": market.levels, "split": market.split, "cost": market.cost}


def market_from(data: dict[str, Any]) -> Any:
    from bellmark.problems.trading.market import Market
    from bellmark.problems.trading.prices import Prices

    prices = Prices(data["dates"], data["closes"])
    return Market(prices, data["levels"], data["split"], data["cost"])
