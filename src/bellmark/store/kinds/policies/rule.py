"""A rule from `simplify`. The folder also has its model, which says what is legal."""

from typing import Any

from bellmark.core.constraint import Constraint
from bellmark.core.learning.snapshot import Arrays, require
from bellmark.core.trees.features import Features
from bellmark.core.trees.nodes import Leaf, Level, Split, Test, Tree
from bellmark.core.trees.rule import Rule
from bellmark.store.encoding.settings import objective_data, objective_from
from bellmark.store.encoding.values import decode, encode
from bellmark.store.kinds import models
from bellmark.store.reader import Folder
from bellmark.store.writer import Contents


def pack(rule: Rule, estimates: Any, contents: Contents) -> tuple[Any, Arrays]:
    models.pack(rule.mdp, contents)
    data = {
        "objective": objective_data(rule.objective),
        "tree": _tree_data(rule.tree),
        "value": encode(rule.value),
        "regrets": encode(tuple(rule.regret_by_leaves.items())),
        "constraints": [[*it, rule.measures[it.measure]] for it in rule.constraints],
    }
    return data, {}


def unpack(data: dict[str, Any], arrays: Arrays, folder: Folder) -> tuple[Any, Any]:
    mdp, objective = models.unpack(folder), objective_from(data["objective"])
    regrets = {int(leaves): float(regret) for leaves, regret in decode(data["regrets"])}
    require(objective is not None and regrets, "rule and objective")
    assert objective is not None
    features, limits = Features(mdp, objective.horizon), data["constraints"]
    rule = Rule(
        features=features,
        objective=mdp.checked_objective(objective),
        tree=_tree_from(data["tree"], features),
        value=float(decode(data["value"])),
        regret_by_leaves=regrets,
        constraints=tuple(Constraint(str(it[0]), float(it[1]), bool(it[2])) for it in limits),
        measures={str(it[0]): float(it[3]) for it in limits},
    )
    return rule, None


def _tree_data(tree: Tree) -> dict[str, Any]:
    if isinstance(tree, Leaf):
        return {"action": tree.action, "levels": [list(level) for level in tree.levels]}
    part, bound = tree.test
    test = {"among": sorted(bound)} if isinstance(bound, frozenset) else {"at_most": bound}
    return {"part": part, **test, "yes": _tree_data(tree.yes), "no": _tree_data(tree.no)}


def _tree_from(data: dict[str, Any], features: Features) -> Tree:
    if "action" in data:
        levels = [Level(int(a), int(b), int(c), float(d)) for a, b, c, d in data["levels"]]
        require(
            0 <= int(data["action"]) < len(features.action_rows)
            and all(0 <= it.slot < len(features.slots) for it in levels)
            and all(0 <= it.part < features.time_part for it in levels),
            "rule and model",
        )
        return Leaf(int(data["action"]), tuple(levels))
    part, is_text = int(data["part"]), "among" in data
    require(0 <= part < len(features.parts), "rule and model")
    require(is_text == (features.parts[part].categories is not None), "rule and model")
    test = Test(part, frozenset(map(int, data["among"])) if is_text else float(data["at_most"]))
    return Split(test, _tree_from(data["yes"], features), _tree_from(data["no"], features))
