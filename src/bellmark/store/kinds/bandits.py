"""A `Bandit` with its log, so that decisions made before a save can be rewarded after a load."""

from bellmark.bandits.live.bandit import Bandit
from bellmark.store.encoding.settings import algorithm_data
from bellmark.store.kinds.snapshots import pack_snapshot, unpack_snapshot
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents

_DECISIONS = "decisions.parquet"


def pack(bandit: Bandit, contents: Contents) -> None:
    snapshot, contents.files[_DECISIONS] = bandit.snapshot()
    contents.about |= {**algorithm_data(bandit.algorithm), "seed": bandit.seed}
    if "vocabulary" in snapshot.metadata:
        contents.require_format(2)
    pack_snapshot(snapshot, contents)


def unpack(folder: Folder) -> Bandit:
    seed, decisions = folder.manifest["seed"], folder.table(_DECISIONS)
    return Bandit.restored(unpack_snapshot(folder), seed, decisions)
