"""The result for a person: by outlook, then by cause, with the roots first."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from rich.console import Console
from rich.text import Text

from dag_triage import phrases
from dag_triage.report import advice
from dag_triage.report.result import Result
from dag_triage.why.findings import OUTLOOKS, Finding
from dag_triage.why.waits import Step

#: For each cause the cases, and for each case the tasks, that are shown without --all.
SHOWN = 3
ROOTS = 5
MAX_WIDTH = 110
_LABEL_WIDTH = 14
_HEADINGS = {
    True: ("WILL NOT MOVE UNTIL SOMEONE ACTS", "red"),
    None: ("CANNOT TELL", "yellow"),
    False: ("WILL MOVE BY ITSELF", "green"),
}


def printable(text: str) -> str:
    """A name from Airflow must not move the cursor, change the colours or start a line."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def write(result: Result, console: Console, *, everything: bool) -> None:
    _Writer(result, console, None if everything else SHOWN).write()


class _Writer:
    def __init__(self, result: Result, console: Console, shown: int | None) -> None:
        self._result, self._console, self._shown = result, console, shown
        self._snapshot = result.snapshot
        self._width = max(min(console.width, MAX_WIDTH), 40)

    def write(self) -> None:
        result, snapshot = self._result, self._snapshot
        at = phrases.moment(snapshot.now.replace(microsecond=0))
        self._line(f"Airflow {result.release} at {result.url}, read at {at}", "dim")
        for note in result.notes:
            self._line(note)
        if snapshot.gaps:
            self._heading("THIS READING IS INCOMPLETE", "yellow")
            for gap in snapshot.gaps:
                self._line(gap, indent=2)
        by_outlook = _grouped(result.findings, lambda finding: finding.stuck)
        for stuck in OUTLOOKS:
            if findings := by_outlook.get(stuck):
                self._heading(*_HEADINGS[stuck])
                causes = _grouped(findings, lambda finding: finding.limit).values()
                for number, alike in enumerate(sorted(causes, key=_roots_first)):
                    if number:
                        self._console.print()
                    self._cause(alike, _HEADINGS[stuck][1])
        if True in by_outlook:
            self._roots(by_outlook[True])
        self._console.print()
        self._line(self._summary(), "bold")

    def _cause(self, findings: Sequence[Finding], colour: str) -> None:
        first = findings[0]
        self._line(f"{first.limit}: {_extent(findings)}", f"bold {colour}")
        cases = sorted(_grouped(findings, _case).values(), key=lambda alike: -len(alike))
        # One example is enough of what needs no action of its own.
        is_minor = first.stuck is False or first.limit == "upstream"
        shown = cases[: self._shown and (1 if is_minor else self._shown)]
        fixes = [advice.fix(alike[0]) for alike in shown]
        for alike, fix in zip(shown, fixes, strict=True):
            self._case(alike)
            self._field("To do", [fix] if len(set(fixes)) > 1 else [])
        if rest := [finding for alike in cases[len(shown) :] for finding in alike]:
            more = phrases.count(len(cases) - len(shown), "more case")
            self._line(f"And {more}, with {_extent(rest)}. --all shows them.", "dim", indent=2)
        self._field("To do", fixes[:1] if len(set(fixes)) == 1 else [], indent=2)
        labs = dict.fromkeys(advice.lab(alike[0]) for alike in shown)
        self._field("Lab", ["; ".join(f"{lab} {advice.LABS[lab]}" for lab in labs)], indent=2)

    def _roots(self, stuck: Sequence[Finding]) -> None:
        """At the end, which is the part of a long report that stays on the screen."""
        self._heading("START HERE", "red")
        by_root = _grouped(stuck, lambda finding: _root(finding)[3:]).values()
        ranked = sorted(by_root, key=lambda alike: -_count_runs(alike))
        for alike in ranked[: self._shown and ROOTS]:
            root, dags = _root(alike[0]), {_root(finding).dag_id for finding in alike}
            deadlock = " This is part of a deadlock." if alike[0].chain.circular else ""
            text = f"{root.limit}, in {phrases.names(dags, 2)}: {root.detail}{deadlock}"
            self._field(phrases.count(_count_runs(alike), "run"), [text], indent=2)
        if self._shown and len(ranked) > ROOTS:
            self._line(f"And {phrases.count(len(ranked) - ROOTS, 'more root')}.", "dim", indent=2)

    def _case(self, findings: Sequence[Finding]) -> None:
        first, shown = findings[0], findings[: self._shown]
        self._line(first.detail, "bold", indent=2)
        waiting = [self._waiter(finding) for finding in shown]
        if rest := findings[len(shown) :]:
            waiting.append(f"and {_extent(rest)}. --all shows them.")
        self._field("Waiting", waiting)
        self._field("Evidence", first.cause.evidence)
        steps = [f"{_name(step)}: {step.detail}" for step in first.chain.steps]
        if first.chain.circular:
            steps.append("These wait for each other: it is a deadlock.")
        self._field("Because", steps)
        tests = (f"{name}: {advice.ADVICE[name].test}" for name in first.cause.candidates)
        self._field("It may be", tests)
        self._field("Open", [self._result.link(first)])

    def _waiter(self, finding: Finding) -> str:
        text = _name(finding)
        if finding.task_id and finding.waiting > 1:
            text += f", {finding.waiting:,} instances"
        if finding.since:
            text += f", for {phrases.duration(self._snapshot.now - finding.since)}"
        return text

    def _summary(self) -> str:
        findings, gaps = self._result.findings, self._snapshot.gaps
        runs = {stuck: _count_runs(f for f in findings if f.stuck is stuck) for stuck in OUTLOOKS}
        sentences = []
        if runs[True]:
            sentences.append(f"Work is stuck in {phrases.count(runs[True], 'run')}.")
        if runs[None]:
            sentences.append(f"The outcome is unknown in {phrases.count(runs[None], 'run')}.")
        if gaps:
            sentences.append("The reading is incomplete, so there may be more.")
        if sentences:
            return " ".join(sentences)
        if findings:
            return "Nothing in Airflow keeps these waits from ending."
        return "Nothing is waiting."

    def _heading(self, text: str, colour: str) -> None:
        self._console.print()
        self._line(text, f"bold underline {colour}")
        self._console.print()

    def _field(self, label: str, values: Iterable[str], indent: int = 4) -> None:
        for value in values:
            # A hanging indent shows where the next value begins.
            for line in self._wrapped(value, self._width - _LABEL_WIDTH, hanging="  "):
                lead = Text(f"{' ' * indent}{label}".ljust(_LABEL_WIDTH), "dim")
                self._console.print(Text.assemble(lead, line), soft_wrap=True)
                label = ""

    def _line(self, text: str, style: str = "", indent: int = 0) -> None:
        for line in self._wrapped(text, self._width - indent):
            self._console.print(Text.assemble(" " * indent, (line, style)), soft_wrap=True)

    def _wrapped(self, text: str, width: int, hanging: str = "") -> list[str]:
        """A name or an address stays in one piece, so that it can be copied."""
        if len(text := printable(text)) <= width:
            return [text]
        return textwrap.wrap(
            text, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
        )


