"""Sphinx settings. Build with `sphinx-build -W docs docs/_build`, which also runs the notebooks."""

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx

import scmeth_ad

project = "scmeth_ad"
author = "The scmeth_ad developers"
copyright = f"2027, {author}"
release = scmeth_ad.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx_click"]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
default_role = "literal"
html_theme = "sphinx_book_theme"
html_title = project

autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
python_use_unqualified_type_names = True
napoleon_google_docstring = False
napoleon_use_rtype = False
napoleon_custom_sections = ["Returns"]
myst_enable_extensions = ["amsmath", "dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_output_stderr = "remove"

# Intersphinx would need the network, and the manual must build without it.
_TYPES = {
    "AnnData": "https://anndata.readthedocs.io/en/stable/generated/anndata.AnnData.html",
    "DataFrame": "https://pandas.pydata.org/docs/reference/api/pandas.DataFrame.html",
    "Axes": "https://matplotlib.org/stable/api/_as_gen/matplotlib.axes.Axes.html",
    "Figure": "https://matplotlib.org/stable/api/_as_gen/matplotlib.figure.Figure.html",
    "ndarray": "https://numpy.org/doc/stable/reference/generated/numpy.ndarray.html",
}
_SCANPY = "https://scanpy.readthedocs.io/en/stable/api/generated/{}.html"


def _link_out(app: Sphinx, env: object, node: pending_xref, text: nodes.Element) -> nodes.reference | None:
    name = node["reftarget"]
    address = _SCANPY.format(name) if name.startswith("scanpy.pp.") else _TYPES.get(name.split(".")[-1])
    return nodes.reference("", "", text, refuri=address) if address else None


def setup(app: Sphinx) -> None:
    app.connect("missing-reference", _link_out)
