import re

import pytest

import labkit
from labkit._course import manifest
from support import ROOT, define, define_lookups

IMPORTS = "from airflow.sdk import dag, task\n"


def test_an_edit_of_the_same_length_is_what_runs_next(lab):
    for sku in "ab":
        define(lab, "edited", f'task(lambda: call("/stock/{sku}"), task_id="t")()')
        assert list(lab.run("edited").calls.path) == [f"/stock/{sku}"]


def test_text_arrives_as_typed(lab):
    text = "# 100%s $HOME `id` \\n 'é' \"🫖\"\r\n"
    source = text + IMPORTS + "dag(lambda: None, dag_id='typed')()"
    lab.dag("typed", source)
    lab.dag("typed", "\ufeff" + source)
    [stored] = lab.sql("SELECT source_code FROM dag_code").source_code
    assert stored.endswith(source.replace("\r\n", "\n"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (IMPORTS + "def broken(:\n", r"(?s)line 3 of the cell.*SyntaxError"),
        (IMPORTS + "\nimport absent\n", r"(?s)line 4 of the cell.*No module named 'absent'"),
        (IMPORTS + "@dag\ndef lookups(): ...\n", "found no DAG.*must be called"),
        (
            IMPORTS + "@dag\ndef other(): ...\nother()",
            "starts with `%%dag lookups` but defines other",
        ),
        ("print('hello')", "its own imports"),
    ],
    ids=["syntax", "import", "never called", "wrong name", "no imports"],
)
def test_a_bad_cell_says_why_and_its_earlier_version_does_not_run(lab, source, message):
    define_lookups(lab, 1)
    with pytest.raises(labkit.DagImportError, match=message):
        lab.dag("lookups", source)
    with pytest.raises(labkit.LabError, match="did not load"):
        lab.run("lookups")


def test_a_corrected_cell_clears_its_error(lab):
    with pytest.raises(labkit.DagImportError):
        lab.dag("lookups", IMPORTS + "1 / 0")
    define_lookups(lab, 1)
    assert lab.sql("SELECT * FROM import_error").empty
    assert lab.run("lookups").state == "success"


@pytest.mark.slow
def test_a_parse_that_was_killed_is_not_called_a_file_without_a_dag(lab):
    lab.services.configure({"dag-processor": {"dag_processor.dag_file_processor_timeout": 5}})
    with pytest.raises(labkit.DagImportError, match="dag_file_processor_timeout"):
        lab.dag("slow", IMPORTS + "import time; time.sleep(20)")


def test_names_and_sizes_past_the_limit_are_refused(lab):
    with pytest.raises(labkit.LabError, match="not a DAG id"):
        lab.dag("../escape", IMPORTS)
    with pytest.raises(labkit.LabError, match="limit is 100,000"):
        lab.dag("huge", IMPORTS + "#" * 100_000)


def test_every_symbol_that_a_lab_cites_is_in_airflow(stack):
    text = "".join(entry.text.read_text() for entry in manifest.entries(ROOT))
    cited = re.findall(r"`(airflow\.[\w.]+:[\w.]+)`", text)
    assert cited
    script = """
import pkgutil, sys
for name in sys.argv[1:]:
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        print("MISSING", name)
"""
    command = ["python", "-c", script, *cited, "airflow.models.pool:Invented"]
    result = stack.runtime.execute("scheduler", command, {"AIRFLOW_HOME": "~/citations"})
    assert re.findall(r"MISSING (\S+)", result.output) == ["airflow.models.pool:Invented"]


def test_a_copied_cell_with_only_its_heading_changed_does_not_replace_the_original(lab):
    source = IMPORTS + "@dag\ndef original(): ...\noriginal()"
    lab.dag("original", source)
    with pytest.raises(labkit.DagImportError, match="but defines original"):
        lab.dag("copy", source)
    with pytest.raises(labkit.LabError, match="Run its `%%dag original` cell"):
        lab.run("original")
