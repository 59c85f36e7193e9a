"""The manual's links lead somewhere in the repository too, and no page or name is left out."""

import pkgutil
import re
import tomllib
from pathlib import Path

import bellmark as bm

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)")
ENTRY = re.compile(r"^::: (\S+)\n((?:    .*\n)*)", re.MULTILINE)
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
REFERENCE = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))


def test_the_reference_has_every_public_name():
    listed = {path for path, _ in ENTRY.findall(REFERENCE)}
    assert [name for name in bm.__all__ if f"bellmark.{name}" not in listed] == []


def test_the_members_that_the_reference_lists_exist():  # The site would leave one out silently.
    members = [
        (path, member)
        for path, options in ENTRY.findall(REFERENCE)
        for member in re.findall(r"\w+", options.partition("members:")[2])
    ]
    assert ("bellmark.Solution", "policy") in members
    assert [it for it in members if not hasattr(pkgutil.resolve_name(it[0]), it[1])] == []


def test_the_navigation_has_every_page():
    docs, config = ROOT / "docs", tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))
    listed = [page for part in config["project"]["nav"] for it in part.values() for page in it]
    assert sorted(docs / page for page in listed) == sorted(docs.rglob("*.md"))


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in LINK.findall(page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
