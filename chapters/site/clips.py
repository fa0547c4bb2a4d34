"""Puts players where the Markdown has a `clips:` comment. book.mk reads the same comments, and makes the clips."""

import re

from docutils import nodes
from sphinx.application import Sphinx

WITHOUT_FFMPEG = "This copy was built without FFmpeg, so each clip is shown as a contact sheet, with its sound."


def player(name: str, folder: str, mp4: bool) -> str:
    file, words = f"{folder}/{name}", name.replace("-", " ")
    if name.startswith("compare-"):
        return f'<p><a href="{file}.html">Play the two in step, with their difference amplified</a></p>'
    if mp4:
        clip = f'<video src="{file}.mp4" aria-label="{words}" controls loop playsinline></video>'
    else:
        clip = f'<img src="{file}.png" alt="{words}"><audio src="{file}.wav" controls></audio>'
    return f"<figure>{clip}<figcaption>{words}</figcaption></figure>"


def add_players(app: Sphinx, doctree: nodes.document) -> None:
    folder = "../" * app.env.docname.count("/") + "clips"
    for marker in list(doctree.findall(nodes.raw)):
        names = re.match(r"<!-- clips: (.*) -->", marker.astext())
        if not names:
            continue
        players = "".join(player(name, folder, app.config.book_mp4) for name in names[1].split())
        note = "" if app.config.book_mp4 else f"<p>{WITHOUT_FFMPEG}</p>"
        # A GIF that follows stands in for the clips on a code host.
        following = marker.next_node(descend=False, siblings=True)
        picture = following.next_node(nodes.image) if following else None
        if app.config.book_mp4 and picture and picture["uri"].endswith(".gif"):
            picture["classes"].append("stand-in")
        marker.replace_self(nodes.raw("", f'<div class="clips">{note}{players}</div>', format="html"))


def setup(app: Sphinx) -> None:
    app.add_config_value("book_mp4", True, "env")
    app.connect("doctree-read", add_players)
