"""The capstone's platform with some faults put in, as a folder for the learner to repair."""

import difflib
import re
import shutil
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from labkit._course import learner_files, manifest, workbook
from labkit._errors import LabError
from labkit._stack.stack import MAIN, Stack

POOLS_FILE = "pools.json"
#: In the order in which they start.
DAG_IDS = ("ledgers", "orders_etl", "billing", "dashboard")
FILES = (*(f"dags/{dag_id}.py" for dag_id in DAG_IDS), POOLS_FILE, "pyproject.toml")
MAX_HELPERS = 50
#: Leaves out hidden folders, such as JupyterLab's checkpoints.
_HELPER = re.compile(r"dags/(\w[\w.-]*/){0,4}\w[\w.-]*\.(py|sql)", re.ASCII)


@dataclass(frozen=True)
class Fault:
    file: str
    #: Each is the right text, and what stands in its place.
    edits: list[list[str]]
    misses: str
    hint: str
    lesson: str


def variants(root: Path) -> dict[int, tuple[str, dict[str, Fault]]]:
    """Each one's page, and its faults by name."""
    table = tomllib.loads((_lesson(root) / "incidents.toml").read_text("utf-8"))
    return {
        int(number): (each["page"], {n: Fault(**table["faults"][n]) for n in each["faults"]})
        for number, each in table["variants"].items()
    }


def platform(root: Path, faults: Iterable[Fault]) -> dict[str, str]:
    files = {name: (_lesson(root) / "platform" / name).read_text("utf-8") for name in FILES}
    for fault in faults:
        for right, wrong in fault.edits:
            assert files[fault.file].count(right) == 1, f"{fault.file} must have one {right!r}"
            files[fault.file] = files[fault.file].replace(right, wrong)
    return files


class IncidentFolder:
    def __init__(self, root: Path, path: Path, page: str, faults: Sequence[Fault]) -> None:
        self.path, self.page, self.faults = path, page, faults
        self._root, self._learners = root, path

    @classmethod
    def open(cls, stack: Stack, variant: int | str) -> Self:
        """Writes the variant's files, unless its folder is there."""
        root = stack.workspace.root
        known = variants(root)
        if str(variant) not in map(str, known):
            raise LabError(f"There is no variant {variant!r}. Choose from {list(known)}.")
        page, faults = known[int(variant)]
        # Only the learner's own stack may see or leave anything in their workbook.
        home = root / workbook.FOLDER if stack.name == MAIN else stack.folder / "incidents"
        if stack.name != MAIN:
            shutil.rmtree(home, ignore_errors=True)
        path = home / f"{workbook.INCIDENT_PREFIX}{variant}"
        return cls(root, _made(path, platform(root, faults.values())), page, [*faults.values()])

    @property
    def variant(self) -> str:
        return self._learners.name.removeprefix(workbook.INCIDENT_PREFIX)

    @property
    def holds_the_answer(self) -> bool:
        return self.path != self._learners

    def switch_to_the_answer(self) -> None:
        solved = self._learners.with_name(f"{self._learners.name}_solved")
        self.path = _made(solved, platform(self._root, []))

    def inherited(self) -> dict[str, str]:
        return platform(self._root, self.faults)

    def files(self) -> dict[str, str]:
        paths = (path for path in self.path.glob("dags/**/*") if path.is_file())
        names = {path.relative_to(self.path).as_posix() for path in paths} - set(FILES)
        if len(helpers := sorted(filter(_HELPER.fullmatch, names))) > MAX_HELPERS:
            raise LabError(
                f"The folder dags has {len(helpers)} helper files, and the limit is {MAX_HELPERS}. "
                "Move out those that no DAG uses."
            )
        advice = (
            f"For a clean copy of all the files, rename the folder {self.path.name} and run the "
            "cell that calls `lab.incident`."
        )
        return {name: learner_files.read(self.path, name, advice) for name in (*FILES, *helpers)}

    def postmortem(self) -> str:
        right, parts = platform(self._root, []), []
        for number, fault in enumerate(self.faults, 1):
            wrong = platform(self._root, [fault])[fault.file]
            lines = difflib.unified_diff(wrong.splitlines(), right[fault.file].splitlines(), n=1)
            diff = "\n".join("…" if line.startswith("@@") else line for line in list(lines)[3:])
            parts.append(f"**{number}. `{fault.file}`.** {fault.lesson}\n\n```diff\n{diff}\n```")
        return "\n\n".join(parts)


def _lesson(root: Path) -> Path:
    return manifest.find(root, "capstone").folder


def _made(folder: Path, files: Mapping[str, str]) -> Path:
    """A folder that is there is never touched."""
    if not folder.exists():
        draft = folder.with_name(f".{folder.name}.new")
        learner_files.write(draft, files)
        draft.rename(folder)
    return folder
