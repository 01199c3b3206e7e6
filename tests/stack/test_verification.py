"""nbval passes a true solution and fails a false one."""

import re
from xml.etree import ElementTree

import nbformat
import pytest

from labkit._authoring import execution, unattended, verify
from labkit._authoring.reports import Reports
from labkit._course import manifest, notebooks
from labkit._course.lessons import exercises
from support import ROOT, as_slow_as_its_lab


def test_the_tour_passes(stack):
    outcome, report = verify.run_nbval(manifest.find(ROOT, "tour"), stack)
    assert outcome == "passed", report


def test_a_changed_stored_number_fails(stack, checkout):
    tour = manifest.find(checkout, "tour")
    tour.solution.write_text(tour.solution.read_text().replace("at once: 2", "at once: 3"))
    [(result, ran_on)] = verify.run_each([tour], [stack])
    assert result.outcome == "failed"

    Reports(checkout).add(result, ran_on)
    difference = (checkout / "reports" / "00_tour" / "difference.txt").read_text()
    assert "at once: 3" in difference
    assert "at once: 2" in difference
    assert "\x1b" not in difference
    assert "morning_stock" in (checkout / "reports" / "00_tour" / "scheduler.log").read_text()
    assert "at once: 3" in ElementTree.parse(checkout / "reports/junit.xml").findtext(".//failure")


def test_a_changed_table_is_reported_in_full(stack, checkout):
    tour = manifest.find(checkout, "tour")
    tour.solution.write_text(tour.solution.read_text().replace("TriggererJob", "AnotherJob"))
    outcome, report = verify.run_nbval(tour, stack)
    assert outcome == "failed"
    assert "AnotherJob" in report
    assert "TriggererJob" in report
    assert "truncated" not in report


def test_taking_the_pool_out_of_the_dag_fails(stack, checkout):
    pools = manifest.find(checkout, "pools")
    solution = notebooks.read(pools.solution)
    cells = notebooks.code_cells(solution)
    # The set-up cell and the experiment: the rest of the lab would only make this slow.
    solution.cells = [cells[0], *(cell for cell in cells if "backfill_pooled" in cell.source)]
    solution.cells[1].source = re.sub(r"@task\(.*\)", "@task", solution.cells[1].source)
    nbformat.write(solution, pools.solution)
    outcome, report = verify.run_nbval(pools, stack)
    assert outcome == "failed"
    assert "12 exports at once" in report


@pytest.mark.parametrize("entry", [as_slow_as_its_lab(each) for each in manifest.entries(ROOT)])
def test_run_all_on_an_untouched_handout_reaches_the_end(stack, entry, git_status, monkeypatch):
    # With the progress lines and links that a learner sees.
    watched = unattended.kernel_environment(stack) | {"LABKIT_UNATTENDED": "0"}
    monkeypatch.setattr(unattended, "kernel_environment", lambda _: watched)
    before = git_status(ROOT)

    executed = execution.execute(notebooks.read(entry.handout), stack, "handout")

    outputs = [output for cell in notebooks.code_cells(executed) for output in cell.outputs]
    shown = "\n".join(output.get("data", {}).get("text/plain", "") for output in outputs)
    verdicts = re.findall(r"^(Passed|Not yet|Not attempted|Inconclusive): (\w+)$", shown, re.M)
    # The capstone begins by running what the learner has inherited.
    first_look = [("Not yet", "month_end")] if entry.name == "capstone" else []
    assert verdicts == first_look + [("Not attempted", name) for name in exercises(entry)]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert git_status(ROOT) == before
