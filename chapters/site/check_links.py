"""Checks that every link, anchor, picture and clip of a built site is there, and that it loads nothing from elsewhere.

usage: python chapters/site/check_links.py SITE
"""

import os
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors = {""}
        self.links: set[tuple[str, str]] = set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        for name, value in attributes:
            if value and (name == "id" or (tag, name) == ("a", "name")):
                self.anchors.add(value)
            elif value and name in ("href", "src", "srcset", "poster", "data"):
                self.links.add((tag, value))


def problems(site: Path) -> Iterator[str]:
    # The comparison pages are ltx2's own, and megabytes long.
    pages = {path: Page(path) for path in sorted(site.rglob("*.html")) if path.parent != site / "clips"}
    if site / "index.html" not in pages:
        yield f"{site} has no index.html"
    for path, page in pages.items():
        name = path.relative_to(site).with_suffix(".md")
        for tag, link in sorted(page.links) if name != Path("index.md") else []:  # that is the README again
            url = urlsplit(link)
            target = Path(os.path.normpath(path.parent / unquote(url.path))) if url.path else path
            if url.scheme or url.netloc:
                if tag != "a" and url.scheme != "data":
                    yield f"{name}: {link} would be loaded from another host"
            elif not (target.is_relative_to(site) and target.is_file()):
                yield f"{name}: {link} is not in the site"
            elif target in pages and unquote(url.fragment) not in pages[target].anchors:
                yield f"{name}: the link to {link} names no heading or line there"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]).resolve())) or 0)
