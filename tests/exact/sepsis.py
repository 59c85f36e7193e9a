"""The ICU-Sepsis tables of Choudhary, Gupta and Thomas, as a model."""

import tarfile
from functools import cache

import numpy as np
import polars as pl

import bellmark as bm

ACTIONS = 25
ENDINGS = [713, 714, 715]  # Death, survival, and the state that follows both.


@cache
def load_sepsis(shared_data):
    """Return the model, whose total is the chance of survival, and the expert's [state, action]."""
    wanted = ["expertPolicy", "rewardFunction", "transitionFunction", "initialStateDistribution"]
    with tarfile.open(shared_data / "icu_sepsis" / "icu-sepsis-csv-tables.tar.gz") as archive:
        files = [archive.extractfile(f"icu-sepsis-csv-tables/{name}.csv").read() for name in wanted]
    expert, arriving, transition, start = (
        pl.read_csv(file, has_header=False).cast(pl.Float64).to_numpy() for file in files
    )
    state, action = np.divmod(np.arange(len(transition)), ACTIONS)
    mdp = bm.from_pairs(
        state,
        action,
        transition,
        transition @ arriving.ravel(),
        terminal=ENDINGS,
        start=dict(enumerate(start.ravel().tolist())),
        discount=1,
    )
    return mdp, expert
