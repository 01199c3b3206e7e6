"""A document in the terminal."""

import textwrap
from itertools import pairwise

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from dag_triage.report.document import Command, Document, Heading, Items, Paragraph, Picture, Table
from dag_triage.report.terminal import MAX_WIDTH, printable


def write(document: Document, console: Console) -> None:
    width = min(console.width, MAX_WIDTH)
    for before, part in pairwise([None, *document.parts]):
        # A table has an empty line on each side.
        if isinstance(part, Heading | Table) or isinstance(before, Table):
            console.print(end="" if isinstance(before, Heading) else "\n")
        match part:
            case Heading(text):
                console.print(Text(printable(text), "bold"), soft_wrap=True)
            case Paragraph(text, important):
                for line in _wrapped(text, width):
                    console.print(Text(line, "yellow" if important else ""), soft_wrap=True)
            case Items(texts):
                for line in (line for text in texts for line in _wrapped(text, width, "- ")):
                    console.print(Text(line), soft_wrap=True)
            case Command(text):
                console.print(Text(f"    {printable(text)}"), soft_wrap=True)
            case Picture(as_text=text) if text:
                # A terminal that is not in UTF-8 has no block characters.
                if console.encoding.startswith("utf"):
                    console.print(Text(text), soft_wrap=True)
            case Table(columns, rows):
                table = RichTable(box=None, padding=(0, 0, 0, 2), header_style="dim")
                table.add_column(columns[0], overflow="fold")
                for column in columns[1:]:
                    table.add_column(column, justify="right", overflow="fold")
                for row in rows:
                    table.add_row(*(Text(printable(cell)) for cell in row))
                console.print(table, width=width)


def _wrapped(text: str, width: int, mark: str = "") -> list[str]:
    """An option such as --past-pool stays on one line."""
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=mark,
        subsequent_indent=" " * len(mark),
        break_on_hyphens=False,
    )
