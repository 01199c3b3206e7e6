"""A lesson's code, prose and outputs as HTML, in pieces that each fit on one slide."""

import base64
import math
import mimetypes
import re
from collections.abc import Callable, Sequence
from html import escape
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

#: What one slide holds in type that the back of a room can read.
_LINES, _COLUMNS, _PROSE_LINES, _PROSE_COLUMNS = 21, 100, 14, 80
_IMPORT = re.compile(r"(?m)^(from \S+ import (\([^)]*\)|.*)|import .*)\n")
_CODE_LINE = re.compile(r"(?m)^(<span[^>]*>)?( *)(.*)$")
#: So that a long line wraps to the right of its own indentation.
_INDENT_APART = r'<span class="line"><span>\2</span><span>\1\3</span></span>'
_PICTURE = re.compile(r"!\[([^]]*)\]\(([^)]+)\)")
_LINK = re.compile(r"</?a\b[^>]*>")
_PROSE = MarkdownIt("js-default")
_PLAIN = MarkdownIt("zero").enable("backticks")


def inline(text: str) -> str:
    """For the plain texts of a prediction, in which backticks mark code."""
    return str(_PLAIN.renderInline(text))


def paragraphs(text: str) -> str:
    return "".join(f"<p>{inline(line)}</p>" for line in text.splitlines())


def code(source: str) -> list[str]:
    """Without its imports. A page ends at an empty line where it can."""
    source = re.sub(r"\n{3,}", "\n\n", _IMPORT.sub("", source)).strip("\n")
    # Coloured as a whole, because a page can begin inside a string.
    coloured = highlight(source, PythonLexer(), HtmlFormatter(nowrap=True)).rstrip("\n")
    blocks = [
        piece
        for block in coloured.split("\n\n")
        for piece in _join(block.split("\n"), "\n", _code_height, _LINES)
    ]
    pages = _join(blocks, "\n\n", _code_height, _LINES)
    return [f'<pre class="code">{_CODE_LINE.sub(_INDENT_APART, page)}</pre>' for page in pages]


def printed(text: str) -> list[str]:
    pages = _join(text.strip("\n").split("\n"), "\n", _height, _LINES)
    return [f"<pre>{escape(page)}</pre>" for page in pages]


def table(html: str) -> list[str]:
    """A table of pandas. Each page repeats its heading."""
    head, _, body = html[html.index("<table") :].partition("<tbody>")
    rows = re.findall(r"(?s)<tr>.*?</tr>", body)
    # A cell that spans rows cannot be divided between pages.
    limit = len(rows) if "rowspan" in body else _PROSE_LINES - 2
    pages = _join(rows, "", lambda page: page.count("<tr>"), limit)
    return [f"{head}<tbody>{page}</tbody></table>" for page in pages]


def picture(data: str, kind: str = "image/png", description: str = "The plot of the run") -> str:
    return f'<img src="data:{kind};base64,{data.strip()}" alt="{escape(description)}">'


def prose(markdown: str, folder: Path) -> list[str]:
    """A picture gets a page of its own. Links become text, since a room may have no network."""
    lines = markdown.split("\n")
    starts = [each.map[0] for each in _PROSE.parse(markdown) if each.level == 0 and each.map]
    blocks = ["\n".join(lines[a:b]).strip("\n") for a, b in pairwise([*starts, len(lines)])]
    pages = []
    for number, part in enumerate(_PICTURE.split("\0".join(blocks))):
        if number % 3 == 0:
            texts = [each for each in part.split("\0") if each.strip()]
            for page in _join(texts, "\n\n", _prose_height, _PROSE_LINES):
                pages.append(_LINK.sub("", _PROSE.render(page)))
        elif number % 3 == 1:
            description = " ".join(part.split())
        else:
            data = base64.b64encode((folder / part).read_bytes()).decode()
            pages.append(picture(data, mimetypes.guess_type(part)[0] or "", description))
    return pages


def _join(
    parts: Sequence[str], separator: str, height: Callable[[str], float], limit: int
) -> list[str]:
    """Joins neighbouring parts for as long as they fit."""
    pages: list[str] = []
    for part in parts:
        if pages and height(joined := pages[-1] + separator + part) <= limit:
            pages[-1] = joined
        else:
            pages.append(part)
    return pages


def _height(text: str) -> int:
    return sum(max(1, math.ceil(len(line) / _COLUMNS)) for line in text.split("\n"))


def _code_height(html: str) -> int:
    return html.count("\n") + 1


def _prose_height(markdown: str) -> float:
    shown = re.sub(r"\]\([^)]*\)", "", markdown)
    # A row of a table, an item of a list and a paragraph each begin a line.
    pieces = re.split(r"\n\n|\n(?=[|-])", shown)
    return sum(math.ceil(len(piece) / _PROSE_COLUMNS) + 0.5 for piece in pieces)
