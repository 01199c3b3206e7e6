"""The commands that look after the stack: up, status, logs, doctor and down."""

import contextlib
import json
import os
import platform
import sys
import time
import webbrowser
from typing import Annotated

import typer
from filelock import Timeout

from labkit._authoring.unattended import SCRATCH
from labkit._classroom.link import Link
from labkit._cli import classroom
from labkit._cli.console import RuntimeChoice, RuntimeOption, out, report
from labkit._cli.jupyter import Jupyter
from labkit._clients.airflow import USERNAME, Airflow
from labkit._control import smoke_test
from labkit._course import workbook
from labkit._errors import LabError, StackError
from labkit._stack.services import EXTRAS, MIGRATION, SERVICES
from labkit._stack.stack import Stack, taking_turns
from labkit._stack.workspace import Workspace

STATUS_FORMAT = 1
_OTHER_COMMAND = "another `labctl up` or `labctl down`"


def up(
    runtime: RuntimeOption = RuntimeChoice.auto,
    browser: Annotated[bool, typer.Option(help="Open JupyterLab in a browser.")] = True,
) -> None:
    """Install what is missing, start the stack and JupyterLab, and run one task as proof."""
    began, workspace = time.monotonic(), Workspace.find()
    stack, jupyter = Stack(workspace), Jupyter(workspace)
    with taking_turns(stack.lifecycle, report, _OTHER_COMMAND):
        started = stack.up(runtime, report)
        report("Every service is healthy")
        _hand_out_labs(workspace)
        classroom.resume(workspace)
        jupyter.launch()
        if smoke_test.run_one_task(stack, fresh=started):
            report("A real task ran and succeeded")
        else:
            report("A lab is in the middle of an experiment, so no trial task was run")
        jupyter.await_ready()
    out.print(f"\nReady in {time.monotonic() - began:.0f} s.", style="bold green")
    _print_addresses(stack, jupyter)
    out.print("Stop everything with `./labctl down`. Your notebooks are in workbook/.")
    if browser and _has_screen():
        webbrowser.open(jupyter.url)


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, without secrets.")] = False,
) -> None:
    """Show each service's health and the addresses. Exits 0 only when all are healthy."""
    workspace = Workspace.find()
    stack, jupyter = Stack(workspace), Jupyter(workspace)
    health, runtime, problem = dict.fromkeys(SERVICES, "stopped"), None, None
    try:
        health, runtime = stack.health(), stack.runtime.name
        if set(health.values()) != {"healthy"}:
            problem = "The stack is not healthy. Run `./labctl doctor`."
    except StackError as error:
        problem = str(error)
    if as_json:
        answer = {
            "format": STATUS_FORMAT,
            "healthy": problem is None,
            "problem": problem,
            "runtime": runtime,
            "services": health,
            "airflow_url": None if problem else Airflow(stack).page(),
            "jupyter_url": jupyter.base_url if jupyter.daemon.running else None,
        }
        print(json.dumps(answer, indent=2))
    else:
        for service, state in health.items():
            out.print(f"{service:<15}{state}", style=None if state == "healthy" else "red")
        out.print(f"\n{problem or f'Healthy, on the {runtime} runtime.'}")
        if problem is None:
            _print_addresses(stack, jupyter)
    raise typer.Exit(1 if problem else 0)


def logs(
    service: Annotated[str, typer.Argument(help="A service, `migrate` or `jupyter`.")],
) -> None:
    """Print a service's log."""
    workspace, choices = Workspace.find(), (*SERVICES, *EXTRAS, MIGRATION, "jupyter")
    if service not in choices:
        raise LabError(f"There is no service {service!r}. Choose from {', '.join(choices)}.")
    if service != "jupyter":
        sys.stdout.write(Stack(workspace).runtime.logs(service))
    elif (log := Jupyter(workspace).daemon.log).exists():
        sys.stdout.write(log.read_text(errors="replace"))
    else:
        raise LabError("JupyterLab has not been started yet. Run `./labctl up`.")


