"""best/: a run's best policy, as a policy folder that can be used or copied by itself."""

from bellmark.core.results.run import Checkpoint
from bellmark.core.system.paths import MANIFEST
from bellmark.store.kinds import policies
from bellmark.store.reader import Folder, entry, open_folder
from bellmark.store.writer import Contents

_BEST = "best"


def pack_best(best: Checkpoint, contents: Contents) -> None:
    contents.subfolders[_BEST] = inner = Contents("policy")
    policies.pack(best.policy, inner)
    # As text, since JSON has no infinity or NaN.
    scores = {"score": repr(best.score), "mean_return": repr(float(best.mean_return))}
    inner.about[_BEST] = {"step": best.step, **scores}


def unpack_best(folder: Folder) -> Checkpoint | None:
    """Return None if the run kept none, or it has been moved away."""
    if not (folder.path / _BEST / MANIFEST).is_file():
        return None
    inner = open_folder(folder.path / _BEST, **folder.given)
    if (about := inner.manifest.get(_BEST)) is None:
        return None
    policy, _ = policies.unpack_policy(inner)
    step = entry(about, "step", int)
    return Checkpoint(step, policy, float(about["mean_return"]), float(about["score"]))
