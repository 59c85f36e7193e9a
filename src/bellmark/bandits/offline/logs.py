"""Reading a bandit's log."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bellmark.bandits.features.vocabulary import Features
from bellmark.bandits.live.bandit import Bandit
from bellmark.bandits.live.log_frames import NAMED_CONTEXT
from bellmark.bandits.live.logged_requests import read_offer
from bellmark.bandits.offline.arm_features import ARM_HEADINGS, ArmNames, read_arms
from bellmark.bandits.offline.contexts import as_features, read_contexts
from bellmark.bandits.state import LARGEST
from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.errors import BellmarkError, ModelError
from bellmark.core.labels import Label, Labels
from bellmark.io.reading.spellings import refuse_two_spellings
from bellmark.io.reading.table import InputTable, Source, read_table

_ALIASES = {
    "arm": ARM_HEADINGS,
    "reward": ["click"],
    "probability": ["propensity", "propensity_score", "pscore"],
}
_STORED_FEATURE = re.compile(r"context_\d+")
_MOST_POSITIONS = 50  # in the reward model; any later ones count as the last


@dataclass(frozen=True, eq=False)
class BanditLog:
    """The decisions whose reward is known. Each distinct context is stored once."""

    arms: Labels
    are_arms_exact: bool  # from a `Bandit`, so that they cannot hold typos
    arm: Integers  # [rows]: a position in `arms`
    reward: Floats  # [rows]
    probability: Floats  # [rows]
    context: Integers  # [rows]: a position in `contexts`
    contexts: list[Any]  # as a function is given them
    names: list[str] | None  # of a context's parts, or None if it is a list of numbers
    offers: list[Mapping[Label, Features] | None]  # [contexts]
    positions: list[int | None]  # [contexts]: in a ranking, from 1
    features: Floats  # [contexts, features]: as the reward model is given them
    catalogue: dict[Label, Features] | None  # on offer where a row does not say
    table: InputTable
    rows: Integers  # [rows]: of `table`
    optional: list[str]  # offer and position, where it has them and they have no other role

    def where(self, row: int) -> str:
        return self.table.where(int(self.rows[row]))

    def contexts_for(self, known: list[str] | None) -> list[Any]:
        """Return the contexts for a learner that knows these names, or for None takes lists."""
        if self.names is None or isinstance(self.contexts[0], dict):
            return self.contexts
        parts = [it if isinstance(it, tuple) else (it,) for it in self.contexts]
        if known is None:
            return parts if self.names else self.contexts
        if known and not set(known) & set(self.names):
            raise BellmarkError(
                f"The policy's context has the features {known!r:.200}, and none of those is read "
                "from the log. Name their columns with context=."
            )
        return [as_features(self.names, it) for it in parts] if self.names else self.contexts

    def by_offer(self) -> "BanditLog":
        """Return the log with a context for each set of arms that its rows had on offer."""
        texts, codes = self.table.verbatim("offer") if "offer" in self.optional else ([], self.rows)
        if not any(str(text).lstrip().startswith("{") for text in texts):
            return self
        log, first = self._split(codes := codes[self.rows])
        names, offers = ArmNames(self.catalogue or ()), {}
        for code, row in zip(*np.unique(codes, return_index=True), strict=True):
            try:
                offers[code] = self._offer(texts[code], names) if texts[code] else self.catalogue
            except (ValueError, TypeError, KeyError):
                raise ModelError(
                    f"{self.where(row)}: the offer is {texts[code]!r:.80}. It must be JSON such as "
                    '{"arms": ["a", "b"]}, as Bandit.log() writes it.'
                ) from None
        return replace(log, offers=[offers[code] for code in codes[first]])

    def by_position(self) -> "BanditLog":
        """Return the log with a context for each position, if its rows are parts of rankings."""
        if "position" not in self.optional:
            return self
        try:
            numbers = np.nan_to_num(self.table.numbers("position", finite=False), nan=1, posinf=-1)
        except ModelError:  # such as "top" and "side"
            return self
        if not ((numbers >= 0) & (numbers == np.floor(numbers)) & (numbers < 2**30)).all():
            return self
        places = (numbers - min(numbers.min(), 1)).astype(np.int64)[self.rows]
        log, first = self._split(places)
        later = np.arange(1, min(places.max(), _MOST_POSITIONS) + 1)
        features = np.hstack(
            [log.features, np.equal.outer(places[first].clip(max=_MOST_POSITIONS), later)]
        )
        return replace(log, positions=(places[first] + 1).tolist(), features=features)

    def _split(self, codes: Any) -> tuple["BanditLog", Integers]:
        """Give rows with different codes different contexts. Also return each one's first row."""
        keys = self.context * (int(codes.max()) + 1) + codes
        _, first, context = np.unique(keys, return_index=True, return_inverse=True)
        old = self.context[first]
        contexts, offers, positions = (
            [values[at] for at in old] for values in (self.contexts, self.offers, self.positions)
        )
        split = replace(self, context=context, contexts=contexts, features=self.features[old])
        return replace(split, offers=offers, positions=positions), first

    def _offer(self, text: str, names: ArmNames) -> Mapping[Label, Features]:
        if isinstance(offer := read_offer(text), dict):
            return offer
        return {arm: (self.catalogue or {}).get(names.find(arm), {}) for arm in offer}


