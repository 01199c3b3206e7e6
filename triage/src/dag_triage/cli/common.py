"""What the commands share: options, the connection to Airflow, and standard output."""

import contextlib
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from dag_triage.errors import TriageError
from dag_triage.sources import access
from dag_triage.sources.api import Api
from dag_triage.sources.transport import Transport

FACTS = "What a Viewer cannot see"


class Format(StrEnum):
    text = "text"
    json = "json"


Url = Annotated[str | None, typer.Option(envvar=access.URL, help="The address of Airflow's UI.")]
CaFile = Annotated[Path | None, typer.Option(help="Trust the TLS certificates in this PEM file.")]
Output = Annotated[Format, typer.Option("--format")]
Parallelism = Annotated[
    int | None, typer.Option(min=0, help="Of all schedulers together.", rich_help_panel=FACTS)
]
TaskLimits = Annotated[
    list[str] | None, typer.Option(metavar="DAG_ID:TASK_ID=N", rich_help_panel=FACTS)
]


class _PipedConsole(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


@contextlib.contextmanager
def printing() -> Iterator[Console]:
    try:
        yield _PipedConsole(highlight=False)
        sys.stdout.flush()
    except BrokenPipeError:
        # As after `| head`. Otherwise the exit code would be 1, which means "stuck".
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def connected(url: str | None, ca_file: Path | None) -> Iterator[Api]:
    address, sign_in = access.address(url), access.SignIn.from_environment(os.environ)
    if address.scheme == "http" and sign_in.is_given and not access.is_loopback(address):
        print(
            "Warning: with http://, your sign-in crosses the network unencrypted.", file=sys.stderr
        )
    with contextlib.closing(Transport(address, ca_file)) as transport:
        api = Api(transport, sign_in)
        try:
            api.connect()
            yield api
        except TriageError:
            raise
        except Exception as error:
            problem = api.without_secrets(f"{type(error).__name__}: {error}")[:300]
            raise TriageError(
                f"dag-triage did not understand an answer from Airflow ({problem}). "
                "Please report this, with the version of your Airflow."
            ) from None
