"""Turns formulas into MathML, which browsers draw with no script."""

from docutils import nodes
from math_core import LatexError, LatexToMathML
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


def mathml(formula: nodes.Element, block: bool) -> str:
    latex = formula.astext().strip().strip("`")  # GitHub also takes $`...`$
    try:
        return LatexToMathML(fancy_error=False).convert_with_local_state(latex, displaystyle=block)
    except LatexError as error:
        logging.getLogger(__name__).warning(f"cannot draw the formula {latex}: {error}", location=formula)
        return ""


def write_inline(writer: HTML5Translator, formula: nodes.math) -> None:
    writer.body.append(mathml(formula, block=False))
    raise nodes.SkipNode


def write_block(writer: HTML5Translator, formula: nodes.math_block) -> None:
    writer.body.append(mathml(formula, block=True))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", keep_dollars)
    app.add_html_math_renderer("mathml", (write_inline, None), (write_block, None))
