"""A bandit's policy that takes named features and the arms on offer."""

from typing import Any

from bellmark.bandits.requests.policy import FeaturePolicy
from bellmark.core.learning.snapshot import Arrays
from bellmark.store.encoding.settings import algorithm_data, algorithm_from
from bellmark.store.encoding.values import decode, decode_fields, encode, encode_fields
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents


def pack(policy: FeaturePolicy, estimates: Any, contents: Contents) -> tuple[Any, Arrays]:
    contents.require_format(2)
    algorithm, facts, arrays, catalogue = policy.parts
    listed = tuple((arm, tuple(features.items())) for arm, features in catalogue.items())
    data = {"facts": encode_fields(facts), "catalogue": encode(listed)}
    return algorithm_data(algorithm) | data, arrays


def unpack(data: dict[str, Any], arrays: Arrays, folder: Folder) -> tuple[Any, Any]:
    catalogue = {arm: dict(features) for arm, features in decode(data["catalogue"])}
    policy = FeaturePolicy(algorithm_from(data), decode_fields(data["facts"]), arrays, catalogue)
    return policy, policy