def doctor(runtime: RuntimeOption = RuntimeChoice.auto) -> None:
    """Name each problem with this machine or the stack, and its fix. Exits 1 if there is any."""
    workspace = Workspace.find()
    stack, problems = Stack(workspace), []
    report(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    try:
        chosen, reason = stack.choose(runtime)
        report(f"Runtime: {chosen.name} ({reason.rstrip('.')})")
        problems += chosen.problems()
        if stack.find():
            problems += _service_problems(stack)
        else:
            report("The stack is not running. `./labctl up` starts it")
    except StackError as error:
        problems.append(str(error))
    if not (jupyter := Jupyter(workspace)).daemon.running:
        report("JupyterLab is not running. `./labctl up` starts it")
    elif jupyter.serves_another_folder:
        problems.append("JupyterLab still serves the course's old folder. Run `./labctl up`.")
    for problem in dict.fromkeys(problems):
        out.print(f"Problem: {problem}", style="red")
    if problems:
        raise typer.Exit(1)
    out.print("No problems found.", style="green")


def down(
    purge: Annotated[
        bool, typer.Option("--purge", help="Also delete the stack's database, logs and secrets.")
    ] = False,
) -> None:
    """Stop the stack and JupyterLab. Your notebooks are always kept."""
    workspace = Workspace.find()
    stack = Stack(workspace)
    with taking_turns(stack.lifecycle, report, _OTHER_COMMAND):
        try:
            # Raises if containers were left running and Docker cannot be asked to remove them.
            stack.find()
            stack.down(purge=purge)
            for scratch in (Stack(workspace, name) for name in SCRATCH):
                with scratch.lifecycle.acquire(timeout=0):
                    scratch.down(purge=purge)
        except Timeout:
            report("A test, verify, build or demo is under way, and will stop its own stack")
        finally:
            with contextlib.suppress(LabError):  # a damaged record must not keep JupyterLab running
                Link(workspace).stop()
            # Last, since this command may have been typed in one of its terminals.
            Jupyter(workspace).stop()
    out.print("Stopped. Your notebooks are in workbook/.")


def _hand_out_labs(workspace: Workspace) -> None:
    changes = workbook.prepare(workspace.root)
    for lab, kept in changes.updated.items():
        report(
            f"Lab {lab.number} was updated. Your copy, with its outputs, is in "
            f"{kept.relative_to(workspace.root)}. If it is open in JupyterLab, reload it from disk"
        )
    for lab in changes.outdated:
        report(
            f"Lab {lab.number} has a newer version. You edited your copy, so it was not replaced. "
            f"`./labctl reset {lab.number}` gives you the new one, and keeps yours"
        )
    if numbers := [lab.number for lab in workbook.unrecorded(workspace.root)]:
        report(
            f"These notebooks differ from the current labs: {', '.join(numbers)}. They are not in "
            f"{workbook.RECORD}, so the course cannot tell whether they hold your work, and does "
            "not update them. `./labctl reset LAB` gives you the current one, and keeps yours"
        )


def _service_problems(stack: Stack) -> list[str]:
    stack.require_running()
    return [
        f"The {service} service runs but does not work. If the stack is still starting, wait. "
        f"Otherwise read `./labctl logs {service}`, and restart with `./labctl up`."
        for service, state in stack.health().items()
        if state != "healthy"
    ]


def _print_addresses(stack: Stack, jupyter: Jupyter) -> None:
    airflow = Airflow(stack)
    out.print(f"  Course:   {jupyter.url if jupyter.daemon.running else 'run `./labctl up`'}")
    out.print(f"  Airflow:  {airflow.page()}  (user {USERNAME}, password {airflow.password})")


def _has_screen() -> bool:
    """Without one, Python would start a text browser in this terminal and wait for it."""
    return sys.platform != "linux" or bool(
        {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & set(os.environ)
    )