def _grouped(
    findings: Iterable[Finding], key: Callable[[Finding], Hashable]
) -> dict[Hashable, list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[key(finding)].append(finding)
    return groups


def _case(finding: Finding) -> Hashable:
    cause = finding.cause
    return cause.detail, tuple(cause.evidence), tuple(cause.candidates), finding.chain


def _root(finding: Finding) -> Step:
    if finding.chain.circular and finding.chain.steps:
        # A circle has no last step. This chooses the same one for all who are in it.
        return min(finding.chain.steps, key=lambda step: step[3:])
    own = Step(finding.dag_id, finding.run_id, finding.task_id, finding.limit, finding.detail)
    return (own, *finding.chain.steps)[-1]


def _count_runs(findings: Iterable[Finding]) -> int:
    return len({(finding.dag_id, finding.run_id) for finding in findings})


def _roots_first(findings: Sequence[Finding]) -> tuple[object, ...]:
    first = findings[0]
    depth = min(len(finding.chain.steps) for finding in findings)
    return first.limit in ("upstream", "none"), depth, -len(findings), first.limit


def _name(work: Finding | Step) -> str:
    if work.task_id is None:
        return f"the run {work.run_id} of {work.dag_id}"
    return f"{work.dag_id}.{work.task_id} in {work.run_id}"


def _extent(findings: Sequence[Finding]) -> str:
    instances = sum(finding.waiting for finding in findings if finding.task_id)
    whole = {(each.dag_id, each.run_id) for each in findings if each.task_id is None}
    parts = [(instances, "task instance"), (len(whole), "run")]
    text = " and ".join(phrases.count(number, noun) for number, noun in parts if number)
    dags = len({finding.dag_id for finding in findings})
    return f"{text} in {dags:,} DAGs" if dags > 1 else text
