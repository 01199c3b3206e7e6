"""What `verify` leaves behind: JUnit XML, and the evidence of each lab that did not pass."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from labkit._authoring.verify import Result
from labkit._errors import StackError
from labkit._stack.stack import Stack

FOLDER = "reports"
#: Colour codes, and the other characters that XML cannot hold.
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f]")


class Reports:
    def __init__(self, root: Path) -> None:
        self.folder = root / FOLDER
        self.results: list[Result] = []

    def clear(self) -> None:
        """An earlier result must not pass for this run's."""
        (self.folder / "junit.xml").unlink(missing_ok=True)

    def add(self, result: Result, stack: Stack | None = None) -> None:
        """Writes at once, so that a cancelled job keeps what it had found."""
        self.results.append(result)
        self.folder.mkdir(exist_ok=True)
        self._write_junit()
        evidence = self.folder / result.lab.stem
        shutil.rmtree(evidence, ignore_errors=True)
        if result.outcome != "passed":
            evidence.mkdir()
            (evidence / "difference.txt").write_text(_UNPRINTABLE.sub("", result.details), "utf-8")
            if stack is not None:
                _keep_logs(stack, evidence)

    def _write_junit(self) -> None:
        outcomes = [result.outcome for result in self.results]
        suites = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            suites,
            "testsuite",
            name="labs",
            tests=str(len(outcomes)),
            failures=str(outcomes.count("failed")),
            errors=str(outcomes.count("inconclusive")),
            time=f"{sum(result.seconds for result in self.results):.1f}",
        )
        for each in self.results:
            case = ElementTree.SubElement(
                suite, "testcase", classname="labs", name=each.lab.stem, time=f"{each.seconds:.1f}"
            )
            if each.outcome != "passed":
                kind = "failure" if each.outcome == "failed" else "error"
                problem = ElementTree.SubElement(case, kind, message=each.outcome)
                problem.text = _UNPRINTABLE.sub("", each.details)
        ElementTree.ElementTree(suites).write(self.folder / "junit.xml", "utf-8", True)


def _keep_logs(stack: Stack, folder: Path) -> None:
    try:
        for service in stack.runtime.exit_codes():
            (folder / f"{service}.log").write_text(stack.runtime.logs(service), "utf-8")
    except StackError as error:  # which may be just why the lab failed
        (folder / "no-logs.txt").write_text(str(error), "utf-8")
