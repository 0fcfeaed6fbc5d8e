import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.pages import PAGES, page_name, tokens
from tests.support.places import ROOT


def links(page):
    for block in tokens(page):
        for token in (block, *(block.children or ())):
            if token.type.startswith("html_"):
                yield from re.findall(r'(?:href|src)="([^"]*)"', token.content)
            elif address := token.attrGet("href") or token.attrGet("src"):
                yield address


def anchors(page):
    """As GitHub makes them of the headings."""
    seen = Counter()
    for token, heading in pairwise(tokens(page)):
        if token.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def resolves(page, link):
    address = urlsplit(link)
    if address.scheme:
        return True
    target = (page.parent / unquote(address.path)).resolve() if address.path else page
    if not (target.is_relative_to(ROOT) and target.exists()):
        return False
    return not address.fragment or unquote(address.fragment) in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_every_relative_link_and_image_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []
