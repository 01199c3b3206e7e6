"""What every command shares: how it prints, and its common arguments."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

# Messages carry paths and log lines, which must come out as they are.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class RuntimeChoice(StrEnum):
    auto = "auto"
    compose = "compose"
    local = "local"


RuntimeOption = Annotated[
    RuntimeChoice,
    typer.Option(help="Run the services in containers, or as processes under supervisord."),
]
LabArgument = Annotated[str, typer.Argument(metavar="LAB", help="The lab's number or name.")]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    result = Table(*headings, box=box.SIMPLE_HEAD)
    for row in rows:
        result.add_row(*row)
    return result


def report(step: str) -> None:
    out.print(f"• {step}")
