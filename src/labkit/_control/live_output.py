"""Output for whoever is watching: progress, links and passwords. Stored notebooks hold none."""

import os
from html import escape

from IPython.core.getipython import get_ipython
from IPython.display import HTML, DisplayHandle


def is_being_stored() -> bool:
    return os.environ.get("LABKIT_UNATTENDED") == "1"


def someone_is_watching() -> bool:
    return get_ipython() is not None and not is_being_stored()


def link(url: str, text: str) -> str:
    return f'<a href="{escape(url)}" target="_blank" rel="noopener">{escape(text)}</a>'


class LiveLine:
    """One line of HTML under the running cell, which replaces itself."""

    def __init__(self) -> None:
        self._handle = DisplayHandle()
        self._shown = ""

    def show(self, html: str) -> None:
        if someone_is_watching() and html != self._shown:
            self._handle.display(HTML(html), update=bool(self._shown))
            self._shown = html
