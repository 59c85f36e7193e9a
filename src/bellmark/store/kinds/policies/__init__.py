"""policy.json and policy.safetensors: everything that is needed to choose actions."""

from importlib import import_module
from typing import Any, NoReturn

from bellmark.core.controller import ObservationPolicy
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.stored_names import POLICY_FORMS, class_path
from bellmark.core.policy import Policy
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents

POLICY, _ARRAYS = "policy.json", "policy.safetensors"
_MODULES = {"discovered": "growing_table", "arms": "bandit"}  # The others are named for their form.


class UnsavedPolicy(Policy):
    """A placeholder for a policy that needs the user's code. Any use raises an error."""

    def __init__(self, remedy: str) -> None:
        self._remedy = remedy

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise BellmarkError(self._remedy)

    act = __call__ = q = value = stochastic = refuse

    def __repr__(self) -> str:
        return "<policy that was not saved>"


def pack_policy(policy: Any, estimates: Any, contents: Contents) -> None:
    saved = policy if estimates is None else estimates
    if isinstance(saved, UnsavedPolicy):
        saved.refuse()
    if (form := POLICY_FORMS.get(class_path(type(saved)))) is None:
        raise BellmarkError("This policy cannot be saved. Save the one that it came from.")
    data, arrays = _module(form).pack(policy, estimates, contents)
    contents.files |= {POLICY: {"form": form, **data}, _ARRAYS: arrays}


def unpack_policy(folder: Folder) -> tuple[Any, Any]:
    """Return the policy and the estimates."""
    data = folder.json(POLICY)
    policy, estimates = _module(data["form"]).unpack(data, folder.arrays(_ARRAYS), folder)
    return policy, estimates


def pack(policy: Any, contents: Contents) -> None:
    if isinstance(policy, ObservationPolicy):  # It was learnt in a POMDP, and acts on its labels.
        from bellmark.pomdp.learnt import LearntPolicy
        from bellmark.store.kinds import models

        assert isinstance(policy, LearntPolicy)
        models.pack(policy.pomdp, contents)
        contents.about["labelled"], policy = True, policy.numbered
        contents.require_format(2)
    pack_policy(policy, None, contents)


def unpack(folder: Folder) -> Any:
    policy, _ = unpack_policy(folder)
    if isinstance(policy, UnsavedPolicy):
        policy.refuse()
    if folder.manifest.get("labelled"):
        from bellmark.pomdp.learnt import LearntPolicy
        from bellmark.store.kinds import models

        return LearntPolicy(models.unpack(folder), policy)
    return policy


def _module(form: str) -> Any:
    if form not in POLICY_FORMS.values():
        raise BellmarkError(f"This bellmark has no policy of the form {form!r}. Use a newer one.")
    return import_module(f"{__name__}.{_MODULES.get(form, form)}")
