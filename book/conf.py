"""Sphinx's settings for the book. `labkit._authoring.book` prepares the sources."""

import re
from urllib.parse import urlsplit

from docutils import nodes
from furo.navigation import get_navigation_tree

project = html_title = "Airflow in Production"
extensions = ["myst_nb"]
# Any other Markdown file or notebook among the sources is a download.
include_patterns = [
    "index.md",
    "README.md",
    "CHANGELOG.md",
    "docs/*.md",
    "guardrails/README.md",
    "triage/README.md",
    "solutions/*.ipynb",
]
# A warning fails the build, and these leave nothing broken. The README is reached by links alone.
suppress_warnings = ["misc.highlighting_failure", "myst.header", "toc.not_included"]

nb_execution_mode = "off"
nb_merge_streams = True
nb_code_prompt_show, nb_code_prompt_hide = "Show the helper code", "Hide the helper code"
# No dollarmath: the course's dollars are prices.
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 6
# Or --an-option would begin with a dash.
smartquotes = False
highlight_language = "text"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["book.css"]
html_js_files = ["prompts.js"]
html_copy_source = html_show_copyright = html_use_index = False
# A summary is fetched from its page, which browsers refuse under file://.
html_show_search_summary = False


def list_sections(app, page, template, context, doctree):
    """Furo's own sidebar has only the titles of pages."""
    tree = context["toctree"](collapse=False, titles_only=False, maxdepth=3, includehidden=True)
    context["furo_navigation_tree"] = get_navigation_tree(tree)


def unlink_local_addresses(app, doctree):
    """A reader of the book has no stack for such a link to lead to."""
    for link in list(doctree.findall(nodes.reference)):
        host = urlsplit(link.get("refuri", "")).hostname or ""
        if re.fullmatch(r"127(\.\d+){3}|(.+\.)?localhost|::1", host):
            link.replace_self(link.children)


def setup(app):
    app.connect("html-page-context", list_sections, priority=900)  # after Furo's
    app.connect("doctree-read", unlink_local_addresses)
