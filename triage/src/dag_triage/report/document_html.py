"""A document as one HTML file. It has no script, and loads nothing."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from itertools import zip_longest

from dag_triage.report.document import (
    Command,
    Document,
    Heading,
    Items,
    Paragraph,
    Part,
    Picture,
    Table,
)
from dag_triage.report.terminal import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1b1f; background: white;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2.5rem; padding-top: 1rem;
       border-top: 1px solid #ccc }
.important { border-left: 4px solid #1b1b1f; background: #f3f3f6; padding: .5rem .8rem }
pre { background: #f3f3f6; padding: .5rem .8rem; overflow-x: auto }
li { margin: .4rem 0 }
.table { overflow-x: auto } table { border-collapse: collapse; width: 100%; margin: .8rem 0 }
th, td { text-align: right; padding: .25rem .6rem; border-bottom: 1px solid #e2e2e6;
       font-variant-numeric: tabular-nums; overflow-wrap: normal }
td { white-space: nowrap } th { vertical-align: bottom }
th:first-child, td:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere;
       min-width: 12rem; padding-left: 0 }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .5em;
       print-color-adjust: exact }
img { width: 100% } a { color: #34409a }
"""


def page(document: Document) -> str:
    # Numbers, so that no name from Airflow is ever part of an attribute.
    anchors = {p.text: n for n, p in enumerate(document.parts) if isinstance(p, Heading)}
    body = "\n".join(_part(part, anchors) for part in document.parts)
    title = _text(document.title)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title><style>{_STYLE}</style></head>\n"
        f"<body><main><h1>{title}</h1>\n{body}\n</main></body></html>\n"
    )


def _text(text: str) -> str:
    return escape(printable(text))


def _part(part: Part, anchors: Mapping[str, int]) -> str:
    match part:
        case Heading(text):
            return f'<h2 id="part-{anchors[text]}">{_text(text)}</h2>'
        case Paragraph(text, important):
            return ('<p class="important">' if important else "<p>") + f"{_text(text)}</p>"
        case Items(texts):
            return "<ul>" + "".join(f"<li>{_text(text)}</li>" for text in texts) + "</ul>"
        case Command(text):
            return f"<pre>{_text(text)}</pre>"
        case Picture(description, draw):
            data = b64encode(draw().encode()).decode()
            return f'<img alt="{_text(description)}" src="data:image/svg+xml;base64,{data}">'
        case Table():
            return _table(part, anchors)


def _table(table: Table, anchors: Mapping[str, int]) -> str:
    lines = ["".join(f"<th>{_text(column)}</th>" for column in table.columns)]
    for (name, *figures), colour in zip_longest(table.rows, table.colours[: len(table.rows)]):
        first = (
            f'<a href="#part-{anchors[name]}">{_text(name)}</a>' if name in anchors else _text(name)
        )
        key = f'<span class="key" style="background: {colour}"></span>' if colour else ""
        lines.append(f"<td>{key}{first}</td>" + "".join(f"<td>{_text(n)}</td>" for n in figures))
    rows = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="table"><table>\n{rows}\n</table></div>'
