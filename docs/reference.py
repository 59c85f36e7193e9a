"""Write reference.md from the public names' own signatures and docstrings.

python docs/reference.py
"""

import inspect
import textwrap
from pathlib import Path

import bellmark as bm
from bellmark.core.learning.settings import Settings

INTRODUCTION = """# Reference

Every public name, generated from the source by `python docs/reference.py`. Each topic's page
describes its results, and `bellmark algorithms NAME` lists an algorithm's settings.
"""
SECTIONS = {  # by the package that a name comes from
    "Building a problem": ("models", "envs", "problems", "datasets"),
    "Main functions": ("api", "plotting"),
    "Tabular learning": ("tabular",),
    "Bandits": ("bandits",),
    "Deep learning": ("deep",),
    "Search": ("search",),
    "Results and shared types": ("core", "exact", "pomdp"),
}
CONSTRUCTED_BY_USERS = (
    "Agent",
    "Bandit",
    "Bins",
    "Dataset",
    "FiniteController",
    "Schedule",
    "Tiles",
)
CONSTANTS = {
    "CHANCE": "What a game's `player` returns where the next move is by [chance](dice.md)."
}


def plain_signature(name, function):
    """Return a signature with its defaults, and without annotations."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return name + str(signature.replace(parameters=bare, return_annotation=signature.empty))


def entry(name):
    member = getattr(bm, name)
    signature = textwrap.fill(plain_signature(name, member), 100, subsequent_indent="    ")
    return f"### {name}\n\n```text\n{signature}\n\n{inspect.getdoc(member)}\n```\n"


def row(name):
    kind = getattr(bm, name)
    typed = f', `"{kind.name}"`' if issubclass(kind, Settings) else ""
    return f"| `{name}`{typed} | {inspect.getdoc(kind).splitlines()[0]} |"


def page():
    lines = [INTRODUCTION]
    for title, packages in SECTIONS.items():
        names = [
            name for name in bm.__all__ if name not in CONSTANTS and package_of(name) in packages
        ]
        called = [name for name in names if name.islower() or name in CONSTRUCTED_BY_USERS]
        lines += [f"## {title}\n", *map(entry, called)]
        if others := [name for name in names if name not in called]:
            lines += ["| Class | Purpose |\n| --- | --- |", *map(row, others), ""]
    lines += ["| Constant | Meaning |\n| --- | --- |"]
    lines += [f"| `{name}` | {meaning} |" for name, meaning in CONSTANTS.items()]
    return "\n".join([*lines, ""])


def package_of(name):
    return getattr(bm, name).__module__.split(".")[1]


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")
