"""The folder in which a learner edits a drill's files."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from labkit._course import learner_files, workbook
from labkit._course.drills.catalogue import FOLDER
from labkit._course.incident_folder import POOLS_FILE
from labkit._errors import LabError
from labkit._stack.stack import MAIN, Stack

SETTINGS_FILE = "settings.toml"
MAX_FILES = 50
_PLAIN = re.compile(r"(\w[\w.-]*/){1,5}\w[\w.-]*", re.ASCII)
_CLEAN_COPY = "For a clean copy, start the drill again. Your folder is then kept."


def path(stack: Stack, name: str) -> Path:
    """Only the learner's own stack may see or leave anything in their workbook."""
    home = stack.workspace.root / workbook.FOLDER if stack.name == MAIN else stack.folder
    return home / FOLDER / name


def hand_out(stack: Stack, name: str, files: Mapping[str, str]) -> Path | None:
    """Returns the folder that keeps the learner's earlier files of this drill, if any."""
    folder, kept = path(stack, name), None
    if stack.name == MAIN:
        workbook.protect(stack.workspace.root / workbook.FOLDER)
    if folder.exists() and stack.name == MAIN:
        # Copied and emptied, because a terminal or an editor may be in this folder.
        kept = workbook.new_kept_folder(stack.workspace.root, f"drill_{name}")
        shutil.copytree(folder, kept, symlinks=True, dirs_exist_ok=True)
    for old in folder.iterdir() if folder.exists() else ():
        if old.is_dir() and not old.is_symlink():
            shutil.rmtree(old)
        else:
            old.unlink()
    learner_files.write(folder, files)
    return kept


def read(folder: Path) -> dict[str, str]:
    """The files that a deployment ships, by path."""
    found = [*folder.glob("dags/**/*"), *folder.glob("config/**/*")]
    names = sorted(
        each.relative_to(folder).as_posix()
        for each in found
        if each.suffix in (".py", ".sql") and each.is_file()
    )
    # Hidden files are an editor's own, such as JupyterLab's checkpoints.
    names = [name for name in names if "/." not in name]
    if odd := [name for name in names if not _PLAIN.fullmatch(name)]:
        raise LabError(
            f"{odd[0]} cannot be deployed. Move it out of the folder, or give it a name that has "
            "only ASCII letters, digits, dots, dashes and underscores."
        )
    if len(names) > MAX_FILES:
        raise LabError(
            f"{folder.name} has {len(names)} files to deploy, and the limit is {MAX_FILES}. "
            "Move out those that no DAG uses."
        )
    names += [POOLS_FILE, SETTINGS_FILE]
    return {name: learner_files.read(folder, name, _CLEAN_COPY) for name in names}
