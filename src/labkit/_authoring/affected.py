"""Which labs a change can affect. Where that is not known, the answer is every lab."""

import ast
import contextlib
import os
import re
import subprocess
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path

from labkit._course import manifest, notebooks
from labkit._course.manifest import Entry
from labkit._errors import LabError
from labkit._stack.workspace import MANIFEST

GUARDRAILS = "guardrails/src/"
#: `verify` reads nothing in these folders.
_UNREAD = ("docs/", "drills/", "tests/", "benchmarks/", "book/", "seat/", ".github/workflows/")
#: Nor these files, at the top of a lab's folder.
_UNREAD_IN_A_LAB = ("answers.toml", "test_judges.py", "what_if.py")
_INSTEAD = "or leave out --changed and name the labs."


def labs(root: Path, ref: str) -> dict[Entry, str]:
    """`pick`, for the changes between the merge base of `ref` and HEAD and the working tree."""
    base = _merge_base(root, ref)
    before = _git(root, "cat-file", "blob", f"{base}:{MANIFEST}").stdout.decode(errors="replace")
    return pick(
        _changed_paths(root, base),
        {lab: inputs(lab) for lab in manifest.entries(root)},
        changed_entries(before, (root / MANIFEST).read_text("utf-8")),
    )


# The rules


def pick(
    paths: Iterable[str], course: Mapping[Entry, Set[str]], entries: Set[str] | None
) -> dict[Entry, str]:
    """The labs that these paths affect, in course order, each with the first path that does.

    `course` gives the `inputs` of every lab, and `entries` is the result of `changed_entries`.
    """
    reasons: dict[Entry, str] = {}
    for path in sorted(paths):
        for lab in _affected_by(path, course, entries):
            # A name may hold a line break, or bytes that a terminal cannot print.
            reasons.setdefault(lab, path if path.isprintable() else ascii(path))
    return {lab: reasons[lab] for lab in course if lab in reasons}


def _affected_by(
    path: str, course: Mapping[Entry, Set[str]], entries: Set[str] | None
) -> list[Entry]:
    for lab in course:
        if path in (_relative(lab, lab.handout), _relative(lab, lab.solution)):
            return [lab]
        if path.startswith(folder := f"{_relative(lab, lab.folder)}/"):
            if path.removeprefix(folder) in _UNREAD_IN_A_LAB:
                return []
            return [lab, *(other for other in course if path in course[other])]
    if path.startswith(_UNREAD) or path.endswith(".md"):
        return []
    if path.startswith(GUARDRAILS):
        return [lab for lab in course if GUARDRAILS in course[lab]]
    if path == MANIFEST and entries is not None:
        return [lab for lab in course if lab.stem in entries]
    return list(course)


def changed_entries(before: str, after: str) -> set[str] | None:
    """The stems of the labs that are new or different in the second text of course.toml.

    None if anything else has changed, or a lab is gone: another lab may read its starters.
    """
    try:
        tables = [tomllib.loads(text) for text in (before, after)]
        old, new = (
            {f"{lab['number']}_{lab['name']}": lab for lab in table.pop("labs")} for table in tables
        )
    except (ValueError, LookupError, TypeError):
        return None
    # Only the syllabus reads the routes.
    rest = [{key: value for key, value in each.items() if key != "routes"} for each in tables]
    if rest[0] != rest[1] or old.keys() - new.keys():
        return None
    return {stem for stem in new if new[stem] != old.get(stem)}


def _relative(lab: Entry, path: Path) -> str:
    return path.relative_to(lab.root).as_posix()


# What a lab reads


def inputs(lab: Entry) -> set[str]:
    """What the lab reads that not every lab does: `GUARDRAILS`, and the lessons of other labs."""
    lessons = {_relative(lab, each.text) for each in manifest.entries(lab.root)}
    try:
        code = _code(lab)
    except (LabError, OSError, SyntaxError, ValueError):
        return {GUARDRAILS, *lessons}
    # If the arguments cannot be read, they may name any lab.
    with contextlib.suppress(ValueError, TypeError, LabError):
        lessons = {_relative(lab, manifest.find(lab.root, key).text) for key in _inherited(code)}
    # Unparsed code has no comments, so a line that is only offered to the learner does not count.
    uses_guardrails = re.search(r"\.guardrails\b|\bdag_guardrails\b", ast.unparse(code))
    return {GUARDRAILS, *lessons} if uses_guardrails else lessons


def _code(lab: Entry) -> ast.Module:
    cells = notebooks.code_cells(notebooks.source(lab))
    texts = [re.sub(r"\A%%dag .*", "", cell.source) for cell in cells]
    return ast.parse("\n".join([*texts, lab.checks.read_text("utf-8")]))


def _inherited(code: ast.Module) -> Iterator[str | int]:
    """The arguments of `lab.inherited`. Raises ValueError where only a run could tell."""
    nodes = list(ast.walk(code))
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if not (isinstance(node, ast.Attribute) and node.attr == "inherited"):
            continue
        if node not in calls:
            raise ValueError("The method is called under another name.")
        for argument in calls[node].args:
            match argument:
                case ast.Starred(value=ast.Call(func=ast.Name(id="range"), args=limits)):
                    yield from range(*map(ast.literal_eval, limits))
                case _:
                    yield ast.literal_eval(argument)


# What has changed


def _merge_base(root: Path, ref: str) -> str:
    if ref.startswith("-"):
        raise LabError(
            f"{ref!r} begins with a dash, so git would read it as an option. "
            "Give --changed a branch, a tag or a commit, such as origin/main."
        )
    # In a folder that is no clone, git would answer for a repository around it.
    if not (root / ".git").exists() or _output(root, "rev-parse", "--show-prefix").strip():
        raise LabError(
            f"{root} is not a git clone, so it has no history to compare with. `labctl init` "
            f"makes such folders. Work in a clone of the course, {_INSTEAD}"
        )
    commit = _git(root, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
    if commit.returncode != 0:
        raise LabError(
            f"This clone has no branch, tag or commit {ref!r}. "
            "Correct the name, or get it with `git fetch`."
        )
    base = _git(root, "merge-base", commit.stdout.decode().strip(), "HEAD")
    if base.returncode != 0:
        raise LabError(
            f"{ref!r} and HEAD have no commit in common. If this is a shallow clone, run "
            "`git fetch --unshallow`. Otherwise name the branch that your work began from."
        )
    return base.stdout.decode().strip()


def _changed_paths(root: Path, base: str) -> set[str]:
    # With --no-renames, a file that has moved is listed under both of its names.
    tracked = _output(root, "diff", "--name-only", "--no-renames", "-z", base, "--")
    untracked = _output(root, "ls-files", "--others", "--exclude-standard", "-z")
    return {os.fsdecode(name) for name in (tracked + untracked).split(b"\0") if name}


def _output(root: Path, *arguments: str) -> bytes:
    finished = _git(root, *arguments)
    if finished.returncode != 0:
        raise LabError(
            f"`git {arguments[0]}` failed in {root}:\n"
            f"{finished.stderr.decode(errors='replace').strip()}\nFix that, {_INSTEAD}"
        )
    return finished.stdout


def _git(root: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", "-C", root, *arguments], capture_output=True)
    except FileNotFoundError:
        raise LabError(
            f"--changed needs git, which is not on the PATH. Install git, {_INSTEAD}"
        ) from None
