"""Lab 14's own pools file, its command and its policy, which must not outlast the lab."""

import base64
import gzip
import json
import random

import pytest

import labkit
from labkit._course import manifest, notebooks
from support import ROOT, define_lookups

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stack")]

POLICY = "import dag_guardrails\ndag_policy = dag_guardrails.make_policy(max_expand=2)"
DAG = """
from airflow.sdk import DAG, task

with DAG("report"):
    task(lambda: None, task_id="build")()
"""
#: What docs/reference.md promises for `files`, after compression.
LIMIT = 60_000


def files_at_the_limit():
    """Random text, which compression cannot make smaller than the bytes that it encodes."""
    noise = random.Random(0).randbytes(LIMIT)
    text = base64.b64encode(noise).decode()
    assert LIMIT <= len(gzip.compress(text.encode())) < LIMIT * 1.02
    return {"large.txt": text}


def test_the_pools_file_of_the_lesson_is_a_right_answer():
    cells = notebooks.code_cells(notebooks.source(manifest.find(ROOT, "guardrails")))
    names = {}
    exec(cells[0].source, names)
    verdict = names["lab"].check("the_pools_file", answer=names["pools_file"]())
    assert verdict.status == "passed", verdict.message


def test_the_next_set_up_cell_takes_the_policy_out(lab):
    lab.guardrails.install({"airflow_local_settings.py": POLICY})
    with pytest.raises(labkit.DagImportError, match="expand-too-large"):
        define_lookups(lab, 3)
    lab = labkit.start("pools")
    define_lookups(lab, 3)
    assert lab.run("lookups").state == "success"


def test_a_policy_that_stops_the_services_is_named_and_undone(lab):
    with pytest.raises(labkit.StackError, match="ZeroDivisionError"):
        lab.guardrails.install({"airflow_local_settings.py": "1 / 0"})
    lab.services.configure({})
    define_lookups(lab, 1)
    assert lab.run("lookups").state == "success"


def test_a_command_and_its_paths_stay_text(lab):
    with pytest.raises(labkit.LabError, match="not a plain file name"):
        lab.guardrails.run("dag-guardrails check dags", files={"../x.py": ""})
    result = lab.guardrails.run("dag-guardrails check '$(echo dags)'")
    assert result.returncode == 2
    assert result.stdout.startswith("dag-guardrails: $(echo dags) does not exist")


def test_a_command_takes_files_of_the_documented_size(lab):
    files = files_at_the_limit()
    result = lab.guardrails.run("dag-guardrails explain missing-pool", files=files)
    assert result.returncode == 0, result.stdout
    assert lab.guardrails.read("large.txt") == files["large.txt"]


def test_a_policy_takes_files_of_the_documented_size(lab):
    files = files_at_the_limit()
    # The policy is defined only if the large file arrived whole.
    whole = f"""
from pathlib import Path

assert len(Path(__file__).with_name("large.txt").read_text()) == {len(files["large.txt"])}
"""
    lab.guardrails.install(files | {"airflow_local_settings.py": whole + POLICY})
    with pytest.raises(labkit.DagImportError, match="expand-too-large"):
        define_lookups(lab, 3)


def test_read_gives_the_files_of_the_latest_command_only(lab):
    command = "dag-guardrails check dags --baseline baseline.json --update-baseline"
    result = lab.guardrails.run(command, files={"dags/report.py": DAG})
    assert result.returncode == 0, result.stdout
    [entry] = json.loads(lab.guardrails.read("baseline.json"))["accepted"]
    assert (entry["rule"], entry["task_id"]) == ("implicit-pool", "build")

    lab.guardrails.run("dag-guardrails explain")
    with pytest.raises(labkit.LabError, match=r"left no file baseline\.json"):
        lab.guardrails.read("baseline.json")
    with pytest.raises(labkit.LabError, match="not a plain file name"):
        lab.guardrails.read("../baseline.json")
