"""How the log keeps a decision's request.

A context that is a list, and nothing more, is kept as bytes. Any other request is text: a line of
JSON with what the reward will need, and another with the arms on offer. Of a ranking's decisions
only the first has that second line.
"""

import json
from typing import Any, NamedTuple

import numpy as np

from bellmark.bandits.checks import PLAIN_NAMES
from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.requests.request import Request
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label

Logged = bytes | str | None


class Outcome(NamedTuple):
    """What learning from a decision needs, besides its arm and reward."""

    context: Floats | Features | None
    features: Features
    position: int | None  # from 1, if it was part of a ranking


def check_labels(arms: list[Label] | None) -> None:
    if arms and not PLAIN_NAMES.issuperset(map(type, arms)):
        for arm in arms:
            label_json(arm)


def read_offer(text: str) -> list[Label] | dict[Label, Features]:
    offer = json.loads(text)
    arms = list(map(label_from, offer["arms"]))
    return dict(zip(arms, offer["features"], strict=True)) if "features" in offer else arms


def dump(request: Request, chosen: int, position: int | None) -> Logged:
    context, arms, features = request.context, request.arms, request.features
    if arms is None and position is None and not isinstance(context, dict):
        return to_bytes(context) if isinstance(context, np.ndarray) else None
    offer = {"arms": arms, "features": features} if features else {"arms": arms}
    first = _to_json([context, features[chosen] if features else {}, position])
    return f"{first}\n{_to_json(offer) if arms and position in (None, 1) else ''}"


def load(logged: Logged) -> Outcome:
    if not isinstance(logged, str):
        return Outcome(None if logged is None else from_bytes(logged), {}, None)
    context, features, position = json.loads(logged[: logged.index("\n")])
    return Outcome(np.array(context) if isinstance(context, list) else context, features, position)


def label_json(arm: Label) -> str:
    try:
        text = json.dumps(arm, allow_nan=False)
    except (TypeError, ValueError):
        raise BellmarkError(
            f"The arm {arm!r} cannot be stored. Name arms by text, numbers or tuples of those."
        ) from None
    return text


def label_from(value: Any) -> Label:
    return tuple(map(label_from, value)) if isinstance(value, list) else value


def to_bytes(numbers: Floats) -> bytes:
    return numbers.astype("<f8", copy=False).tobytes()


def from_bytes(data: bytes) -> Floats:
    return np.frombuffer(data, "<f8").astype(np.float64)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else float(value)


_to_json = json.JSONEncoder(default=_plain, separators=(",", ":"), check_circular=False).encode
