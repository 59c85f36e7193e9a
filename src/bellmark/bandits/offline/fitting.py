"""Fitting a policy to a bandit's log."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bellmark.bandits.algorithms.base import BanditAlgorithm
from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.live.bandit import Bandit
from bellmark.bandits.live.outcomes import RowError
from bellmark.bandits.offline.arm_features import ArmNames
from bellmark.bandits.offline.logs import BanditLog, read_log
from bellmark.bandits.requests.policy import FeaturePolicy
from bellmark.core.errors import ModelError
from bellmark.core.labels import Label
from bellmark.io.reading.table import Source


def fit_logs(
    logs: Source,
    algorithm: BanditAlgorithm | str | Bandit | None = None,
    *,
    context: str | Sequence[str] | None = None,
    arms: Any = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> FeaturePolicy:
    """Fit a model of the rewards in a bandit's log, and return the policy that is greedy for it.

    The arguments are as for `evaluate_logs`, and the log needs no probabilities. The default
    `algorithm` is logistic for rewards from 0 to 1, and otherwise linucb. If it is a `Bandit`, that
    bandit learns the log too. The policy takes a dict of the columns that `context` names.
    """
    log = read_log(logs, context, arms, columns, sheet, encoding, needs_probability=False)
    log = log.by_offer().by_position()
    if algorithm is None:
        algorithm = "logistic" if 0 <= log.reward.min() <= log.reward.max() <= 1 else "linucb"
    bandit = algorithm if isinstance(algorithm, Bandit) else Bandit(None, algorithm, seed=0)
    played, features = _played_arms(log, bandit.arms)
    contexts = log.contexts_for(bandit.context_names)
    # A log may be sorted by arm or by reward, and one pass would then favour its end.
    order = np.random.default_rng(0).permutation(len(played))
    rows = order.tolist() if bandit.algorithm.contextual else range(len(played))
    try:
        bandit.update_many(
            [played[row] for row in rows],
            log.reward[rows].tolist(),
            [contexts[at] for at in log.context[rows]],
            [features[row] for row in rows],
            [log.positions[at] for at in log.context[rows]],
        )
    except RowError as error:
        raise ModelError(f"{log.where(rows[error.row])}: {error.reason}") from None
    return bandit.policy(log.catalogue or dict(zip(played, features, strict=True)))


def _played_arms(log: BanditLog, known: list[Label]) -> tuple[list[Label], list[Features]]:
    """Return each row's arm, by the name that its offer or the bandit has, and its features."""
    played, features, own = [], [], ArmNames(known)
    catalogue = log.catalogue and ArmNames(log.catalogue)
    for row, (position, context) in enumerate(zip(log.arm, log.context, strict=True)):
        arm, offer = log.arms[position], log.offers[context]
        if offer is not None and arm not in offer:
            names = catalogue if catalogue and offer is log.catalogue else ArmNames(offer)
            if (found := names.find(arm)) is None:
                raise ModelError(
                    f"{log.where(row)}: the arm {arm!r} is not among the arms on offer. "
                    "Add it to them, or correct its name."
                )
            arm = found
        features.append({} if offer is None else offer[arm])
        played.append(arm if (name := own.find(arm)) is None else name)
    return played, features
