"""The products that provide a Docker engine. Each is started and resized in its own way."""

import shutil
from typing import NamedTuple


class Product(NamedTuple):
    #: In lower case. Any of them, in the engine's address or description, shows that it is this.
    signs: tuple[str, ...]
    #: A program that comes with it.
    program: str
    start: str
    more_memory: str


PODMAN = Product(
    ("podman",),
    "podman",
    "Run `podman machine start`, or on Linux `systemctl --user start podman.socket`, "
    "and set DOCKER_HOST to Podman's socket.",
    "Run `podman machine stop`, `podman machine set --memory 4096` and `podman machine start`.",
)
_DOCKER_ENGINE = Product(
    (),
    "dockerd",
    "Start it with `sudo systemctl start docker`.",
    "Give more memory to the machine, or the virtual machine, that Docker runs on.",
)
_DOCKER_DESKTOP = Product(
    ("docker desktop", ".docker/run/", ".docker/desktop/"),
    "docker-credential-desktop",
    "Start Docker Desktop.",
    "Give it 4 GiB under Settings, Resources in Docker Desktop, or on WSL 2 in .wslconfig.",
)
_PRODUCTS = (
    _DOCKER_ENGINE,
    _DOCKER_DESKTOP,
    Product(
        ("colima",),
        "colima",
        "Start it with `colima start --memory 4`.",
        "Run `colima stop`, then `colima start --memory 4`.",
    ),
    Product(
        ("rancher", "/.rd/"),
        "rdctl",
        "Start Rancher Desktop, with dockerd (moby) as its container engine.",
        "Give it 4 GiB under Preferences, Virtual Machine in Rancher Desktop, "
        "or on WSL 2 in .wslconfig.",
    ),
    PODMAN,
)


def how_to_start(clues: str) -> str:
    """A stopped engine cannot describe itself, so the installed programs are checked too."""
    installed = (each for each in _PRODUCTS if shutil.which(each.program))
    if product := _named_in(clues) or next(installed, None):
        return product.start
    return "Start Docker Desktop, or run `sudo systemctl start docker`."


def how_to_add_memory(clues: str) -> str:
    return (_named_in(clues) or _DOCKER_ENGINE).more_memory


def _named_in(clues: str) -> Product | None:
    return next((each for each in _PRODUCTS if any(s in clues.lower() for s in each.signs)), None)
