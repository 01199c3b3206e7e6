"""Stops and notes each connection that a DAG file attempts while it is parsed."""

import contextlib
import importlib
import socket
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from dag_guardrails._origins import Stack, current_stack


class Attempt(NamedTuple):
    what: str
    stack: Stack
    #: False if an export supplied the answer, so that the file went on as in production.
    stopped: bool


#: The loader empties this for each file.
attempts: list[Attempt] = []


def note(what: str, *, stopped: bool = True) -> None:
    attempts.append(Attempt(what, current_stack(), stopped))


def _refuse(what: str) -> NoReturn:
    note(what)
    # An ordinary error, so that a file with a fallback goes on, and its DAGs can be checked.
    raise ConnectionRefusedError("dag-guardrails stopped this connection")


def block() -> None:
    """For the rest of this process's life."""
    own_names = (None, socket.gethostname())

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and arguments[1]:
            address = arguments[1]
            _refuse(f"connects to {address[0] if isinstance(address, tuple) else address}")
        if (
            event in ("socket.getaddrinfo", "socket.gethostbyname")
            and arguments[0] not in own_names
        ):
            _refuse(f"connects to {arguments[0]}")

    def database(*arguments: object, **options: object) -> NoReturn:
        _refuse("connects to a database")

    # These drivers open their sockets in C, where Python's audit hooks do not see them.
    for module, name in (("psycopg2", "_connect"), ("MySQLdb.connections", "Connection.__init__")):
        _replace(module, name, database)
    _replace("psycopg", "Connection._connect_gen", database)
    sys.addaudithook(audit)


def _replace(module: str, name: str, replacement: Callable[..., object]) -> None:
    with contextlib.suppress(ImportError):
        owner, (*classes, attribute) = importlib.import_module(module), name.split(".")
        setattr(getattr(owner, classes[0]) if classes else owner, attribute, replacement)
