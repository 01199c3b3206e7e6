"""What the terminal and the JSON show."""

import io
import json

import pytest
from rich.console import Console

from dag_triage.report import as_json, terminal
from dag_triage.report.result import Result
from dag_triage.why.findings import find
from snapshots import instance, other, snapshot

URL = "https://example.com/airflow/"


def result(case):
    return Result(URL, "3.3.2", case, find(case))


def text(case, *, everything=False):
    console = Console(file=io.StringIO(), width=80)
    terminal.write(result(case), console, everything=everything)
    return console.file.getvalue()


STUCK, UNKNOWN = instance(pool="absent", task_id="z"), instance("queued", task_id="y")
MOVING, GAP = instance("up_for_retry", task_id="x"), ["Could not read the pools."]


@pytest.mark.parametrize(
    ("case", "code", "last_line"),
    [
        (snapshot(other()), 0, "Nothing is waiting."),
        (snapshot(MOVING), 0, "Nothing in Airflow keeps these waits from ending."),
        (snapshot(MOVING, UNKNOWN), 3, "The outcome is unknown in 1 run."),
        (snapshot(MOVING, STUCK), 1, "Work is stuck in 1 run."),
        (snapshot(gaps=GAP), 3, "The reading is incomplete, so there may be more."),
        (snapshot(STUCK, gaps=GAP), 1, "so there may be more."),
    ],
)
def test_the_exit_code_and_the_last_line_agree(case, code, last_line):
    assert result(case).exit_code == code
    assert text(case).endswith(f"{last_line}\n")


def test_what_will_never_move_comes_first():
    shown = text(snapshot(MOVING, UNKNOWN, STUCK))
    assert shown.index("missing pool:") < shown.index("executor:") < shown.index("retry_delay:")


def test_many_findings_are_counted_unless_all_are_asked_for():
    case = snapshot(*(instance(pool=f"absent{n % 30}", task_id=f"t{n}") for n in range(300)))
    assert "And 27 more cases, with 270 task instances." in text(case)
    assert "And 25 more roots." in text(case) and len(text(case).splitlines()) < 55
    assert text(case, everything=True).count(" in run") == 300


def test_names_from_airflow_stay_text():
    name = "[red]x[/] :smile: \x1b]0;title\x07\r\nWILL MOVE\u202e"
    shown = text(snapshot(instance(pool=name, run_id=name)))
    assert "[red]x[/] :smile: \\x1b]0;title\\x07\\r\\nWILL" in shown
    assert all(line.isprintable() for line in shown.split("\n"))


@pytest.mark.parametrize(
    ("version", "page"),
    [
        ((3, 3), "dags/dag/runs/a%2Bb%2F%3F/tasks/z"),
        ((2, 11), "dags/dag/grid?dag_run_id=a%2Bb%2F%3F&task_id=z"),
    ],
)
def test_the_json_has_the_promised_members(version, page):
    as_json.write(
        result(snapshot(STUCK._replace(run_id="a+b/?"), version=version)), file := io.StringIO()
    )
    document = json.loads(file.getvalue())
    [finding] = document["findings"]
    assert (document["format"], document["complete"]) == (1, True)
    promised = {"dag_id": "dag", "run_id": "a+b/?", "task_id": "z", "waiting": 1}
    assert finding.items() >= (promised | {"limit": "missing pool", "stuck": True}).items()
    assert (finding["link"], finding["lab"]) == (URL + page, "01")
    assert finding["detail"] and finding["fix"] and finding["evidence"]
