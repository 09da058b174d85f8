"""The settings of the manual's site: sphinx-build docs site"""

from importlib.metadata import version as installed_version

project = "fastreg"
release = installed_version("fastreg")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "code"
autodoc_default_options = {"member-order": "bysource"}
autodoc_typehints = "none"  # the docstrings describe each argument in words
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False
