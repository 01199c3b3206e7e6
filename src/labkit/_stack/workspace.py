"""A checkout of the course, and the one ignored folder in which it keeps its state."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from labkit._errors import LabError

MANIFEST = "course.toml"
STATE_FORMAT = 1
_DISPOSABLE = "It holds none of your work: delete it and run `./labctl up`."


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls) -> Self:
        """LABKIT_HOME, else the checkout around the current folder, else this code's own."""
        if home := os.environ.get("LABKIT_HOME"):
            candidates = [Path(home)]
        else:
            candidates = [Path.cwd(), *Path.cwd().parents, *Path(__file__).parents]
        for folder in candidates:
            if (folder / MANIFEST).is_file() and (folder / "compose.yaml").is_file():
                return cls(folder.resolve())
        raise LabError(
            f"There is no course at {candidates[0]}. "
            "Work inside your copy of the course, or set LABKIT_HOME to it. "
            "`labctl init DIR` makes a copy."
        )

    @property
    def state(self) -> Path:
        return self.root / ".labkit"

    @property
    def id(self) -> str:
        """Safe in Docker's names, and different for each checkout."""
        return hashlib.sha256(bytes(self.root)).hexdigest()[:8]

    def fingerprint(self) -> str:
        """Changes when a running stack no longer matches the files that it was started from."""
        digest = hashlib.sha256(os.environ.get("LABKIT_TUNING", "quick").encode())
        sources = [*(self.root / "docker").rglob("*"), *(self.root / "src/services").rglob("*")]
        for path in sorted([self.root / "compose.yaml", *sources]):
            if path.is_file() and path.suffix not in (".pyc", ".pem"):
                digest.update(path.read_bytes())
        return digest.hexdigest()


class StateFile:
    """A small versioned JSON object on disk. A write is atomic, even after a kill."""

    def __init__(self, path: Path, *, fix: str = _DISPOSABLE) -> None:
        self._path = path
        self._fix = fix

    def read(self) -> dict[str, Any]:
        try:
            state = dict(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError) as error:
            raise self.damaged(str(error)) from None
        if state.get("format") != STATE_FORMAT:
            raise LabError(
                f"{self._path} has format {state.get('format')!r}, and this version of the course "
                f"reads format {STATE_FORMAT}. Update the course with `git pull`."
            )
        return state

    def damaged(self, how: str) -> LabError:
        return LabError(f"{self._path} is damaged ({how}). {self._fix}")

    def update(self, **values: Any) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(f".{os.getpid()}.new")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps({**self.read(), **values, "format": STATE_FORMAT}, indent=2))
        draft.replace(self._path)
