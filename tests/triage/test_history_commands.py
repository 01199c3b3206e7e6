"""`pools` and `replay` on files: their figures, their pages, and files that they cannot use."""

import gzip
import json
import shlex
import sys
from datetime import UTC, datetime

import pytest
from bs4 import BeautifulSoup

import histories
from dag_triage import cli, export
from dag_triage.errors import TriageError
from histories import Job, Workflow, at, of_type
from support import ROOT

LOADS = Workflow("loads", (Job("load", seconds=60, mapped=8, priority=5),))
READS = Workflow("reads", (Job("read", seconds=2, mapped=4),), runs=(10,))


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command beside history.jsonl, which it first writes if it is given lines."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr("gc.disable", lambda: None)

    def command(text, lines=None):
        if lines is not None:
            histories.write(tmp_path / "history.jsonl", lines)
        monkeypatch.setattr(sys, "argv", ["dag-triage", *shlex.split(text)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, "".join(capsys.readouterr())

    return command


def pool_of(run, lines, options=""):
    code, text = run(f"pools history.jsonl --format json {options}", lines)
    assert code == 0, text
    return json.loads(text)["pools"][0]


def flat(text):
    return " ".join(text.split())


@pytest.mark.parametrize("airflow", ["2.11.2", "3.3.2"])
def test_the_figures_of_a_pool(run, airflow):
    pool = pool_of(run, histories.lines([LOADS, READS], {"db": 4}, airflow=airflow))
    assert (pool["slots"], pool["peak"], pool["tries"], pool["mean_slots"]) == (4, 4, 12, 4)
    # Four loads wait for 0 s and four for 60 s. The reads wait from second 10 to second 120.
    assert (pool["wait"]["median"], pool["wait"]["p95"]) == (60, 110)
    assert (pool["wait_seconds"], pool["wait_for_pool_share"]) == (680, 1)
    holders = [(each["task_id"], each["slot_seconds"]) for each in pool["holders"]]
    assert holders == [("load", 480), ("read", 8)]
    assert pool["split"] == {
        "short": [{"dag_id": "reads", "task_id": "read"}],
        "long": [{"dag_id": "loads", "task_id": "load"}],
        "blocked_tries": 4,
        "long_share": 1,
    }


def test_the_suggested_replay_works_and_ends_the_wait(run):
    _, text = run("pools history.jsonl", histories.lines([LOADS, READS], {"db": 4}))
    [command] = [line for line in text.splitlines() if "dag-triage replay" in line]
    code, answer = run(command.replace("dag-triage", "") + " --format json")
    assert code == 0
    assert json.loads(answer)["runs"][1] == {
        "dag_id": "reads",
        "run_id": "run_0",
        "actual_seconds": 112,
        "baseline_seconds": 112,
        "predicted_seconds": 8,
    }


@pytest.mark.parametrize(
    ("dags", "size"),
    [
        ([LOADS, READS], 12),
        ([LOADS, Workflow("more", (Job("load", seconds=30, mapped=8),))], 4),
        ([Workflow("loads", (Job("load", 60),)), Workflow("r", (Job("r", 2, mapped=40),))], 4),
        ([LOADS, Workflow("reads", (Job("read", 2, mapped=9, cap=1),))], 12),
    ],
    ids=["no wait", "similar lengths", "short tasks block each other", "another limit"],
)
def test_no_split_is_advised_where_it_would_not_help(run, dags, size):
    assert pool_of(run, histories.lines(dags, {"db": size}))["split"] is None


def test_a_wait_for_another_limit_is_not_blamed_on_the_pool(run):
    limited = Workflow("loads", LOADS.jobs, max_active_tasks=2)
    lines = histories.lines([limited], {"db": 4})
    assert pool_of(run, lines)["wait_for_pool_share"] == 0
    assert "a larger pool would not help" in flat(run("pools history.jsonl")[1])


def test_a_pool_that_has_been_shrunk_since_is_noticed(run):
    lines = histories.lines([LOADS], {"db": 4})
    of_type(lines, "pool")[0]["slots"] = 2
    assert "probably larger then" in flat(run("pools history.jsonl", lines)[1])
    assert "probably larger" not in flat(run("pools history.jsonl --past-pool db=4")[1])


@pytest.mark.parametrize(
    "fields",
    [{}, {"start": at(58), "operator": "HttpSensor"}],
    ids=["deferred", "rescheduled on Airflow 3"],
)
def test_time_without_a_slot_is_uncertain_and_is_not_counted_as_use(run, fields):
    lines = histories.lines([Workflow("d", (Job("t", seconds=60),))], {"db": 1})
    of_type(lines, "try")[0].update(scheduled=at(58), queued=at(58), **fields)
    pool = pool_of(run, lines)
    assert (pool["uncertain_tries"], pool["uncertain_slot_seconds"]) == (1, 58)
    assert pool["holders"][0]["slot_seconds"] == 2
    assert "Uncertain: 58 s" in run("pools history.jsonl")[1]


@pytest.mark.parametrize("new_start", [None, at(9000)], ids=["still queued", "running again"])
def test_on_airflow_2_the_time_until_a_run_was_cleared_is_no_wait(run, new_start):
    dag = Workflow("d", (Job("t", failures=1, retry_delay=8991),))
    lines = histories.lines([dag], {"db": 1}, airflow="2.11.2")
    of_type(lines, "dag")[0]["tasks"]["t"]["retry_delay"] = 300
    of_type(lines, "run")[0].update(start=new_start, end=None)
    assert pool_of(run, lines)["wait"]["longest"] == 0


def test_a_history_with_no_runs_says_so(run):
    lines = histories.lines([LOADS], {"db": 4})
    empty = [lines[0], lines[-1] | {"runs": 0}]
    assert "No task took a slot" in run("pools history.jsonl --html a.html", empty)[1]
    code, text = run("replay history.jsonl")
    assert (code, "no finished run" in text) == (2, True)


def test_a_refusal_has_its_own_exit_code_and_no_prediction(run):
    lines = histories.lines([LOADS], {"db": 4}, parallelism=2)
    code, text = run("replay history.jsonl --pool db=8", lines)
    assert (code, "No prediction is made" in text, "Predicted" in text) == (3, True, False)
    code, text = run("replay history.jsonl --pool db=8 --parallelism 2 --format json")
    assert (code, json.loads(text)["runs"][0]["predicted_seconds"]) == (0, 240)


@pytest.mark.parametrize("command", ["pools", "replay --move reads=fast --sweep fast=1,2"])
def test_a_page_loads_nothing_and_names_stay_text(run, tmp_path, command):
    name = '<img src=x onerror="a()">$x$[red]\x1b[2J'
    dags = [Workflow(name, (Job("</td>", 60, pool=name, mapped=8, priority=5),))]
    dags.append(Workflow("reads", (Job("read", 2, pool=name, mapped=4),)))
    code, text = run(f"{command} history.jsonl --html a.html", histories.lines(dags, {name: 4}))
    assert (code, "\x1b" in text, "[red]" in text) == (0, False, True)
    page = BeautifulSoup((tmp_path / "a.html").read_text("utf-8"), "html.parser")
    assert name.replace("\x1b", r"\x1b") in page.get_text()
    sources = [each.get("src") or each["href"] for each in page.select("[src], [href]")]
    assert any(each.startswith("data:image/svg") for each in sources)
    assert all(each.startswith(("data:image/svg", "#")) for each in sources)
    assert not page.select("script, link, [onerror]")


def test_a_report_never_replaces_the_history(run):
    lines = histories.lines([LOADS], {"db": 4})
    assert run("pools history.jsonl --html history.jsonl", lines)[0] == 2
    assert run("pools history.jsonl")[0] == 0


def without_a_try(data):
    lines = data.splitlines(keepends=True)
    return b"".join(lines[:3] + lines[4:])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"\n", "is empty"),
        (lambda data: data[: len(data) // 2], "is cut off at line"),
        (lambda data: data[: data.rindex(b"{")], "is cut off at line"),
        (lambda data: data.replace(b'"format": 1', b'"format": 2'), "newer dag-triage"),
        (lambda data: data.replace(b'"pool_slots": 1', b'"pool_slots": []'), "Line 3 of"),
        (lambda data: data + data, "one export at a time"),
        (without_a_try, "should follow 8 tries, and it follows 7"),
        (gzip.compress, "If it is compressed"),
        (lambda data: b'{"format": 1, "findings": []}', "is not a history file"),
    ],
)
@pytest.mark.parametrize("command", ["pools", "replay"])
def test_a_file_that_cannot_be_used_gets_its_cause(run, tmp_path, command, change, words):
    file = histories.write(tmp_path / "history.jsonl", histories.lines([LOADS], {"db": 4}))
    file.write_bytes(change(file.read_bytes()))
    code, text = run(f"{command} history.jsonl")
    assert (code, words in text) == (2, True), text


def test_a_file_that_windows_has_saved_gives_the_same_result(run, tmp_path):
    before = run("pools history.jsonl", histories.lines([LOADS, READS], {"db": 4}))
    file = tmp_path / "history.jsonl"
    file.write_text(file.read_text() + "\n", "utf-8-sig", newline="\r\n")
    assert run("pools history.jsonl") == before


def test_an_export_that_has_not_finished_is_named(run, tmp_path):
    (tmp_path / "history.jsonl.part").touch()
    assert "has not finished" in run("pools history.jsonl")[1]


def test_an_export_does_not_replace_another_kind_of_file(run, tmp_path):
    (tmp_path / "dag.py").write_text("import airflow")
    code, text = run("export --since 7d --output dag.py")
    assert (code, "is not a history file" in text) == (2, True)


@pytest.mark.parametrize(
    "options",
    ["--pool db", "--pool db=four", "--pool db=2 --pool db=3", "--sweep db=", "--move reads"],
)
def test_a_wrong_option_is_named(run, options):
    code, text = run(f"replay history.jsonl {options}")
    assert (code, text.split()[1]) == (2, options.split()[0])


NOW = datetime(2026, 3, 8, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["7d", " 1W ", "168 h", "10080m", "2026-03-01T12:00", "2026-03-01 13:00+01:00"]
)
def test_the_start_of_the_period_is_an_age_or_a_time(text):
    assert export.start_of_period(text, NOW) == datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize("text", ["", "7", "1M", "01/03/2026", "9" * 30 + "d", "2026-03-09"])
def test_a_start_that_is_ambiguous_or_in_the_future_is_refused(text):
    with pytest.raises(TriageError, match="--since"):
        export.start_of_period(text, NOW)


def test_the_manuals_example_of_format_1_is_read(run, tmp_path):
    manual = (ROOT / "triage" / "README.md").read_text("utf-8")
    (tmp_path / "history.jsonl").write_text(manual.partition("```jsonl\n")[2].partition("```")[0])
    assert pool_of(run, None)["wait"]["median"] == 120
