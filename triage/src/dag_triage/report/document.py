"""The parts of a report on a history. The terminal and the HTML page show the same parts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    text: str
    #: A finding that the reader should act on.
    important: bool = False


class Items(NamedTuple):
    texts: Sequence[str]


class Command(NamedTuple):
    text: str


class Table(NamedTuple):
    #: The first column has names, and the others have figures.
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: The colour of each of the first rows in the picture beside the table.
    colours: Sequence[str] = ()


class Picture(NamedTuple):
    description: str
    #: Returns SVG. Only the page calls it, since drawing is slow.
    draw: Callable[[], str]
    #: What the terminal shows in its place.
    as_text: str = ""


Part = Heading | Paragraph | Items | Command | Table | Picture


class Document(NamedTuple):
    title: str
    parts: Sequence[Part]
