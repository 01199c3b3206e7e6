"""Each variant can be solved, and each of its faults alone fails the scorecard."""

import re

import pytest

import labkit
from labkit._course import incident_folder as incidents
from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("stack")]

VARIANTS = {number: faults for number, (_, faults) in incidents.variants(ROOT).items()}


def check(variant, faults, edits=(), helpers=None):
    lab = labkit.start("capstone")
    folder = lab.incident(variant).folder
    files = incidents.platform(ROOT, faults)
    for name, old, new in edits:
        assert old in files[name]
        files[name] = files[name].replace(old, new)
    for name, text in (files | (helpers or {})).items():
        (folder / name).parent.mkdir(exist_ok=True)
        # As an editor on Windows saves it.
        (folder / name).write_text(text, "utf-8-sig", newline="\r\n")
    return lab.check("month_end", force=True)


def missed(verdict):
    assert verdict.status == "not yet", verdict
    return re.findall(r"✗ ([\w ]+):", verdict.message)


@pytest.mark.parametrize(
    ("variant", "symptoms"),
    [
        (1, ["deadline", "dashboard"]),
        (2, ["spend", "429s", "work"]),
        (3, ["connections", "task rows", "work", "dashboard"]),
    ],
)
def test_a_variant_has_the_symptoms_of_its_page_and_can_be_solved(variant, symptoms):
    lab = labkit.start("capstone")
    incident = lab.incident(variant)
    assert lab.check("month_end").status == "not attempted"
    assert missed(lab.check("month_end", force=True)) == symptoms
    incident.solve()
    verdict = lab.check("month_end")
    assert verdict.status == "passed", verdict


@pytest.mark.parametrize(
    ("variant", "name"), [(n, name) for n, faults in VARIANTS.items() for name in faults]
)
def test_one_fault_left_in_fails(variant, name):
    fault = VARIANTS[variant][name]
    assert missed(check(variant, [fault])) == [fault.misses]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("pools.json", '"slots": 5', '"slots": 2'), "2 of 5 connections"),
        (("dags/billing.py", "closed >> mail", "mail"), "done too early"),
        (
            ("dags/orders_etl.py", 'pool="postgres_orders_read"', "max_active_tis_per_dag=1"),
            "would let in more than 5",
        ),
        # The sensor would wait for ten minutes.
        (("dags/orders_etl.py", "shop_ddl", "shop_dll"), "12 of 29 pieces lost"),
    ],
    ids=["starved", "out of order", "right by luck", "stalled"],
)
def test_a_lazy_repair_fails(edit, words):
    verdict = check(1, [], [edit])
    assert verdict.status == "not yet"
    assert words in verdict.message


def test_lost_work_is_named():
    verdict = check(3, [VARIANTS[3]["truncated_days"]])
    [lost] = re.findall(r"2 of 29 pieces lost.*\nLost: (.*)", verdict.message)
    assert len(set(re.findall(r"`MERGE INTO orders VALUES \('(2026-03-\d\d)'", lost))) == 2


@pytest.mark.parametrize("deferred", [False, True], ids=["poking", "deferred and counted"])
def test_growing_the_pool_around_a_waiting_sensor_fails(deferred):
    etl = '"slots": 4, "description": "Heavy statements", "include_deferred": false'
    edits = [
        ("dags/billing.py", "compute_triggerer_waits", "warehouse_shop_etl"),
        ("dags/billing.py", "deferrable=True", f"deferrable={deferred}"),
        ("pools.json", etl, etl.replace("4", "5").replace("false", str(deferred).lower())),
    ]
    verdict = check(3, [], edits)
    assert verdict.status == "not yet"
    assert "`wait_for_the_close` held a slot of `warehouse_shop_etl`" in verdict.message


USE_A_HELPER = (
    "dags/dashboard.py",
    'TILES = ["revenue", "returns", "stock"]',
    "from common.tiles import TILES",
)


def test_helpers_are_deployed_and_a_copy_of_a_dag_does_not_replace_it():
    broken = incidents.platform(ROOT, [VARIANTS[1]["dashboard_among_loads"]])["dags/dashboard.py"]
    helpers = {
        "dags/common/tiles.py": "from names import NAMES as TILES",
        "dags/names.py": 'NAMES = ["revenue", "returns", "stock"]',
        "dags/dashboard-Copy1.py": broken,
        "dags/.ipynb_checkpoints/dashboard-checkpoint.py": broken,
    }
    verdict = check(1, [], [USE_A_HELPER], helpers)
    assert verdict.status == "passed", verdict


def test_an_error_in_a_helper_names_the_helper_even_after_a_good_deployment():
    lab = labkit.start("capstone")
    incident = lab.incident(1)
    name, old, new = USE_A_HELPER
    (incident.folder / name).write_text(incident.files()[name].replace(old, new))
    helper = incident.folder / "dags/common/tiles.py"
    helper.parent.mkdir()
    helper.write_text("TILES = ['revenue']")
    incident.deploy()
    helper.write_text("\nTILES = 1 / 0")
    with pytest.raises(
        labkit.DagImportError, match=r"(?s)line 2 of (dags/common/tiles.py).*Correct \1"
    ):
        incident.deploy()
    helper.unlink()
    with pytest.raises(labkit.DagImportError, match=r"No module named 'common\.tiles'"):
        incident.deploy()


def test_another_right_answer_passes():
    edits = [
        ("dags/billing.py", "deferrable=True,", ""),
        ("pools.json", '"warehouse_shop_etl": {"slots": 4', '"warehouse_shop_etl": {"slots": 5'),
    ]
    verdict = check(3, [], edits)
    assert verdict.status == "passed", verdict


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("pools.json", '"slots": 5,', '"slots": 5'), "pools.json is not JSON.* line 8"),
        (("pools.json", '"slots": 5,', '"slots": "5",'), "not a size for a pool"),
        (("dags/ledgers.py", "COUNT = ", "COUNT = 1 / 0; "), r"line 8 of dags/ledgers.py"),
    ],
    ids=["no comma", "quoted size", "import error"],
)
def test_a_broken_file_is_named(edit, words):
    with pytest.raises(labkit.LabError, match=words):
        check(1, [], [edit])
