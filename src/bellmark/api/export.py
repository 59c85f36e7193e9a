"""Exporting a policy to a file that other programs can use."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from bellmark.api.reporting.workbook import write_result
from bellmark.api.saving import load
from bellmark.core.errors import BellmarkError
from bellmark.core.policy import Policy, policy_of
from bellmark.core.system.extras import from_extra
from bellmark.core.system.paths import PathLike
from bellmark.core.trees.rule import Rule
from bellmark.io.writing.files import atomic_write, check_output
from bellmark.io.writing.tables import TABLE_SUFFIXES
from bellmark.store.kinds.policies import UnsavedPolicy
from bellmark.store.policy_tables import policy_table
from bellmark.store.rule_code import WRITERS

RULE_SUFFIXES = (*TABLE_SUFFIXES, *WRITERS)


def export(result: Any, path: PathLike) -> None:
    """Write a policy in the format given by the file's extension. The write is atomic.

    Args:
        result: A solution, rule, run, agent or bandit, its policy, or the folder that holds it. For
            a comparison, a frontier or a sweep, the table of results is written.
        path: For a table, `.csv`, `.tsv`, `.xlsx` or `.parquet`. For a network, `.onnx`, which is
            written only after a check that onnxruntime chooses the same actions as the policy.
            For a rule from `simplify`, a table of its leaves, or `.py` or `.sql`.
    """
    result = load(result) if isinstance(result, str | os.PathLike) else result
    suffix = Path(path).suffix.lower()
    if isinstance(result, Rule):
        check_output(path, RULE_SUFFIXES)
        if suffix in WRITERS:
            with atomic_write(path) as draft:
                draft.write_bytes(WRITERS[suffix](result).encode())
            return None
    elif suffix in WRITERS:
        raise BellmarkError(
            f"Cannot write {path}: only a rule is exported as code. Make one with "
            "simplify(solution), or with bellmark solve --rule 4."
        )
    check_output(path, (*TABLE_SUFFIXES, ".onnx"))
    policy = policy_of(result)
    if isinstance(policy, UnsavedPolicy):
        policy.refuse()
    as_network = suffix == ".onnx"
    if is_network(result):
        if not as_network:
            raise BellmarkError(
                f"Cannot write {path}: the policy is a network, which has no list of states. "
                "Name a file that ends in .onnx."
            )
        return _write_network(policy, path)
    table = result if isinstance(result, pl.DataFrame) else policy_table(result)
    if table is None:
        raise BellmarkError(
            f"Cannot export this {type(result).__name__}: it is not a policy that a table or a "
            "network can hold. Use save. A policy over tiles, bins or contexts is served from "
            "Python, as load(folder).policy."
        )
    if as_network:
        raise BellmarkError(
            f"Cannot write {path}: the policy is a table. "
            f"Name a file that ends in {', '.join(TABLE_SUFFIXES)}."
        )
    return write_result(result, table, path)


def is_network(result: Any) -> bool:
    policy = policy_of(result)
    return isinstance(policy, Policy) and policy.is_network


def _write_network(policy: Any, path: PathLike) -> None:
    from_extra("onnx", "onnx", "Exporting a network")
    from bellmark.deep.alpha_zero.evaluator import ResNetEvaluator
    from bellmark.deep.onnx.export import game_model, policy_model
    from bellmark.pomdp.learnt import LearntPolicy
    from bellmark.search.policy import GamePolicy

    if isinstance(policy, GamePolicy):
        assert isinstance(policy.network, ResNetEvaluator)
        model = game_model(policy.network, policy.trained_on)
    else:
        network: Any = policy.numbered if isinstance(policy, LearntPolicy) else policy
        model = policy_model(network)
    with atomic_write(path) as draft:
        draft.write_bytes(model)
