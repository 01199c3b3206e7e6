"""The join address: how a board makes it, and how a pasted one is read."""

import ipaddress
import re
import secrets
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

import psutil

from labkit._errors import LabError

#: Without the characters that look alike on a projector. Ten of them are 49 bits.
_CODE_CHARACTERS = "23456789abcdefghjkmnpqrstuvwxyz"
_JOIN_PATH = re.compile(r"(?i)(.*)/join/([a-z0-9]{5})-?([a-z0-9]{5})")
_HOST_AND_PORT = re.compile(r"([\w-]+(\.[\w-]+)*\.?|\[[0-9a-fA-F:]+\])(:\d+)?")
#: What a chat, a mail or a document puts around an address.
_WRAPPING = " \t\r\n\u00a0\u200b\ufeff\"'`<>()\u201c\u201d\u2018\u2019.,;"
_MAX_CHARACTERS = 500
_EXAMPLE = "http://192.0.2.7:18800/join/abcde-23456"
_VIRTUAL_INTERFACES = ("docker", "br-", "bridge", "veth", "virbr", "utun", "tun")


@dataclass(frozen=True)
class JoinAddress:
    #: The board's own address, with no slash at its end.
    board: str
    code: str

    def __str__(self) -> str:
        return f"{self.board}/join/{self.code}"


def new_code() -> str:
    return "-".join("".join(secrets.choice(_CODE_CHARACTERS) for _ in range(5)) for _ in range(2))


def read_join_address(pasted: str) -> JoinAddress:
    fix = f"Copy the whole join address from your instructor. It looks like {_EXAMPLE}"
    origin, path = _split(pasted, fix)
    if path.endswith(("/private", "/projector")):
        raise LabError(f"That is the address of one of the instructor's pages. {fix}")
    if not (found := _JOIN_PATH.fullmatch(path)):
        raise LabError(f"The address does not end in /join/ and a code of 10 characters. {fix}")
    return JoinAddress(origin + found[1], f"{found[2]}-{found[3]}".lower())


def read_board_address(pasted: str) -> str:
    fix = "Give --url the address at which learners reach the board, such as https://board.example.com"
    return "".join(_split(pasted, fix))


def _split(pasted: str, fix: str) -> tuple[str, str]:
    text = pasted.strip(_WRAPPING)
    if len(text) > _MAX_CHARACTERS:
        raise LabError(f"The address is longer than {_MAX_CHARACTERS} characters. {fix}")
    if not text.isprintable() or " " in text:
        raise LabError(f"The address has a space or an invisible character in it. {fix}")
    if not text.lower().startswith(("http://", "https://")):
        raise LabError(f"The address does not begin with http:// or https://. {fix}")
    try:
        parts = urlsplit(text)
        is_valid = _HOST_AND_PORT.fullmatch(parts.netloc) and parts.port != 0
        parts.netloc.encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid:
        raise LabError(f"The address has no valid host and port. {fix}")
    return f"{parts.scheme}://{parts.netloc.lower()}", parts.path.rstrip("/")


def origin(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_nearby(address: str) -> bool:
    """Whether it is on this machine or its network, where a company's proxy cannot reach."""
    host = urlsplit(address).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host == "localhost" or host.endswith((".localhost", ".local"))


def of_this_machine() -> list[str]:
    """Its IPv4 addresses on networks. Those of Docker and of VPNs come last."""
    found = [
        (interface.startswith(_VIRTUAL_INTERFACES), each.address)
        for interface, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family == socket.AF_INET and not each.address.startswith(("127.", "169.254."))
    ]
    return [address for _, address in sorted(found)]
