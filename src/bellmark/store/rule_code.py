"""A rule as a Python function or an SQL query. Users' text goes in only as quoted literals."""

import keyword
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.label_parts import label_texts
from bellmark.core.trees.cases import Amount, Case, Condition, plain
from bellmark.core.trees.rule import Rule

_RESERVED = frozenset({"min", "max", "str", "float", "int", "__debug__"})


def python_code(rule: Rule) -> str:
    """Return a module with a function `rule`, which has a parameter for each part of the state."""
    features, cases = rule.features, _cases(rule)
    names = _identifiers([part.name for part in features.parts])
    lines = [f'"""{_summary(rule)}"""', "", "", f"def rule({', '.join(names)}):"]
    for name, part, given in zip(names, features.parts, features.state_parts, strict=False):
        if part.categories is not None:
            lines += [f"    {name} = str({name})"] * (not all(map(_is_literal, part.categories)))
        elif given.values.dtype == object and str in map(type, given.values):
            kind = "float({})" if (part.column % 1 > 0).any() else "int(float({}))"
            lines.append(f"    {name} = {kind.format(name)}")

    def test(condition: Condition) -> str:
        part, operator, operand = condition
        if categories := features.parts[part].categories:
            members = operand if all(map(_is_literal, categories)) else map(str, operand)
            return f"{names[part]} {operator} {[*members]!r}"
        return f"{names[part]} {'==' if operator == '=' else operator} {operand!r}"

    def term(it: Any) -> str:
        if isinstance(it, Amount):
            return f"min(max({_difference(it, names[it.part], repr)}, {it.low}), {it.high})"
        return repr(it if _is_literal(it) else str(it))

    for case in cases:
        terms = case.terms
        if case.action is not None and type(label := rule.actions[case.action]) is str:
            terms = (label,)  # It may be the text of a tuple.
        result = f"return {', '.join(map(term, terms))}"
        if case.conditions:
            lines += [f"    if {' and '.join(map(test, case.conditions))}:", f"        {result}"]
        else:
            lines.append(f"    {result}")
    return "\n".join([*lines, ""])


def sql_code(rule: Rule) -> str:
    """Return a query that adds the action to a table `states`, which has a column for each part."""
    features, cases = rule.features, _cases(rule)
    names = [_quoted(part.name, '"') for part in features.parts]
    texts = [_sql_texts(part.categories or ()) for part in features.parts]

    def test(condition: Condition) -> str:
        part, operator, operand = condition
        if not isinstance(operand, tuple):
            return f"{names[part]} {operator} {_sql_number(operand)}"
        listed = [texts[part][member] for member in operand if member is not None]
        tests = [f"{names[part]} IN ({', '.join(listed)})"] * bool(listed)
        found = " OR ".join(tests + [f"{names[part]} IS NULL"] * (None in operand))
        if operator == "in":
            return f"({found})" if " OR " in found else found
        return f"({found}) IS NOT TRUE"

    columns = []
    for slot, feature in enumerate(features.slots):
        labels, lines = _sql_texts(feature.categories or ()), []
        for case in cases:
            it = case.terms[slot]
            if isinstance(it, Amount):
                gap = _difference(it, names[it.part], _sql_number)
                limits = zip("<>", map(_sql_number, (it.low, it.high)), strict=True)
                bounds = " ".join(f"WHEN {gap} {side} {end} THEN {end}" for side, end in limits)
                result = f"CASE {bounds} ELSE {gap} END"
            elif labels:
                result = labels[it]
            else:
                result = _quoted(it, "'") if isinstance(it, str) else _sql_number(plain(float(it)))
            when = " AND ".join(map(test, case.conditions))
            lines.append(f"    WHEN {when} THEN {result}" if when else f"    ELSE {result}")
        value = "\n".join(["CASE", *lines, "  END"]) if len(lines) > 1 else result
        taken = feature.name.casefold() in (part.name.casefold() for part in features.parts)
        columns.append(f"  {value} AS " + _quoted("action_" * taken + feature.name, '"'))
    return f"-- {_summary(rule)}\nSELECT *,\n" + ",\n".join(columns) + "\nFROM states;\n"


WRITERS: dict[str, Callable[[Rule], str]] = {".py": python_code, ".sql": sql_code}


def _cases(rule: Rule) -> list[Case]:
    if rule.exceptions and rule.mdp.grid is not None:
        raise BellmarkError(
            "The rule's actions are not legal everywhere, and between the nodes of a grid only the "
            "model knows which are. Simplify with exceptions=False, or serve the rule from Python."
        )
    cases = [*rule.exceptions, *rule.cases]
    amounts = {at for case in cases for at, it in enumerate(case.terms) if isinstance(it, Amount)}

    def as_numbers(case: Case) -> Case:
        """A file's labels are text. Beside a computed amount they have to be numbers."""
        terms = [
            plain(float(it)) if at in amounts and isinstance(it, str) else it
            for at, it in enumerate(case.terms)
        ]
        return case._replace(terms=tuple(terms), action=None)

    return list(map(as_numbers, cases)) if amounts else cases


def _summary(rule: Rule) -> str:
    lead = f"In a model {rule.origin}: a" if rule.origin else "A"
    return f"{lead} rule with regret {rule.regret:.4g} ({rule.objective})."


def _difference(amount: Amount, name: str, write: Callable[[float], str]) -> str:
    level = write(amount.level)
    if amount.sign > 0:
        return f"{level} - {name}"
    return f"{name} - {level}" if amount.level >= 0 else f"{name} + {write(-amount.level)}"


def _identifiers(names: list[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name))
        name = next(it for it in (name, f"part_{name}", "part") if it.isidentifier())
        while keyword.iskeyword(name) or name in _RESERVED or name in found:
            name += "_"
        found.append(name)
    return found


def _is_literal(label: Any) -> bool:
    """Tell whether `repr` gives a literal. A subclass's own could give any code."""
    if type(label) is tuple:
        return all(map(_is_literal, label))
    is_number = type(label) is float and math.isfinite(label)
    return is_number or type(label) in (str, int, bool, type(None))


def _sql_texts(labels: tuple[Any, ...]) -> dict[Any, str]:
    if all(type(label) is bool or label is None for label in labels):
        literals = [str(label).upper() for label in labels]
    else:
        literals = [_quoted(text, "'") for text in label_texts(labels)]
    return dict(zip(labels, literals, strict=True)) | ({None: "NULL"} if None in labels else {})


def _sql_number(number: float) -> str:
    """Without an exponent, a database may read a fraction as a decimal, and round differently."""
    text = repr(number)
    return f"{text}e0" if isinstance(number, float) and "e" not in text else text


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise BellmarkError(f"SQL cannot hold the label {text!r}. Remove its null character.")
    return quote + text.replace(quote, 2 * quote) + quote
