"""Sphinx settings. Build with `sphinx-build -W docs docs/_build`, which also runs the notebooks."""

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

autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_rtype = False
napoleon_custom_sections = ["Returns"]
myst_enable_extensions = ["amsmath", "dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_output_stderr = "remove"
