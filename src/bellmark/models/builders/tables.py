"""Building a model from a table with one row per outcome."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import call
from typing import Any, Unpack

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.system.threads import in_parallel
from bellmark.io.reading.header import MissingColumnError
from bellmark.io.reading.spellings import spelling_key
from bellmark.io.reading.table import InputTable, Source
from bellmark.jit.small_jobs import interpreted_if
from bellmark.models.assemble.build import assemble, assemble_outcomes
from bellmark.models.assemble.rates import assemble_rates
from bellmark.models.builders.label_columns import Columns, LabelColumns
from bellmark.models.builders.measure_columns import MeasureColumns, MeasureNames
from bellmark.models.builders.rate_columns import PER_TIME, RateColumns
from bellmark.models.options import Options, check_options

PAYOFFS = ("reward", "cost")
ALIASES = {"state": ["idstatefrom"], "action": ["idaction"], "next_state": ["idstateto"]}
FEW_ROWS = 20_000  # Plain Python assembles this many in less time than Numba takes to load.
_MOST_ROUNDING = 0.02


def from_table(
    source: Source,
    *,
    columns: Columns | None = None,
    measures: MeasureNames = None,
    sheet: str | None = None,
    encoding: str | None = None,
    **options: Unpack[Options],
) -> MDP:
    """Build a model from a CSV, TSV, Excel or Parquet file, or a Polars or pandas DataFrame.

    The columns are `state`, `action`, `next_state`, `probability`, and `reward` or `cost`. With
    `rate` in place of `probability` the model is in continuous time, as for `from_rates`, and may
    have a column `reward_rate` or `cost_rate`.

    `columns` gives other headings, as in `{"state": "from"}`, or several for a state or an action
    that has parts: `{"state": ["stock", "price"]}`, with `next_stock` and `next_price` for the next
    state. Labels in text files and workbooks stay text; those in DataFrames and Parquet keep their
    types. `sheet` names a workbook's sheet and `encoding` a text file's encoding; `notes` holds
    the ones that were used.

    `measures` lists the headings of more columns to add up, such as `["downtime"]`. In a table of
    rates, `downtime` counts once for each event, and `downtime_rate` per unit of time.
    """
    check_options(options)
    tracked = MeasureColumns(measures)
    found, weight = _read(source, columns, tracked, sheet=sheet, encoding=encoding)
    if not found.has("next_state"):
        raise ModelError(found.missing_next_state())
    table = found.table
    if weight == "rate":
        rates = RateColumns(table, options.get("minimize"), tracked)
        rewards, options["minimize"] = rates.lump_sums, rates.minimize
        measured = rates.measures_by_event
    else:
        payoff, options["minimize"] = payoff_column(table, options.get("minimize"), tracked)
        measured = tracked.columns(table)
        rates, rewards = None, partial(table.numbers, payoff)
    is_small = len(table) <= FEW_ROWS
    jobs: list[Callable[[], Any]] = [
        partial(found.labels, "state", "next_state"),
        partial(found.labels, "action"),
        partial(table.numbers, weight, finite=False),
        rewards,
    ]
    read = list(map(call, jobs)) if is_small else in_parallel(call, jobs)
    (states, (state, next_state)), (actions, (action,)), probability, reward = read
    if is_small and not table.is_typed:
        never_reached = np.flatnonzero(np.bincount(next_state, minlength=len(states)) == 0)
        _refuse_misspelt(table, "state", states, state, never_reached)
        _refuse_misspelt(table, "action", actions, action, np.flatnonzero(np.bincount(action) == 1))
    with interpreted_if(is_small):
        mdp = assemble_outcomes(
            states,
            actions,
            state,
            action,
            next_state,
            probability,
            reward,
            options,
            measures={name: table.numbers(column) for name, column in measured.items()},
            rounding=rounding_allowance,
            locate=table.where,
            borrowed=False,
            notes=found.notes,
            finish=assemble if rates is None else assemble_rates,
        )
    return mdp if rates is None else rates.with_reward_rates(mdp, state, action)


def _read(
    source: Source, columns: Columns | None, measures: MeasureColumns, **keywords: Any
) -> tuple[LabelColumns, str]:
    """Return the table, and whether its rows have a "probability" or, failing that, a "rate"."""

    def read(weight: str, payoffs: Sequence[str]) -> tuple[LabelColumns, str]:
        aliases = measures.aliases(["", "_rate"] if weight == "rate" else [""])
        required, optional = ["state", "action", "next_state", weight], [*payoffs, *aliases]
        numeric, aliases = [weight, *optional], ALIASES | aliases
        return LabelColumns.read(
            source, required, optional, columns, numeric=numeric, aliases=aliases, **keywords
        ), weight

    chosen = columns if isinstance(columns, Mapping) else {}
    # A heading may come first, as in `DataFrame.rename`: {"rate": "reward"}.
    usual = ["state", "action", "next_state", "probability", *PAYOFFS]
    if any(name in chosen and chosen[name] not in usual for name in ("rate", *PER_TIME)):
        return read("rate", [*PAYOFFS, *PER_TIME])
    try:
        return read("probability", PAYOFFS)
    except MissingColumnError as missing:
        if missing.column != "probability" or "probability" in {
            *chosen,
            *map(str, chosen.values()),
        }:
            raise
        try:
            return read("rate", [*PAYOFFS, *PER_TIME])
        except MissingColumnError:
            raise ModelError(f"{missing} In continuous time, the column is 'rate'.") from None


def _refuse_misspelt(
    table: InputTable, kind: str, labels: Labels, codes: Indices, suspects: Indices | Integers
) -> None:
    """Refuse a misspelling of another label, which no sum reveals if its probability is 1."""
    alike = defaultdict(list)
    for label in labels if len(suspects) else ():
        alike[spelling_key(label)].append(label)
    for code in suspects.tolist():
        word = spelling_key(labels[code])
        others = [label for label in alike[word] if label != labels[code]]
        # In short codes case often has a meaning, and 007 is not 7.
        if others and isinstance(word, str) and len(word) > 2:
            raise ModelError(
                f"{table.where(int((codes == code).argmax()))}: the table has both the {kind} "
                f"{others[0]!r} and the {kind} {labels[code]!r}. Spell them alike, or if they "
                "really differ, rename one or pass the table as a DataFrame."
            )


def payoff_column(
    table: InputTable, minimize: bool | None, measures: MeasureColumns
) -> tuple[str, bool]:
    """Return the name of the column of rewards or costs, and whether it is to be minimised."""
    names: Sequence[str] = [name for name in PAYOFFS if name in table.chosen]
    names = names or [name for name in PAYOFFS if name in table]
    if len(names) > 1:
        names = [name for name in names if name not in measures.columns(table).values()] or names
    if len(names) != 1:
        found = "both a reward and a cost column" if names else "no column 'reward' or 'cost'"
        raise ModelError(
            f"{table.name} has {found}. Say which column to use with columns={{'reward': "
            "'HEADING'} or {'cost': 'HEADING'} (--columns reward=HEADING)."
        )
    return names[0], bool(minimize) or names[0] == "cost"


def rounding_allowance(probability: Floats, first_outcome: Indices) -> Floats:
    """Return how far from 1 each pair's probabilities may sum because of rounding.

    They count as rounded at the finest decimal place that any of them uses, from the third on.
    Fewer decimals are taken as exact, unless the shares are equal: 0.33 three times.
    """
    sizes = np.diff(first_outcome)
    allowance = np.zeros(len(sizes))
    with np.errstate(invalid="ignore", over="ignore"):
        off = np.abs(np.add.reduceat(probability, first_outcome[:-1]) - 1) > 1e-9
        if not off.any():
            return allowance
        shares, counts = probability[np.repeat(off, sizes)], sizes[off].astype(np.int64)
        firsts = np.cumsum(counts) - counts
        unit = np.full(len(counts), 1e-6)
        for decimals in range(5, 0, -1):
            fits = np.abs(shares.round(decimals) - shares) <= 1e-7 * shares  # float32 too
            unit[np.logical_and.reduceat(fits, firsts)] = 10.0**-decimals
        equal = np.minimum.reduceat(shares, firsts) == np.maximum.reduceat(shares, firsts)
        above = np.add.reduceat(shares, firsts) > 1
    # Each is off by half a unit at most, and by that much only upward. Unequal shares are off
    # in both directions, so a long row is allowed less and a missing outcome is still noticed.
    units = np.where(above, counts // 2, (counts - 1) // 2)
    units = np.where(equal, units, np.minimum(units, 2 * np.sqrt(counts)))
    is_rounded = (unit < 0.005) | ((unit < 0.05) & equal & (counts <= 12))
    allowance[off] = np.where(is_rounded, np.minimum(units * unit, _MOST_ROUNDING), 0)
    return allowance
