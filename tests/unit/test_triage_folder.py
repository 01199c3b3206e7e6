"""Where `lab.triage` keeps its files."""

import pytest

from labkit._control import triage_command
from labkit._stack.stack import MAIN, Stack
from labkit._stack.workspace import Workspace


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.delenv("LABKIT_UNATTENDED", raising=False)
    (path := tmp_path / "recorded.jsonl").write_text("recorded")
    return path


def test_a_learner_gets_the_labs_histories_and_keeps_their_own_files(tmp_path, history):
    stack = Stack(Workspace(tmp_path), MAIN)
    (triage_command.folder(stack) / "mine.jsonl").write_text("mine")

    triage_command.prepare_folder(stack, [history])

    files = {path.name: path.read_text() for path in (tmp_path / "workbook/history").iterdir()}
    assert files == {"mine.jsonl": "mine", "recorded.jsonl": "recorded"}


@pytest.mark.parametrize(("name", "unattended"), [("scratch", "0"), (MAIN, "1")])
def test_any_other_run_starts_empty_and_stays_out_of_the_workbook(
    tmp_path, history, monkeypatch, name, unattended
):
    monkeypatch.setenv("LABKIT_UNATTENDED", unattended)
    stack = Stack(Workspace(tmp_path), name)
    (triage_command.folder(stack) / "earlier.jsonl").touch()

    triage_command.prepare_folder(stack, [history])

    assert [path.name for path in triage_command.folder(stack).iterdir()] == [history.name]
    assert not (tmp_path / "workbook").exists()
