"""Opens the board's port, works out its addresses, and serves it."""

import errno
import ipaddress
import socket
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from labkit._classroom import addresses, board
from labkit._classroom.addresses import JoinAddress
from labkit._classroom.room import Room
from labkit._errors import LabError

DEFAULT_PORT = 18800
_MAX_CONNECTIONS = 1000


@dataclass(frozen=True)
class Addresses:
    join: JoinAddress
    projector: str
    private: str
    #: The join address on this machine's other networks.
    alternatives: list[JoinAddress]
    #: Whether the port can be reached from this machine only.
    is_loopback: bool


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=_MAX_CONNECTIONS)
    except (OSError, UnicodeError, TypeError) as error:
        if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
            raise LabError(
                f"Port {port} is in use or not allowed. Stop the program that has it, or choose "
                "another with --port. With another port, learners must join again."
            ) from None
        raise LabError(
            f"The board cannot listen on {host!r}. Give --host an IP address of this machine, "
            "with no port, or 0.0.0.0 for all of them."
        ) from None


def addresses_of(listener: socket.socket, room: Room, public: str | None) -> Addresses:
    host, port = listener.getsockname()[:2]
    bound, hosts, own = ipaddress.ip_address(host), [host], host
    if bound.is_unspecified:
        own = "127.0.0.1" if bound.version == 4 else "::1"
        hosts = (addresses.of_this_machine() if bound.version == 4 else []) or [own]
    boards = [public] if public else [addresses.origin(each, port) for each in hosts]
    join, *alternatives = (JoinAddress(each, room.settings.code) for each in boards)
    # On loopback where possible, so that the tokens do not cross the network without TLS.
    pages = public or addresses.origin(own, port)
    return Addresses(
        join,
        projector=f"{pages}/projector?token={room.settings.projector_token}",
        private=f"{pages}/private?token={room.settings.private_token}",
        alternatives=alternatives,
        is_loopback=bound.is_loopback,
    )


def serve(listener: socket.socket, root: Path, room: Room, join: JoinAddress) -> None:
    """Until Ctrl-C."""
    config = uvicorn.Config(
        board.application(root, room, join),
        # An access log would show the tokens.
        log_level="error",
        access_log=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    uvicorn.Server(config).run([listener])
