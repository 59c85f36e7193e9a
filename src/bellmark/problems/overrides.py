"""Applying a builder's keywords to a model that is already built."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import Floats, frozen
from bellmark.core.mdp import MDP
from bellmark.core.measure import Measure
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.models.assemble.build import assemble
from bellmark.models.assemble.draft import Draft, PostDecisionDraft
from bellmark.models.options import Options, check_options


def with_options(mdp: MDP, **options: Unpack[Options]) -> MDP:
    """Return the model with these options replacing its own. `terminal` adds terminal states."""
    options.setdefault("minimize", mdp.minimize)
    model = assemble(_draft_of(mdp), options, mdp.notes)
    return replace(
        model,
        measures={
            name: measure._replace(error=mdp.measures[name].error)
            for name, measure in model.measures.items()
        },
        start=mdp.start if model.start is None else model.start,
        objective=model.objective or mdp.objective,
    )


def with_defaults(options: Options, **defaults: Unpack[Options]) -> Options:
    """Fill in a problem's own options. An objective that was given replaces its own entirely."""
    if check_options(options) is not None:
        defaults |= {"discount": None, "horizon": None, "average": False}
    return defaults | options


def with_measures(mdp: MDP, **amounts: ArrayLike) -> MDP:
    """Give a model measures by pair, which is far quicker than listing them with each outcome."""
    measures = {name: Measure(frozen(np.array(it, np.float64))) for name, it in amounts.items()}
    return replace(mdp, measures=measures)


def by_pair(mdp: MDP, by_state: ArrayLike) -> Floats:
    return np.asarray(by_state, np.float64).repeat(np.diff(mdp.first_pair))


def _draft_of(mdp: MDP) -> Draft:
    arrays: dict[str, Any] = mdp.arrays
    rewards = "reward" if arrays["outcome_reward"] is None else "outcome_reward"
    columns: dict[str, Any] = {
        **{name: arrays[name] for name in ("first_outcome", "next_state", "probability")},
        "states": mdp.states,
        "actions": mdp.actions,
        "state": np.arange(len(mdp.states), dtype=np.uint32).repeat(np.diff(mdp.first_pair)),
        "action": mdp.pair_action,
        rewards: mdp.sign * arrays[rewards],
        "measures": {name: measure.amount for name, measure in mdp.measures.items()},
        "ends": mdp.is_terminal,
        "borrowed": True,
    }
    if not isinstance(mdp, PostDecisionMDP):
        return Draft(**columns)
    return PostDecisionDraft(
        post_states=range(mdp.shared.after.state_count),
        post_state=mdp.shared.post_state,
        decision_reward=mdp.sign * mdp.decision_reward,
        **columns,
    )
