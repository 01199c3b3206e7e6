"""Comments that waive a rule: `# guardrails: allow RULE [for TASK] -- REASON`."""

import contextlib
import functools
import io
import re
import tokenize
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

from dag_guardrails._catalogue import RULES
from dag_guardrails._findings import Finding, GuardrailsError
from dag_guardrails._settings import require_known

_MARK = re.compile(r"#\s*guardrails\s*:", re.IGNORECASE)
# Editors and chat programs turn two hyphens into a dash.
_WAIVER = re.compile(r"\s*allow\s+(\S+)(?:\s+for\s+(\S+))?\s+(?:--|[–—])\s*\S")


def waives(file: str, finding: Finding) -> bool:
    """TASK is a pattern for `task_id` or `dag_id.task_id`. With none, it is the whole file.

    For a finding that has no task, it is a pattern for `dag_id`.
    """
    names = (finding.task_id or finding.dag_id or "", f"{finding.dag_id}.{finding.task_id or ''}")
    return any(
        rule == finding.rule and (not task or any(fnmatchcase(name, task) for name in names))
        for rule, task in read(file)
    )


def read(file: str) -> list[tuple[str, str | None]]:
    path = Path(file)
    try:
        if path.parent.is_file():  # a DAG from a zip archive has a path inside it
            return _parse(file, zipfile.Path(path.parent, path.name).read_bytes())
        return _parse(file, path.read_bytes()) if path.suffix != ".zip" and path.is_file() else []
    except OSError as error:
        raise GuardrailsError(
            f"Cannot read {file}: {error.strerror}. Allow that, or list it in .airflowignore."
        ) from None


@functools.lru_cache(maxsize=16)
def _parse(file: str, source: bytes) -> list[tuple[str, str | None]]:
    if b"guardrails" not in source.lower():
        return []
    # Python 3.11 imports a file whose comments are not UTF-8, so those must not hide a waiver.
    text = io.TextIOWrapper(io.BytesIO(source), "utf-8-sig", errors="replace")
    tokens = []
    # The rule import-error reports a syntax error, and a waiver above it still holds.
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(text.readline):
            tokens.append(token)
    waivers: list[tuple[str, str | None]] = []
    for token in tokens:
        if token.type == tokenize.COMMENT and (mark := _MARK.search(token.string)):
            where = f"{file}:{token.start[0]}"
            if not (found := _WAIVER.match(token.string, mark.end())):
                raise GuardrailsError(
                    f"{where}: a waiver needs a rule and a reason, and takes one task or pattern. "
                    "Write `# guardrails: allow RULE for TASK -- REASON`."
                )
            require_known(found[1], RULES, f"{where}: there is no rule")
            waivers.append((found[1], found[2]))
    return waivers
