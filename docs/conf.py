"""Sphinx's settings. `sphinx-build -W docs build/manual` builds the manual as a site."""

project = "fastkern"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_use_rtype = False
default_role = "literal"
highlight_language = "none"
