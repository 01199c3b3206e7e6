"""A real board on loopback, and learners' copies of the course."""

import contextlib
import os
import re
import secrets
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx

from labkit._classroom.link import Link
from labkit._stack.workspace import Workspace
from support import ROOT, eventually


def small_copy(folder):
    """A course with a workbook and a state of its own. It shares the files that nothing changes."""
    folder.mkdir()
    for name in ("course.toml", "course.md", "compose.yaml"):
        shutil.copy(ROOT / name, folder)
    for name in ("lessons", "solutions", "labs", "drills"):
        (folder / name).symlink_to(ROOT / name)
    return folder


@contextlib.contextmanager
def learner_copy(folder):
    try:
        yield small_copy(folder)
    finally:
        Link(Workspace(folder)).stop()


@dataclass
class Board:
    root: Path
    process: subprocess.Popen
    printed: str
    join: str
    projector: str
    private: str
    http: httpx.Client

    @property
    def origin(self):
        return self.join.partition("/join/")[0]

    def read(self, path, **parameters):
        """With the token of the page that the path begins with."""
        page = self.private if path.startswith("private") else self.projector
        token = page.partition("token=")[2]
        reply = self.http.get(f"{self.origin}/{path}", params={"token": token, **parameters})
        assert reply.status_code == 200, reply.text
        return reply

    def learners(self):
        return self.read("private/learners").json()["learners"]

    def tally(self, question):
        rows = self.read(f"projector/tally/{question}").json()["rows"]
        return {row["label"]: row["count"] for row in rows if row["count"]}

    def send(self, name="Learner 1", key=None, **record):
        report = {"format": 1, "name": name, "record": record}
        return self.http.put(self.join, json=report, headers=signed(key))


def signed(key=None):
    return {"Authorization": f"Bearer {key or secrets.token_hex(32)}"}


@contextlib.contextmanager
def opened(root, *options, verify=True):
    """`labctl class open`. Give `--port 0` the first time."""
    with (
        subprocess.Popen(
            [sys.executable, "-m", "labkit._cli", "class", "open", *options],
            env={**os.environ, "LABKIT_HOME": str(root)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process,
        httpx.Client(trust_env=False, timeout=60, verify=verify) as http,
    ):
        try:
            printed = ""
            while "Ctrl-C" not in printed:
                printed += (line := process.stdout.readline())
                assert line, printed
            found = (
                re.search(rf"{label}: +(\S+)", printed)[1]
                for label in ("Join", "Projector", "Private")
            )
            board = Board(root, process, printed, *found, http)
            eventually(lambda: _answers(board))
            yield board
        finally:
            process.kill()


def _answers(board):
    with contextlib.suppress(httpx.TransportError):
        return board.http.get(board.origin).is_success
