"""A file of accepted findings. An entry has no line and no message, so that both can change."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import NamedTuple

from dag_guardrails import _documents
from dag_guardrails._findings import Finding, GuardrailsError

FORMAT = 1
MAX_BYTES = 50_000_000
_FIX = "To accept today's findings, write a baseline with --update-baseline."


@dataclass(frozen=True)
class Entry:
    rule: str
    severity: str
    #: Relative to the baseline's own folder.
    file: str
    dag_id: str | None
    task_id: str | None
    subject: str

    @property
    def key(self) -> tuple[str | None, ...]:
        """A DAG is known by its id, so it can also move to another file."""
        where = (self.dag_id, self.task_id) if self.dag_id else (self.file,)
        return (self.rule, self.severity, self.subject, *where)


class Comparison(NamedTuple):
    new: list[Finding]
    accepted: list[Finding]
    #: The entries that no finding used.
    unused: list[Entry]


class Baseline:
    def __init__(self, path: Path, entries: Sequence[Entry]) -> None:
        self.path, self._entries = path, entries

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        fix = "Restore it from version control." if path.exists() else _FIX
        with _documents.using(path, kind="baseline", max_bytes=MAX_BYTES, fix=fix) as content:
            if b"\n<<<<<<< " in content:
                raise ValueError("it has a merge conflict")
            document = _documents.from_json(content)
            if not (
                isinstance(document, dict)
                and type(document.get("format")) is int
                and isinstance(document.get("accepted"), list)
            ):
                raise ValueError("it is not a baseline of dag-guardrails")
            if document.get("format") != FORMAT:
                raise GuardrailsError(
                    f"The baseline {path} has format {document.get('format')!r}, and this version "
                    f"reads format {FORMAT}. Upgrade dag-guardrails."
                )
            return cls(path, [_entry(n, each) for n, each in enumerate(document["accepted"], 1)])

    def compare(self, findings: Iterable[Finding]) -> Comparison:
        """Each entry accepts one finding, so one more of the same kind is new."""
        left = Counter(entry.key for entry in self._entries)
        new: list[Finding] = []
        accepted: list[Finding] = []
        for finding in findings:
            key = self._entry_for(finding).key
            (accepted if left[key] > 0 else new).append(finding)
            left[key] -= 1
        unused = []
        for entry in self._entries:
            if left[entry.key] > 0:
                unused.append(entry)
                left[entry.key] -= 1
        return Comparison(new, accepted, unused)

    def file_of(self, entry: Entry) -> Path:
        return Path(os.path.normpath(self.path.parent / entry.file))

    def write(self, findings: Iterable[Finding], keep: Iterable[Entry]) -> None:
        """One entry on each line, in a fixed order, so that a change is easy to review."""
        entries = [*map(self._entry_for, findings), *keep]
        entries.sort(key=lambda each: (each.file, *(part or "" for part in astuple(each))))
        lines = ",\n".join(json.dumps(asdict(each)) for each in entries)
        draft = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        try:
            draft.write_text(f'{{"format": {FORMAT}, "accepted": [\n{lines}\n]}}\n', "utf-8")
            draft.replace(self.path)
        except OSError as error:
            raise GuardrailsError(
                f"Cannot write the baseline {self.path}: {error.strerror}. Choose another path."
            ) from None

    def _entry_for(self, found: Finding) -> Entry:
        file = Path(os.path.relpath(found.file, self.path.parent)).as_posix()
        return Entry(found.rule, found.severity, file, found.dag_id, found.task_id, found.subject)


def _entry(number: int, given: object) -> Entry:
    names = [field.name for field in fields(Entry)]
    if not isinstance(given, dict) or not all(
        isinstance(given.get(name), str) or (name.endswith("_id") and given.get(name) is None)
        for name in names
    ):
        raise ValueError(f"entry {number} does not have a text for each of {', '.join(names)}")
    return Entry(*(given.get(name) for name in names))  # type: ignore[arg-type]
