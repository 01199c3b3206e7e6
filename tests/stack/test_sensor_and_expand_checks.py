"""Wrong, lazy and unusual answers in labs 06 to 08. `labctl verify` covers the stored ones."""

import pytest

import labkit
from labkit._course.verdict import Inconclusive
from labkit._notebook.run import experiment_of
from support import attempt, define, eventually

pytestmark = pytest.mark.slow

SUPPLIER, EXPORTS = "api_supplier_shared", "api_inventory_exports"
POOLS = {SUPPLIER: 2, "api_mail_shared": 16}
ALLOWLIST = 'response_error_codes_allowlist=["404", "503"]'
RESCHEDULE = 'mode="reschedule"'
RAISE = 'raise AirflowFailException(f"{len(users)} × {len(campaigns)} = {size}, above {CAP}")'
THREE = {EXPORTS: {"slots": 3, "include_deferred": True}}

# name: (exercise, edits to the stored answer, pools, what the verdict must say)
WRONG = {
    "patient: retries": (
        "patient_and_punctual",
        {ALLOWLIST: "retries=20, retry_delay=1"},
        {},
        "had not given up",
    ),
    "patient: never_fail": ("patient_and_punctual", {ALLOWLIST: "never_fail=True"}, {}, "skipped"),
    "patient: impatient": ("patient_and_punctual", {"timeout=9": "timeout=1"}, {}, "`failed`"),
    "patient: hammering": ("patient_and_punctual", {"interval=2": "interval=0.1"}, {}, "rapid"),
    "patient: another file": ("patient_and_punctual", {"{{ params.file }}": "x"}, {}, "no task"),
    "deadlock: a larger pool": (
        "break_the_deadlock",
        {f"{RESCHEDULE},": ""},
        {SUPPLIER: 4},
        "size 4",
    ),
    "deadlock: no pool": ("break_the_deadlock", {f'pool="{SUPPLIER}",': ""}, {}, "from outside"),
    "deadlock: skipped work": (
        "break_the_deadlock",
        {'["files"]]': '["files"][1:]]'},
        {},
        "no task",
    ),
    "optional: poke mode": (
        "optional_file",
        {f"{RESCHEDULE},": "", "seconds=7": "seconds=60"},
        {},
        "kept its",
    ),
    "optional: fails": ("optional_file", {"soft_fail=True,": ""}, {}, "ended as `failed`"),
    "exports: sensor in the pool": (
        "cap_the_exports",
        {f'timeout=100,\n        pool="{SUPPLIER}"': f'timeout=100, pool="{EXPORTS}"'},
        THREE,
        "had to wait",
    ),
    "exports: not deferred": (
        "cap_the_exports",
        {'"GET",\n        deferrable=True': '"GET"'},
        {EXPORTS: 3},
        "held a worker",
    ),
    "exports: skipped work": (
        "cap_the_exports",
        {'["days"]]': '["days"][1:]]'},
        THREE,
        "5 of the 6",
    ),
    "pairs: a dictionary": (
        "only_the_pairs",
        {"in chosen": "in dict(chosen).items()"},
        {},
        "3 of the 4",
    ),
    "join: the cancelled too": (
        "join_upstream",
        {"WHERE NOT cancelled": ""},
        {},
        "1 that it did not",
    ),
    "join: skipped work": ("join_upstream", {"ORDER BY 1, 2": "LIMIT 2"}, {}, "2 of the 3"),
    "cap: truncates": ("cap_the_product", {RAISE: "users = users[:1]"}, {}, "4 emails went out"),
    "cap: skips": ("cap_the_product", {RAISE: "return []"}, {}, "was `success`"),
    "cap: off by one": ("cap_the_product", {") > CAP": ") >= CAP"}, {}, "the run failed"),
}