def read_log(
    source: Source,
    context: str | Sequence[str] | None,
    arms: Any,
    columns: Mapping[str, str] | None,
    sheet: str | None = None,
    encoding: str | None = None,
    *,
    needs_probability: bool = True,
    usual_context: Sequence[str] = (),
) -> BanditLog:
    """`usual_context` lists the columns to read, where they exist, if `context` names none."""
    named = [context] if isinstance(context, str) else list(context or [])
    numeric = ["reward", "probability"] if needs_probability else ["reward"]
    is_exact = isinstance(source, Bandit)
    if isinstance(source, Bandit) and (source := source.log()).is_empty():
        raise BellmarkError("The bandit has logged nothing. Play it with decide(), not choose().")
    ranking = _unclaimed(("position", "offer"), named, columns)
    table = read_table(
        source,
        ["arm", *numeric, *named],
        [it for it in ("waiting", *ranking, "probability") if it not in named + numeric],
        numeric=numeric,
        aliases=_ALIASES,
        columns=columns,
        sheet=sheet,
        encoding=encoding,
    )
    scored = ~table.flags("waiting") if "waiting" in table else np.ones(len(table), bool)
    if not scored.any():
        raise ModelError(f"{table.name}: every decision is still waiting. Try again after `wait`.")
    reward = table.numbers("reward", finite=False)
    probability = table.numbers("probability") if needs_probability else np.ones(len(table))
    _require(
        table,
        "reward",
        (np.abs(reward) <= LARGEST) | ~scored,
        "Every decision needs one. Fill it in, or let the Bandit do so by giving it `wait`.",
    )
    _require(
        table,
        "probability",
        (probability >= 1 / LARGEST) & (probability <= 1),
        "It must be the probability of choosing this arm: above 0 and at most 1.",
    )
    labels, (codes,) = table.labels("arm")
    refuse_two_spellings(table, "arm", labels)
    is_played = np.bincount(codes := codes[scored]) > 0
    arm = (np.cumsum(is_played) - 1)[codes]
    played = Labels("arm", [labels[code] for code in np.flatnonzero(is_played)])
    listed = list(filter(_STORED_FEATURE.fullmatch, table.other_headings))
    stored = [it for it in table.other_headings if it.startswith(NAMED_CONTEXT)]
    if context is None:
        named = listed or stored or [name for name in usual_context if name in table]
    row_context, contexts, features = read_contexts(table, named, scored)
    names = [name.removeprefix(NAMED_CONTEXT) for name in named]
    if isinstance(context, str):
        contexts = [value for (value,) in contexts]
    elif context is None and stored and not listed:
        contexts = [as_features(names, values) for values in contexts]
    catalogue = None if arms is None else read_arms(arms, table.heading("arm"))
    return BanditLog(
        arms=played,
        are_arms_exact=is_exact,
        arm=arm,
        reward=reward[scored],
        probability=probability[scored],
        context=row_context,
        contexts=contexts,
        names=None if context is None and listed else names,
        offers=[catalogue] * len(contexts),
        positions=[None] * len(contexts),
        features=features,
        catalogue=catalogue,
        table=table,
        rows=np.flatnonzero(scored),
        optional=[it for it in ranking if it in table],
    )


def _unclaimed(headings: Sequence[str], context: list[str], columns: object) -> list[str]:
    """Return the headings to which neither `context` nor `columns` gives another role."""
    roles, claimed = ["arm", "reward", "probability", "waiting", *context], list(context)
    for pair in columns.items() if isinstance(columns, Mapping) else ():
        if pair[0] in roles or pair[1] in roles:  # It may be written either way round.
            claimed += pair
    return [it for it in headings if it not in {str(name).casefold() for name in claimed}]


def _require(table: InputTable, name: str, valid: Bools, remedy: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        found = "empty" if (cell := table.cell(name, row)) is None else cell
        raise ModelError(f"{table.where(row)}: the {name} is {found}. {remedy}")
