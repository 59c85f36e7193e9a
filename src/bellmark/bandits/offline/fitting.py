"""Fitting a policy to a bandit's log."""

from collections.abc import Mapping, Sequence
from functools import cache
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

# A batch is held in memory once checked, and its rows are encoded again if it has new features.
_BATCH_ROWS = 256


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
    order = np.arange(len(played))
    if bandit.algorithm.contextual:
        np.random.default_rng(0).shuffle(order)
    # A user's bandit gets one batch, so that a refused row leaves it unchanged.
    size = len(order) if bandit is algorithm else _BATCH_ROWS
    for rows in np.split(order, range(size, len(order), size)):
        listed, places = rows.tolist(), log.context[rows].tolist()
        try:
            bandit.update_many(
                [played[row] for row in listed],
                log.reward[rows].tolist(),
                [contexts[at] for at in places],
                [features[row] for row in listed],
                [log.positions[at] for at in places],
            )
        except RowError as error:
            raise ModelError(f"{log.where(rows[error.row])}: {error.reason}") from None
    return bandit.policy(log.catalogue or dict(zip(played, features, strict=True)))


def _played_arms(log: BanditLog, known: list[Label]) -> tuple[list[Label], list[Features]]:
    """Return each row's arm, by the name that its offer or the bandit has, and its features."""
    played, features, own_name, labels = [], [], cache(ArmNames(known).find), list(log.arms)
    catalogue = log.catalogue and ArmNames(log.catalogue)
    for row, (position, context) in enumerate(zip(log.arm, log.context, strict=True)):
        arm, offer = labels[position], log.offers[context]
        if offer is not None and arm not in offer:
            names = catalogue if catalogue and offer is log.catalogue else ArmNames(offer)
            if (found := names.find(arm)) is None:
                raise ModelError(
                    f"{log.where(row)}: the arm {arm!r} is not among the arms on offer. "
                    "Add it to them, or correct its name."
                )
            arm = found
        features.append({} if offer is None else offer[arm])
        played.append(arm if (name := own_name(arm)) is None else name)
    return played, features
