"""Taking the policy out of `learn(initial=)`."""

from typing import Any, TypeVar

from bellmark.core.errors import BellmarkError
from bellmark.core.policy import Policy, policy_of
from bellmark.core.results.run import Run

_Policy = TypeVar("_Policy")


def initial_algorithm(initial: Any) -> str | None:
    """Return the algorithm that trained `initial`, if that is known."""
    if initial is None:
        return None
    if isinstance(initial, Run):
        return initial.algorithm.name
    policy = _numbered(initial)
    return policy.algorithm if isinstance(policy, Policy) else None


def initial_policy(initial: Any, kind: type[_Policy], learner: str, needed: str) -> _Policy:
    """Return the policy in `initial`, or raise an error if it is not of the kind that is needed."""
    if isinstance(policy := _numbered(initial), kind):
        return policy
    from bellmark.store.kinds.policies import UnsavedPolicy

    if isinstance(policy, UnsavedPolicy):
        policy.refuse()
    raise unsuitable_initial(initial, learner, needed)


def unsuitable_initial(initial: Any, learner: str, needed: str) -> BellmarkError:
    found = f"a run of {initial.algorithm.name}" if isinstance(initial, Run) else repr(initial)
    return BellmarkError(
        f"{learner} cannot start from {found:.200}. As initial, give {needed}, or its folder."
    )


def _numbered(initial: Any) -> Any:
    """Return the policy that the learner itself made, without a POMDP's labels."""
    from bellmark.pomdp.learnt import LearntPolicy

    policy = policy_of(initial)
    return policy.numbered if isinstance(policy, LearntPolicy) else policy
