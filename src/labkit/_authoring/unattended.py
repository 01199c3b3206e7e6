"""Runs notebooks with nobody watching, on a stack that is not the learner's."""

import contextlib
import os
from collections.abc import Iterator

from labkit._control import smoke_test
from labkit._stack.runtime import Report
from labkit._stack.stack import Stack, taking_turns
from labkit._stack.workspace import Workspace

#: Only `verify --parallel` uses the second.
SCRATCH = ("scratch", "scratch-2")
CELL_SECONDS = 600


@contextlib.contextmanager
def scratch_stack(
    workspace: Workspace, runtime: str, report: Report, name: str = SCRATCH[0]
) -> Iterator[Stack]:
    """Stopped afterwards. Its database is kept, which saves the next start a migration."""
    stack = Stack(workspace, name)
    with taking_turns(stack.lifecycle, report, "another test, verify, build or demo"):
        try:
            stack.up(runtime, report)
            smoke_test.run_one_task(stack, fresh=True)
            yield stack
        finally:
            stack.down()


def kernel_environment(stack: Stack) -> dict[str, str]:
    """Points notebooks at `stack`, and keeps the user's own Jupyter and plot settings out."""
    private = str(stack.folder / "jupyter")
    return {
        **os.environ,
        "LABKIT_HOME": str(stack.workspace.root),
        "LABKIT_STACK": stack.name,
        "LABKIT_UNATTENDED": "1",
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        **dict.fromkeys(["IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"], private),
    }
