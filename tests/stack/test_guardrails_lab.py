"""Lab 14's own pools file, its command and its policy, which must not outlast the lab."""

import pytest

import labkit
from labkit._course import manifest, notebooks
from support import ROOT, define_lookups

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stack")]

POLICY = "import dag_guardrails\ndag_policy = dag_guardrails.make_policy(max_expand=2)"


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
