"""The drills in the folder `drills`, as their files describe them."""

import functools
import importlib.util
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from labkit._errors import LabError
from labkit._suggestions import suggestion

FOLDER = "drills"
#: The files that every drill starts from.
PLATFORM = f"{FOLDER}/platform"


@dataclass(frozen=True)
class Fault:
    #: Each is a file, a text of the healthy file, and what stands in its place.
    edits: Sequence[Sequence[str]]
    cause: str
    fix: str


@dataclass(frozen=True, kw_only=True)
class Drill:
    root: Path
    name: str
    #: Only the symptom. Several drills have the same title and page.
    title: str
    page: str
    level: int
    #: The labs that teach its causes, by number. A learner sees them only in the debrief.
    labs: Sequence[str]
    hints: Sequence[str]
    #: The steps from the page to the cause.
    diagnosis: Sequence[str]
    prevention: str
    faults: Mapping[str, Fault]
    #: Each feed makes this request for each of its products, each night.
    request: str = "/stock/{feed}-{day}-{number}"
    #: The choices for each placeholder. They add to or replace those of every drill.
    values: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    #: The nights that run with the healthy files, and then with the faulty ones, before the page.
    healthy_nights: int = 0
    nights: int = 1

    @property
    def folder(self) -> Path:
        return self.root / FOLDER / self.name

    @functools.cached_property
    def script(self) -> ModuleType:
        spec = importlib.util.spec_from_file_location(self.name, self.folder / "script.py")
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def drills(root: Path) -> list[Drill]:
    found = [_read(root, path) for path in (root / FOLDER).glob("*/drill.toml")]
    return sorted(found, key=lambda drill: (drill.level, drill.name))


def find(root: Path, name: str) -> Drill:
    known = {drill.name: drill for drill in drills(root)}
    if (drill := known.get(name.strip().lower())) is None:
        advice = suggestion(name.lower(), known, otherwise="`./labctl drill list` shows them.")
        raise LabError(f"There is no drill {name!r}.{advice}")
    return drill


def _read(root: Path, path: Path) -> Drill:
    try:
        table = tomllib.loads(path.read_text("utf-8"))
        table["faults"] = {name: Fault(**each) for name, each in table.get("faults", {}).items()}
        return Drill(root=root, name=path.parent.name, **table)
    except (ValueError, TypeError) as error:
        raise LabError(
            f"{path.relative_to(root)} cannot be read: {error}. "
            "docs/writing-a-drill.md shows its keys."
        ) from None
