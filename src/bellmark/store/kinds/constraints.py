"""What a solution under constraints adds to the folder of a solution."""

from typing import Any

from bellmark.core.constraint import Constraint
from bellmark.core.learning.snapshot import require
from bellmark.core.results.valuation import Valuation
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.chains.bound_policy import bind_by_time
from bellmark.exact.constrained.results import ConstrainedSolution, constrained_solution
from bellmark.exact.evaluation.values import evaluate_within
from bellmark.store.encoding.values import decode, encode
from bellmark.store.kinds.target_policy import choices_arrays, choices_from
from bellmark.store.reader import Folder, entry
from bellmark.store.writer import Contents

_CHOICES = "choices.safetensors"


def pack_constraints(solution: ConstrainedSolution, contents: Contents) -> None:
    contents.require_format(2)  # Format 1 would take the most probable actions for the policy.
    contents.about |= {
        "constraints": [constraint._asdict() for constraint in solution.constraints],
        "measures": {name: encode(total) for name, total in solution.measures.items()},
        "prices": dict(solution.prices),
        "deterministic": solution.deterministic,
    }
    contents.files[_CHOICES] = choices_arrays(solution.table)


def unpack_constrained(folder: Folder, fields: dict[str, Any]) -> ConstrainedSolution:
    """Add the constraints to the fields of a solution. A horizon's values are recomputed."""
    about, mdp, objective = folder.manifest, fields["mdp"], fields["objective"]
    arrays, count = folder.arrays(_CHOICES), len(mdp.states)
    table = SparsePolicy(arrays["first"], arrays["pairs"], arrays["chances"])
    require(table.first.shape == ((objective.horizon or 1) * count + 1,), "policy and model")
    for time in range(objective.horizon or 1):
        choices_from(choices_arrays(table.part(time * count, (time + 1) * count)), mdp.at(time))
    table = SparsePolicy.of(table.first[1:] - table.first[:-1], table.pairs, table.weights)
    valuation = Valuation(mdp=mdp, objective=objective, values=fields["values"])
    if objective.horizon is not None:
        policy = bind_by_time(mdp, objective, table)
        valuation = evaluate_within(policy, objective, fields["tolerance"] / 8)[0]
    return constrained_solution(
        valuation,
        table,
        **fields,
        constraints=tuple(
            Constraint(entry(it, "measure", str), float(it["limit"]), entry(it, "at_least", bool))
            for it in about["constraints"]
        ),
        measures={name: float(decode(total)) for name, total in about["measures"].items()},
        prices={name: float(price) for name, price in about["prices"].items()},
        deterministic=entry(about, "deterministic", bool),
    )
