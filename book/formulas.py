"""Turns formulas into MathML, which browsers draw with no script."""

import re

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator


def keep_dollars(app: Sphinx, doctree: nodes.document) -> None:
    """As on GitHub, dollars that touch a word on the outside are text: $HOME/$USER."""
    for formula in list(doctree.findall(nodes.math)):
        at = formula.parent.index(formula)
        before = "".join(node.astext() for node in formula.parent[:at])
        after = "".join(node.astext() for node in formula.parent[at + 1 :])
        if before[-1:].isalnum() or after[:1].isalnum():
            formula.parent.replace(formula, nodes.Text(f"${formula.astext()}$"))


def mathml(formula: nodes.Element, display: str) -> str:
    latex = formula.astext().strip().strip("`")  # GitHub also takes $`...`$
    latex = latex.replace("{aligned}", "{align*}")  # the converter knows it only by this name
    try:
        result = convert(latex, display=display)
        # It passes a command that it does not know through, as a name.
        problem = ", ".join(re.findall(r"\\[A-Za-z]+", result))
    except Exception as error:  # its errors share no base class
        result, problem = "", type(error).__name__
    if problem:
        logging.getLogger(__name__).warning(f"cannot draw the formula {latex}: {problem}", location=formula)
    return result


def write_inline(writer: HTML5Translator, formula: nodes.math) -> None:
    writer.body.append(mathml(formula, "inline"))
    raise nodes.SkipNode


def write_block(writer: HTML5Translator, formula: nodes.math_block) -> None:
    writer.body.append(mathml(formula, "block"))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", keep_dollars)
    app.add_html_math_renderer("mathml", (write_inline, None), (write_block, None))
