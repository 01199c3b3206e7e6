"""What every command shares: how it prints, and the --runtime option."""

from enum import StrEnum
from typing import Annotated

import typer
from rich.console import Console

# Messages carry paths and log lines, which must come out as they are.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class RuntimeChoice(StrEnum):
    auto = "auto"
    compose = "compose"
    local = "local"


RuntimeOption = Annotated[
    RuntimeChoice, typer.Option(help="Containers, or plain processes under supervisord.")
]


def report(step: str) -> None:
    out.print(f"• {step}")
