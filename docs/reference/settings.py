"""A Griffe extension that adds each algorithm's name and table of settings to its docstring."""

import ast

import griffe

BASE = "bellmark.core.learning.settings.Settings"


class SettingsTables(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        ancestry = [cls, *cls.mro()]
        if "name" not in cls.keywords or BASE not in [it.path for it in ancestry]:
            return
        rows = {
            name: row(member)
            for ancestor in reversed(ancestry)
            for name, member in ancestor.attributes.items()
            if is_setting(member)
        }
        table = ["| Setting | Default | Meaning |", "| --- | --- | --- |", *rows.values()]
        name = ast.literal_eval(cls.keywords["name"])
        cls.docstring.value += f'\n\nAs text: `"{name}"`.\n\n' + "\n".join(table)


def is_setting(member: griffe.Attribute) -> bool:
    return isinstance(member.value, griffe.ExprCall) and str(member.value.function) == "setting"


def row(member: griffe.Attribute) -> str:
    default, meaning = member.value.arguments[:2]
    return f"| `{member.name}` | `{resolved(default)}` | {text(meaning)} |"


def resolved(code: griffe.Expr | str) -> griffe.Expr | str:
    """Return the value of a constant that the code names, or else the code itself."""
    if isinstance(code, griffe.ExprName):
        return code.parent.modules_collection[code.canonical_path].value
    return code


def text(code: griffe.Expr | str) -> str:
    if isinstance(code, griffe.ExprJoinedStr):
        return "".join(it if isinstance(it, str) else text(it.value) for it in code.values)
    return ast.literal_eval(resolved(code))
