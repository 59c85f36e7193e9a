"""The manual's links lead somewhere, and its reference matches the source."""

import re
import runpy
from pathlib import Path

import bellmark as bm

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_reference_is_current():
    written = runpy.run_path(ROOT / "docs" / "reference.py")["page"]()
    assert all(f"`{name}`" in written or f"### {name}\n" in written for name in bm.__all__)
    assert (ROOT / "docs" / "reference.md").read_text(encoding="utf-8") == written, (
        "Run: python docs/reference.py"
    )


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
