"""The README and the manual, parsed as a Markdown renderer would."""

from functools import cache

from markdown_it import MarkdownIt

from tests.support.places import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def page_name(page):
    return str(page.relative_to(ROOT))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    """The text of each fenced block that is marked with one of these."""
    return [t.content for t in tokens(page) if t.type == "fence" and t.info in languages]
