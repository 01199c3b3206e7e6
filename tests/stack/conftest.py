import os

import pytest
from jupyter_client.manager import KernelManager

from labkit._authoring import unattended
from labkit._clients.clients import Clients


class Notebook:
    def __init__(self, stack):
        self.kernel = KernelManager()
        self.kernel.start_kernel(env=os.environ | {"LABKIT_UNATTENDED": "0"}, cwd=stack.folder)
        self.client = self.kernel.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=60)

    def run(self, code):
        """The cell's reply, and everything that it displayed."""
        shown = []
        reply = self.client.execute_interactive(
            code, timeout=120, output_hook=lambda message: shown.append(str(message["content"]))
        )
        return reply["content"], "".join(shown)

    def ok(self, code):
        reply, shown = self.run(code)
        assert reply["status"] == "ok", shown
        return shown


@pytest.fixture
def open_notebook(stack, monkeypatch):
    for name, value in unattended.kernel_environment(stack).items():
        monkeypatch.setenv(name, value)
    opened = []

    def open_one():
        opened.append(Notebook(stack))
        return opened[-1]

    yield open_one
    for notebook in opened:
        notebook.client.stop_channels()
        notebook.kernel.shutdown_kernel(now=True)


@pytest.fixture
def metadata(stack):
    """Airflow's database, for when a notebook has the lab."""
    return Clients(stack).metadata
