"""The commands for instructors: demo and site."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from labkit._authoring import unattended
from labkit._cli.console import LabArgument, RuntimeChoice, RuntimeOption, out, report
from labkit._course import manifest
from labkit._errors import LabError
from labkit._stack.workspace import Workspace


class DemoCommand(TyperCommand):
    """Typer has no annotation for an option that is repeated and takes two words each time."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        next(option for option in self.params if "-p" in option.opts).nargs = 2


def demo(
    lab: LabArgument,
    typed: Annotated[
        list[str] | None,
        typer.Option("-p", "--parameter", parser=tuple, metavar="NAME VALUE", help="Repeatable."),
    ] = None,
    sweep: Annotated[
        str | None, typer.Option(metavar="NAME=1,2,4", help="Run the what-if at each value.")
    ] = None,
    what_if: Annotated[bool, typer.Option("--what-if", help="Run only the what-if.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="Only list the parameters.")] = False,
    runtime: RuntimeOption = RuntimeChoice.auto,
) -> None:
    """Run a solution with other values, on a separate stack. Writes a notebook and a web page."""
    from labkit._authoring import demo as demos  # slow to import, so not for every command
    from labkit._authoring import execution, verify

    workspace = Workspace.find()
    entry = manifest.find(workspace.root, lab)
    pairs = [(pair[0], pair[1]) for pair in typed or ()]
    if listing:
        out.print("\n".join(map(str, demos.known_parameters(entry))))
        return
    if sweep is not None:
        notebook = demos.sweep(entry, pairs, sweep)
    else:
        notebook = (demos.what_if if what_if else demos.whole_lab)(entry, pairs)
    with unattended.scratch_stack(workspace, runtime, report) as stack:
        executed, failure = execution.attempt(notebook, stack, entry.stem, report)
        # Before the stack is stopped, so that the class does not have to wait for that.
        page = demos.publish(executed, demos.new_folder(entry) / entry.solution.name)
        out.print(f"Notebook: {page.with_suffix('.ipynb')}\nPage:     {page.as_uri()}")
    if failure:
        raise LabError(f"The demo stopped early. Its page shows where.\n{failure}")
    if sweep is None and not what_if and (problems := verify.verdict_problems(entry, executed)):
        raise LabError("\n".join(problems))


def site() -> None:
    """Build the course as a static book, in site/. Nothing is run."""
    from labkit._authoring import book  # slow to import, so not for every command

    out.print(f"The book is ready: {book.build(Workspace.find().root).as_uri()}")
