"""The commands for authors and CI: test, verify, build and lock."""

import contextlib
import functools
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import typer

from labkit._authoring import pins, syllabus, unattended
from labkit._cli.console import RuntimeChoice, RuntimeOption, out, report, table
from labkit._course import manifest
from labkit._stack.stack import Stack
from labkit._stack.workspace import Workspace

EXIT_INCONCLUSIVE = 3
_STACK_TESTS = "tests/stack"
_STATIC_CHECKS = (
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["lint-imports", "--no-logo"],
    ["mypy"],
    # Apart, because their files have the same name.
    ["mypy", "--package", "lessons", "--package", "drills"],
)

Labs = Annotated[
    list[str] | None, typer.Argument(metavar="[LAB]...", help="Numbers or names. Default: all.")
]


def test(
    runtime: RuntimeOption = RuntimeChoice.auto,
    slow: Annotated[
        bool, typer.Option("--slow", help="Run the slow tests instead: see docs/testing.md.")
    ] = False,
    rotation: Annotated[
        bool,
        typer.Option(
            "--rotation", help="Run five minutes of the slow tests, chosen by the commit."
        ),
    ] = False,
) -> None:
    """Lint, check types, and run the tests and one lab, on a stack of their own."""
    slow = slow or rotation
    pytest = ["pytest", f"--runtime={runtime}", "-m", "slow" if slow else "not slow"]
    if rotation:
        pytest += ["--rotation=HEAD", "--verbose"]
    root = Workspace.find().root
    if slow:
        raise typer.Exit(1 if _run(root, pytest).returncode else 0)
    # import-linter has to find dag-guardrails, which is not installed here.
    environment = {**os.environ, "PYTHONPATH": str(root / "guardrails" / "src")}
    if any(_run(root, check, env=environment).returncode for check in _STATIC_CHECKS):
        raise typer.Exit(1)
    # The tests on the stack mostly wait for Airflow, so the others run meanwhile.
    with ThreadPoolExecutor() as background:
        without_stack = [*pytest, f"--ignore={_STACK_TESTS}"]
        meanwhile = background.submit(_run, root, without_stack, capture_output=True)
        on_stack = _run(root, [*pytest, _STACK_TESTS])
    others = meanwhile.result()
    print(others.stdout, others.stderr, sep="", end="")
    if on_stack.returncode or others.returncode:
        raise typer.Exit(1)


def _run(root: Path, command: list[str], **options: Any) -> subprocess.CompletedProcess[str]:
    report(" ".join(command))
    program = str(Path(sys.executable).with_name(command[0]))
    return subprocess.run([program, *command[1:]], cwd=root, text=True, **options)


def verify(
    labs: Labs = None,
    runtime: RuntimeOption = RuntimeChoice.auto,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="In a random order.")] = False,
    parallel: Annotated[
        bool, typer.Option("--parallel", help="Two at a time, longest first. Needs 6 GiB.")
    ] = False,
    changed: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Only the labs that the changes since REF can affect."),
    ] = None,
) -> None:
    """Run solutions under nbval, on a stack of their own. Leaves its findings in reports/.

    Exits 0 if all pass, 1 if any fails, and 3 if the machine was too slow to tell.
    """
    from labkit._authoring import affected
    from labkit._authoring import verify as verifying  # slow to import, so not for every command
    from labkit._authoring.reports import Reports

    workspace = Workspace.find()
    chosen = _chosen(workspace, labs)
    reports = Reports(workspace.root)
    reports.clear()
    if changed is not None:
        reasons = affected.labs(workspace.root, changed)
        if not (chosen := [lab for lab in chosen if lab in reasons]):
            out.print(f"No change since {changed} can affect these labs, so none was run.")
            return
        for lab in chosen:
            report(f"{lab.stem}: {reasons[lab]}")
    if parallel:
        # So that neither stack is left to run a long lab alone at the end.
        chosen.sort(key=lambda lab: lab.verify_seconds, reverse=True)
    if shuffle:
        random.shuffle(chosen)
        report(f"Order: {' '.join(lab.number for lab in chosen)}")
    for lab in chosen:
        if problems := "\n".join(verifying.stored_problems(lab)):
            out.print(problems, style="red")
            reports.add(verifying.Result(lab, "failed", 0, problems))
    if not reports.results:
        with contextlib.ExitStack() as afterwards:
            stacks = [
                afterwards.enter_context(unattended.scratch_stack(workspace, runtime, report, name))
                for name in unattended.SCRATCH[: len(chosen) if parallel else 1]
            ]
            for result, stack in verifying.run_each(chosen, stacks):
                reports.add(result, stack)
                if result.outcome != "passed":
                    sys.stdout.write(result.details)
                out.print(
                    f"{result.lab.stem}: {result.outcome} in {result.seconds:.0f} s",
                    style="green" if result.outcome == "passed" else "red",
                )
    rows = [(each.lab.stem, each.outcome, f"{each.seconds:.0f}") for each in reports.results]
    out.print(table(["Lab", "Verdict", "Seconds"], rows))
    if (outcomes := {each.outcome for each in reports.results}) != {"passed"}:
        out.print(f"The evidence is in {reports.folder}, in a folder for each lab.")
        raise typer.Exit(1 if "failed" in outcomes else EXIT_INCONCLUSIVE)


def build(
    labs: Labs = None,
    runtime: RuntimeOption = RuntimeChoice.auto,
    rerun: Annotated[
        bool, typer.Option("--rerun", help="Run a lab even if its code is unchanged.")
    ] = False,
) -> None:
    """Make each lab's solution and learner's notebook from its text."""
    from labkit._authoring import build as building  # slow to import, so not for every command
    from labkit._authoring import minutes

    workspace = Workspace.find()
    with contextlib.ExitStack() as afterwards:

        @functools.cache
        def stack() -> Stack:
            return afterwards.enter_context(unattended.scratch_stack(workspace, runtime, report))

        for lab in _chosen(workspace, labs):
            out.print(f"{lab.stem}: {building.build(lab, stack, rerun=rerun)}")
            core, further = minutes.estimates(lab)
            out.print(f"  core: {core}\n  going further: {further}")
    (workspace.root / syllabus.PAGE).write_text(syllabus.page(workspace.root), "utf-8")


def screenshots(labs: Labs = None, runtime: RuntimeOption = RuntimeChoice.auto) -> None:
    """Take the labs' pictures of Airflow's UI again. Needs Chromium and its driver."""
    from labkit._authoring import screenshots as taking  # slow to import, so not for every command

    workspace = Workspace.find()
    if not (chosen := [lab for lab in _chosen(workspace, labs) if taking.declared(lab)]):
        out.print("These labs have no screenshots.")
        return
    with unattended.scratch_stack(workspace, runtime, report) as stack:
        for lab in chosen:
            for path in taking.take(lab, stack):
                out.print(str(path.relative_to(workspace.root)))


def lock(
    airflow: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help=f"Move to this release, or to `{pins.NEWEST}`."),
    ] = None,
) -> None:
    """Refresh the files that pin each environment, and with --airflow move Airflow's version."""
    root = Workspace.find().root
    pins.refresh(root, airflow)
    out.print(f"The pins are up to date, with Airflow {pins.airflow_version(root)}.")
    if airflow:
        out.print("`./labctl verify` shows which of the labs' findings this changes.")


def _chosen(workspace: Workspace, names: list[str] | None) -> list[manifest.Entry]:
    named = [manifest.find(workspace.root, name) for name in names or ()]
    return named or manifest.entries(workspace.root)
