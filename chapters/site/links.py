"""Makes links work as on a code host: GitHub's anchors, and a page for each file or folder that is linked or listed."""

import posixpath
import re
import shutil
from collections.abc import Callable, Iterator
from html import escape, unescape
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from docutils import nodes
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import find_lexer_class_for_filename, get_all_lexers, get_lexer_by_name
from sphinx.application import Sphinx
from sphinx.util import logging

LANGUAGES = {alias for _, aliases, _, _ in get_all_lexers() for alias in aliases}
NOT_SOURCE = {"build", "shared", "__pycache__", ".git", ".."}
wanted: dict[str, set[str]] = {}  # the files and folders that need a page, and the pages that link to each


def text_of(path: Path) -> str | None:
    """None for a picture, weights and the like."""
    if path.suffix == ".svg" or path.stat().st_size > 1 << 20:
        return None
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        return None


def address(app: Sphinx, page: str, target: str) -> str:
    """The address of a path in the repository, from a page of the site."""
    path = app.srcdir / target
    if target.endswith(".md") and target.removesuffix(".md") in app.env.found_docs:
        file = target.removesuffix(".md") + ".html"
    else:
        wanted.setdefault(target, set()).add(page)
        file = f"{target}/index.html" if path.is_dir() else target if text_of(path) is None else f"{target}.html"
    return quote(posixpath.relpath(file, posixpath.dirname(page) or "."))


def name_sections(doctree: nodes.document) -> None:
    taken: set[str] = set()
    for section in doctree.findall(nodes.section):
        anchor = stem = re.sub(r"[^\w\- ]", "", section[0].astext().lower()).replace(" ", "-")
        repeats = 0
        while anchor in taken:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        taken.add(anchor)
        section["ids"] = [anchor]


def resolve(app: Sphinx, link: nodes.reference) -> None:
    """Anchors are left to check_links.py, which sees the finished pages."""
    page, written = app.env.docname, unescape(link["refuri"])
    url = urlsplit(written)
    if url.scheme or url.netloc or not url.path:
        link["refuri"] = written
        return
    target = posixpath.normpath(posixpath.join(posixpath.dirname(page), unquote(url.path))).lstrip("/") or "."
    if target == "." or (url.fragment and (app.srcdir / target).is_dir()):
        target = posixpath.normpath(f"{target}/README.md")
    if target.split("/")[0] in NOT_SOURCE or not (app.srcdir / target).exists():
        logging.getLogger(__name__).warning(f"the link to {written} leads to no file of the repository", location=link)
        return
    anchor = re.sub(r"^(L\d+)-L\d+$", r"\1", url.fragment)
    link["refuri"] = address(app, page, target) + (f"#{anchor}" if anchor else "")
    link["internal"] = True


def caption_listing(app: Sphinx, marker: nodes.raw) -> None:
    """Turns the comment that tools/listings.sh reads into a link to the line where the listing begins."""
    listing = re.match(r"<!-- listing: (\S+)", marker.astext())
    block = marker.next_node(descend=False, siblings=True)
    if not listing or not isinstance(block, nodes.literal_block):
        return
    source = listing[1]
    text = (app.srcdir / source).read_text(encoding="utf-8") if (app.srcdir / source).is_file() else ""
    line = text.count("\n", 0, max(text.find(block.astext().strip()), 0)) + 1
    link = nodes.reference("", source, refuri=f"/{source}#L{line}")
    link.source, link.line = marker.source, marker.line
    marker.replace_self(nodes.paragraph("", "", link, classes=["listing-source"]))
    if source.endswith((".cu", ".cuh")):
        block["language"] = "cuda"


def read_page(app: Sphinx, doctree: nodes.document) -> None:
    name_sections(doctree)
    for marker in list(doctree.findall(nodes.raw)):
        caption_listing(app, marker)
    for picture in list(doctree.findall(nodes.image)):  # a click shows it at its own size
        if not isinstance(picture.parent, nodes.reference):
            link = nodes.reference("", "", refuri=picture["uri"])
            picture.parent.replace(picture, link)
            link.append(picture)
    for link in doctree.findall(nodes.reference):
        if "refuri" in link:
            resolve(app, link)
    for block in doctree.findall(nodes.literal_block):
        block["force"] = True  # an excerpt need not parse
        if block.get("language") not in LANGUAGES:
            block["language"] = "none"


def file_body(path: Path, text: str) -> str:
    known = find_lexer_class_for_filename("header.c" if path.suffix == ".h" else path.name)
    lexer = known(stripnl=False) if known else get_lexer_by_name("text", stripnl=False)
    lines = highlight(text, lexer, HtmlFormatter(nowrap=True)).removesuffix("\n").split("\n")
    numbered = "".join(f'<span class="line" id="L{n}">{line}\n</span>' for n, line in enumerate(lines, 1))
    return f'<div class="highlight-source"><div class="highlight"><pre>{numbered}</pre></div></div>'


def folder_body(app: Sphinx, page: str, folder: str) -> str:
    items = ""
    for path in sorted((app.srcdir / folder).iterdir()):
        if path.name == "__pycache__" or path.name.startswith("."):
            continue
        item = f"<code>{escape(path.name)}{'/' if path.is_dir() else ''}</code>"
        if path.is_dir() or text_of(path) is not None:
            link = address(app, page, f"{folder}/{path.name}")
            item = f'<a href="{link}">{item}</a>'
        items += f"<li>{item}</li>"
    return f"<ul>{items}</ul>"


def way_back(app: Sphinx, page: str, target: str) -> Callable[..., str]:
    """A source page's sidebar, in place of the contents: those are slow to draw, and it is not in them."""
    items = ""
    for other in sorted(wanted[target]):
        title = app.env.titles[other].astext() if other in app.env.titles else other.removesuffix("index")
        link = app.builder.get_relative_uri(page, other)
        items += f'<li class="toctree-l1"><a class="reference" href="{link}">{escape(title)}</a></li>'
    return lambda **_: f'<p class="caption"><span class="caption-text">Linked from</span></p><ul>{items}</ul>'


def source_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, object], str]]:
    done: set[str] = set()
    while wanted.keys() - done:  # a folder's page asks for more
        target = min(wanted.keys() - done)
        done.add(target)
        path = app.srcdir / target
        if path.is_dir():
            page = f"{target}/index"
            body = folder_body(app, page, target)
        elif (text := text_of(path)) is not None:
            page, body = target, file_body(path, text)
        else:
            (app.outdir / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, app.outdir / target)
            continue
        title = escape(target)
        body = f'<h1 class="path">{title}</h1>{body}'
        yield page, {"title": title, "body": body, "toctree": way_back(app, page, target)}, "page.html"


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", read_page, priority=400)  # before Sphinx notes the sections' names
    app.connect("html-collect-pages", source_pages)
