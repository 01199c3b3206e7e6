"""The files in the repository agree with each other."""

import re

import pytest
import yaml

import dag_guardrails
import labkit
from dag_guardrails import _catalogue
from labkit._authoring import book, syllabus, verify
from labkit._course import manifest, notebooks
from labkit._course.exercise import Question, Repair, TextExercise
from labkit._course.lessons import exercises
from labkit._stack import machine, services
from services import launch
from support import ROOT, project_files

LABS = pytest.mark.parametrize("entry", manifest.entries(ROOT), ids=lambda entry: entry.stem)


@LABS
def test_generated_notebooks_match_their_text(entry):
    assert verify.stored_problems(entry) == []


@LABS
def test_a_handout_has_every_starter_but_no_output_and_no_answer(entry):
    handout = notebooks.read(entry.handout)
    sources = [cell.source for cell in handout.cells]
    assert not any(cell.outputs or cell.execution_count for cell in notebooks.code_cells(handout))
    assert not any({notebooks.PROOF, notebooks.ANSWER} & set(c.metadata) for c in handout.cells)
    for name, exercise in exercises(entry).items():
        if isinstance(exercise, Repair):
            assert not any("incident.solve" in source for source in sources)
            continue
        if isinstance(exercise, Question | TextExercise):
            [guess] = notebooks.marked(entry, notebooks.STARTER, name)
            variable = guess.source.partition(" = ")[0]
            inherited = notebooks.assigned(entry, notebooks.STARTER, name)
            assert isinstance(inherited, dict if isinstance(exercise, Question) else str)
            assert f'lab.check("{name}", answer={variable})' in sources
            continue
        starter = notebooks.dag_sources(notebooks.marked(entry, notebooks.STARTER, name))
        answer = notebooks.dag_sources(notebooks.marked(entry, notebooks.ANSWER, name))
        # With no starter DAG, the exercise starts from an empty cell.
        expected = starter.get(exercise.dag_id, f"%%dag {exercise.dag_id}")
        assert any(expected in source for source in sources)
        assert not any(dag in source for dag in answer.values() for source in sources)
        assert f'lab.check("{name}")' in sources


@LABS
def test_a_solution_holds_no_address_of_the_stack_that_made_it(entry):
    assert not re.search(r"127\.0\.0\.1|localhost|token=", entry.solution.read_text())


def test_the_syllabus_matches_the_manifest():
    assert (ROOT / "course.md").read_text() == syllabus.page(ROOT)


def needed_by(lab):
    """The first sentence of `needs`, such as "Labs 01 and 09 to 11, and some PromQL."."""
    spans = re.findall(r"(\d\d)(?: to (\d\d))?", lab.needs.partition(". ")[0])
    return {f"{n:02}" for low, high in spans for n in range(int(low), int(high or low) + 1)}


@pytest.mark.parametrize("route", manifest.routes(ROOT), ids=lambda route: route.title)
def test_a_route_has_what_each_of_its_labs_needs_before_that_lab(route):
    needs = [needed_by(manifest.find(ROOT, number)) for number in route.labs]
    assert any(needs)
    assert [each - set(route.labs[:at]) for at, each in enumerate(needs)] == [set()] * len(needs)


@pytest.mark.parametrize("wanted", [1, "1", "01", "pools", " Pools ", "labs/01_pools.ipynb"])
def test_a_lab_is_found_however_it_is_named(wanted):
    assert manifest.find(ROOT, wanted).name == "pools"


@pytest.mark.parametrize("wanted", ["", "pool", 99])
def test_an_unknown_lab_is_refused_with_the_choices(wanted):
    with pytest.raises(labkit.LabError, match="00 tour, 01 pools"):
        manifest.find(ROOT, wanted)


def test_links_between_files_lead_somewhere():
    pages = [ROOT / name for name in project_files() if name.endswith((".md", ".ipynb"))]
    # Released notebooks link from where a learner has them: see test_released_workbook.py.
    pages = [page for page in pages if ROOT / "tests" / "released" not in page.parent.parents]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", page.read_text())
    ]
    assert len(links) > 10
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []


def test_links_to_cells_lead_to_one_that_has_an_output():
    docs = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    linked = set(re.findall(r"/(\w+)\.ipynb#cell-id=([\w-]+)", docs))
    cells = {
        (entry.stem, cell.id)
        for entry in manifest.entries(ROOT)
        for cell in notebooks.read(entry.solution).cells
        if cell.get("outputs")
    }
    assert linked
    assert linked - cells == set()


@LABS
def test_no_price_can_be_taken_for_a_formula(entry):
    """JupyterLab typesets whatever stands between two dollar signs, in outputs too."""
    cells = notebooks.read(entry.solution).cells
    prose = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert re.findall(r".*(?<!\\)\$\d.*", re.sub(r"(?s)```.*?```", "", prose)) == []
    # Markdown removes the backslashes before the formulas are looked for.
    blocks = re.split(r"\n\n|\n(?=- |\d+\. )|\|", re.sub(r"(?s)```.*?```|`.*?`", "", prose))
    assert [block for block in blocks if block.count("$") > 1] == []
    shown = [each.get("data", {}) for cell in cells for each in cell.get("outputs", ())]
    assert re.findall(r"\$[^<]*\$", "".join(each.get("text/html", "") for each in shown)) == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = [f"labkit.{name}" for name in labkit.__all__]
    kinds = {
        "lab": labkit.Lab,
        "lab.pools": labkit.Pools,
        "lab.warehouse": labkit.Warehouse,
        "lab.billing": labkit.BillingApi,
        "lab.supplier": labkit.Supplier,
        "lab.services": labkit.Services,
        "lab.dag_folder": labkit.DagFolder,
        "lab.prometheus": labkit.Prometheus,
        "lab.airflow2": labkit.Airflow2,
        "lab.guardrails": labkit.Guardrails,
        "lab.inventory": labkit.InventoryApi,
        "lab.pager": labkit.Pager,
        "lab.git": labkit.GitRepository,
        "lab.object_store": labkit.ObjectStore,
        "incident": labkit.Incident,
        "run": labkit.Run,
    }
    for prefix, kind in kinds.items():
        names += [f"{prefix}.{name}" for name in dir(kind) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


def test_the_guardrails_manual_lists_every_public_name_and_rule():
    manual = (ROOT / "guardrails" / "README.md").read_text()
    assert [n for n in [*dag_guardrails.__all__, *_catalogue.RULES] if f"`{n}" not in manual] == []


def test_no_link_in_the_docs_is_broken(checkout):
    """The book's build fails on one."""
    assert book.build(checkout).is_file()


def test_compose_has_exactly_the_services_of_the_table():
    containers = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert set(containers) - {"init"} == set(services.TABLE)
    for name, row in services.TABLE.items():
        container = containers[name]
        assert container["command"] == name
        assert container.get("profiles") == (["extras"] if row.runs == "extra" else None)
        assert ("healthcheck" in container) == (row.runs == "always")
        assert container["image"].endswith("-airflow2") == (row.airflow == 2)
        assert container.get("stop_signal", "SIGTERM") == f"SIG{row.stop_signal}"
        assert container["logging"]["options"]["max-size"] == f"{row.log_megabytes}m"
        published = f"127.0.0.1:${{{machine.port_variable(name)}:-}}:{row.port}"
        assert container.get("ports") == ([published] if row.published else None)
        address = container["environment"].get(services.address_variable(name))
        assert address == (row.port and f"{name}:{row.port}")


def test_the_launcher_can_start_every_service_of_the_table():
    assert set(services.TABLE) <= set(launch.SERVICES)
