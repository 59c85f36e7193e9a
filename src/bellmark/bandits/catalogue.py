"""What a simulated bandit problem's requests hold: named features, and arms that come and go."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from bellmark.bandits.features.vocabulary import Features, NewEntries, Vocabulary
from bellmark.core.errors import BellmarkError, ModelError
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.settings import checked_count


class Catalogue(NamedTuple):
    contexts: Sequence[Features]  # for each row, or empty if contexts are numbers
    features: Sequence[Features]  # for each arm, or empty
    offers: Sequence[Sequence[int]]  # the arms on offer in each period, after which they repeat
    period: int  # in pulls
    shown: int  # how many arms each pull shows

    def offer_at(self, step: int) -> int:
        return step // self.period % len(self.offers)


def checked_catalogue(
    arms: Labels,
    contexts: Sequence[Features],
    features: Mapping[Label, Features] | None,
    offers: Iterable[Iterable[Label]] | None,
    period: int,
    count: int,
) -> Catalogue:
    if features is not None and not (
        isinstance(features, Mapping)
        and all(isinstance(features.get(arm), Mapping) for arm in arms)
    ):
        raise ModelError(f"`features` must map each of the arms {arms!r} to a dict.")
    own = [] if features is None else [features[arm] for arm in arms]
    vocabulary, new = Vocabulary(), NewEntries()
    vocabulary.encode({}, list(arms), own, new)
    for row, context in enumerate(contexts):
        try:
            vocabulary.encode(context, [], [], new)
        except BellmarkError as error:
            raise ModelError(f"Row {row} of `contexts`: {error}") from None
    count, listed = checked_count("count", count, at_least=1), []
    for at, offer in enumerate([arms] if offers is None else offers):
        if isinstance(offer, str) or not isinstance(offer, Iterable):
            raise ModelError(f"Offer {at} is {offer!r}. `offers` must be a list of lists of arms.")
        listed.append(tuple(sorted(set(map(arms.index, offer)))))
        if len(listed[-1]) < count:
            raise ModelError(f"Offer {at} has {len(listed[-1])} arms, and needs at least {count}.")
    if not listed:
        raise ModelError("`offers` is empty. Give a list of arms for each period.")
    return Catalogue(
        _plain(contexts), _plain(own), listed, checked_count("period", period, at_least=1), count
    )


def _plain(dicts: Sequence[Features]) -> list[Features]:
    def plain(value: Any) -> Any:
        return str.__str__(value) if isinstance(value, str) else float(value)

    return [{str(k): plain(v) for k, v in it.items() if v is not None} for it in dicts]
