"""Loads every DAG file, and applies the rules that need more than one file or one parse."""

import contextlib
import functools
import importlib.util
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dag_guardrails import _external_rules, _load_rules, _rules, _stability
from dag_guardrails._exports import Exports
from dag_guardrails._file_result import FileResult
from dag_guardrails._findings import Finding, GuardrailsError, Unchecked
from dag_guardrails._process import LoaderProcess
from dag_guardrails._settings import Settings


class Survey(NamedTuple):
    """All its paths are absolute."""

    findings: Sequence[Finding]
    unchecked: Sequence[Unchecked]
    files: int
    dag_ids: set[str]
    failed_files: Sequence[str]
    fallback_files: Sequence[str]


def take(places: Sequence[Path], settings: Settings, exports: Exports) -> Survey:
    if importlib.util.find_spec("airflow") is None:
        raise GuardrailsError(
            "Airflow is not installed here. Install dag-guardrails in the environment that has it."
        )
    with tempfile.TemporaryDirectory() as scratch:
        start = functools.partial(LoaderProcess, places, exports=exports, scratch=Path(scratch))
        with contextlib.closing(start(settings, seed=1)) as loader:
            results = _load_all(loader)
            outlines = [each for result in results.values() for each in result.outlines]
            across = list(_external_rules.results(outlines, loader.compare))
        # In another process, so that it also sees a value that an installed module has kept.
        again = replace(settings, rules=frozenset({_stability.RULE}))
        with contextlib.closing(start(again, seed=2)) as loader:
            across += _parse_again(loader, results)
    definitions = [result.definitions for result in results.values()]
    found = [finding for result in results.values() for finding in result.findings]
    found += _load_rules.duplicates(definitions, settings, shown)
    found += _rules.standing((each for each in across if isinstance(each, Finding)), settings)
    unchecked = [each for result in results.values() for each in result.unchecked]
    unchecked += [each for each in across if isinstance(each, Unchecked)]
    return Survey(
        # A DAG file that imports from another finds the other's DAGs and faults again.
        findings=sorted(dict.fromkeys(found), key=lambda f: (shown(f.file), f.line or 0, f.rule)),
        unchecked=list(dict.fromkeys(unchecked)),
        files=len(results),
        dag_ids={dag_id for each in definitions for dag_id, _ in each},
        failed_files=[file for file, result in results.items() if result.failed],
        fallback_files=[file for file, result in results.items() if result.fell_back],
    )


def shown(file: str) -> str:
    path, here = Path(file), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _load_all(loader: LoaderProcess) -> dict[str, FileResult]:
    listed = loader.files()
    files = dict.fromkeys(file for each in listed.values() for file in each)
    results = {file: loader.check(file) for file in files}
    for place, under in listed.items():
        tried = (results[file] for file in under)
        if not any(each.definitions or each.findings or each.failed for each in tried):
            raise GuardrailsError(
                f"There is no DAG in {place}. Check the path and .airflowignore, and that each "
                "@dag function is called. Airflow skips a file without the word `airflow`."
            )
    return results


def _parse_again(
    loader: LoaderProcess, results: Mapping[str, FileResult]
) -> Iterator[Finding | Unchecked]:
    for file, first in results.items():
        if first.snapshots:
            second = loader.check(file)
            snapshots = None if second.failed and not first.failed else second.snapshots
            yield from _stability.results(file, first.snapshots, snapshots, dict(first.definitions))