ALSO_RIGHT = {
    "patient: silent_fail": ("patient_and_punctual", {ALLOWLIST: "silent_fail=True"}, {}),
    "deadlock: really deferred": (
        "break_the_deadlock",
        {RESCHEDULE: "deferrable=True", "response_check=": "# "},
        {},
    ),
    "optional: backoff": (
        "optional_file",
        {"poke_interval=3": "poke_interval=6, exponential_backoff=True, max_wait=4"},
        {},
    ),
    "exports: a rescheduled sensor": (
        "cap_the_exports",
        {"deferrable=True,\n        poke_interval=1": f"{RESCHEDULE}, poke_interval=3"},
        THREE,
    ),
    "pairs: Airflow's zip": (
        "only_the_pairs",
        {
            "def send(user, campaign):": "def send(pair):\n        user, campaign = pair",
            "send.expand_kwargs(pairs())": "listed = task(lambda key, params: params[key], "
            'task_id="listed")\n    send.expand(pair=listed("users").zip(listed("campaigns")))',
        },
        {},
    ),
    "join: ANY": (
        "join_upstream",
        {
            "JOIN unnest(%(users)s::int[]) AS customer_id USING (customer_id)": "",
            "WHERE NOT": "WHERE customer_id = ANY(%(users)s) AND NOT",
        },
        {},
    ),
    "cap: any exception": ("cap_the_product", {RAISE: "raise ValueError(size)"}, {}),
}


@pytest.mark.parametrize(("exercise", "edits", "pools", "reason"), WRONG.values(), ids=WRONG)
def test_a_wrong_answer_is_not_yet(stack, exercise, edits, pools, reason):
    verdict = attempt(exercise, edits, POOLS | pools)
    assert verdict.status == "not yet", verdict
    assert reason in verdict.message


@pytest.mark.parametrize(("exercise", "edits", "pools"), ALSO_RIGHT.values(), ids=ALSO_RIGHT)
def test_a_different_right_answer_passes(stack, exercise, edits, pools):
    verdict = attempt(exercise, edits, POOLS | pools)
    assert verdict.status == "passed", verdict


def test_predictions_are_held_to_one_run_whose_figures_are_not_given_away(stack):
    lab = labkit.start("timeouts")
    assert lab.check("longest_wait", answer={"minutes": 30}).status == "not attempted"
    verdicts = [lab.check("longest_wait", answer={"minutes": m}) for m in (100, 160, 130.0)]
    assert [each.status for each in verdicts] == ["not yet", "not yet", "passed"]
    assert "130" not in verdicts[0].message
    assert verdicts[0].run is verdicts[2].run


def test_a_try_lost_to_a_stalled_scheduler_is_not_blamed_on_the_dag(lab, stack, capsys):
    body = """
        @task.sensor(mode="reschedule", poke_interval=3, timeout=120)
        def wait():
            __import__("time").sleep(2)
            return False

        wait()"""
    define(lab, "stalled", body)
    pid = str(lab.services.processes("scheduler").pid[0])
    run = lab.trigger("stalled")

    def send(signal):
        stack.runtime.execute("scheduler", ["sh", "-c", f"kill -{signal} {pid}"])

    def state():
        return lab.sql("SELECT state FROM task_instance").state.item()

    def pokes_due():
        return len(lab.sql("SELECT id FROM task_reschedule WHERE reschedule_date < now()"))

    def stall_across_one_poke():
        """Whether that fails the try depends on where in its loop the scheduler was."""
        if state() == "running":
            before = pokes_due()
            send("STOP")
            try:
                lab.watch(lambda: {"due": pokes_due()}, until=lambda now: now["due"] > before)
            finally:
                send("CONT")
        return state() == "failed"

    eventually(stall_across_one_poke, 100)
    with pytest.raises(Inconclusive, match="state mismatch"):
        lab._checking.finish(experiment_of(run))
    assert "queued the next poke" in capsys.readouterr().err
    assert "finished with state success, but the task instance's" in lab.logs("scheduler")
