"""Lab 07's judges, on records."""

from dataclasses import replace

import pytest

import records
from labkit._course.verdict import Inconclusive, NotYet
from support import checks_of

checks = checks_of("sensors")
SUPPLIER_POOL, EXPORT_POOL = checks.SUPPLIER_POOL, checks.EXPORT_POOL


def sensor(file, answers, *, asleep=False, request=None, **fields):
    """The rows of the task `file`. `answers` has the supplier's status by the second of the poke.

    It has one stint for all its pokes if it is `asleep`, and otherwise one for each.
    """
    who = {"task_id": file, "dag_id": fields.pop("dag_id", "dag")}
    path = f"/supplier/files/{file}"
    spans = [(0, 100)] if asleep else [(second - 0.2, second + 0.6) for second in answers]
    return {
        "tries": [records.one_try(**who | {"pool": SUPPLIER_POOL} | fields)],
        "stints": [records.stint("running", *span, **who) for span in spans],
        "calls": [
            records.call(path, wave=second, status=status, workers=0, **who | (request or {}))
            for second, status in answers.items()
        ],
    }


def record_of(*parts, **fields):
    rows = {
        name: [row for part in parts for row in part.get(name, ())]
        for name in ("tries", "stints", "calls")
    }
    return records.record(**rows, **fields)


FOUND, REFUSED = {1: 404, 4: 200}, {1: 404, 4: 404, 8: 404}
BY_POST = {"answers": {1: 405}, "request": {"method": "POST"}}
#: What each of the three exercises finds wrong with the sensor for a file that comes.
NOT_FOUND = [
    ({"answers": {}}, "no task asked the supplier"),
    (BY_POST, "asked for with POST"),
    ({"answers": REFUSED}, "`success`, and had not seen the file"),
    ({"state": "failed"}, "`failed`, although it had seen the file"),
]


# break_the_deadlock

ASLEEP = {"answers": REFUSED, "asleep": True, "state": "running"}
DEFERRED = ASLEEP | {"state": "deferred", "request": {"service": "triggerer"}}


def morning(*, upload="success", receipt=None, run_state="success", read_at=10, **changes):
    """`changes` are for the sensor of the file `b`, and `receipt` for the uploader's own."""
    return record_of(
        sensor("a", FOUND),
        sensor("b", **{"answers": FOUND} | changes),
        sensor("receipt", **receipt or {"answers": FOUND}, dag_id="uploader"),
        {"tries": [records.one_try(dag_id="uploader", task_id="upload", state=upload)]},
        run_states=(run_state, "success"),
        read_at=read_at,
    )


def blocked(**changes):
    return morning(upload="scheduled", receipt=ASLEEP, run_state="running", **changes)


def judge_morning(record, include_deferred=False):
    return checks.judge_break_the_deadlock(record, ["a", "b"], include_deferred=include_deferred)


def test_sensors_that_release_their_slots_pass():
    checks.judge_supplier_pool(2)
    assert "released their slots, the upload ran" in judge_morning(morning())


@pytest.mark.parametrize(
    ("slots", "words"), [(None, "does not exist"), (1, "has the size 1"), (3, "has the size 3")]
)
def test_the_supplier_pool_must_keep_its_size(slots, words):
    with pytest.raises(NotYet, match=words):
        checks.judge_supplier_pool(slots)


@pytest.mark.parametrize(
    ("changes", "include_deferred", "cause"),
    [
        (ASLEEP, False, " `dag.b` kept a slot while it was `running`."),
        (DEFERRED, True, " `dag.b` kept a slot while it was `deferred`."),
        (DEFERRED, False, ""),
        (ASLEEP | {"asleep": False}, False, ""),
        (ASLEEP | {"pool": "default_pool"}, False, ""),
    ],
)
def test_a_blocked_upload_names_the_sensor_that_keeps_a_slot(changes, include_deferred, cause):
    record = blocked(**changes)
    assert checks.is_stuck(record, include_deferred=include_deferred) == bool(cause)
    with pytest.raises(NotYet, match=f"could not get a slot in `{SUPPLIER_POOL}`.{cause}\n"):
        judge_morning(record, include_deferred)


@pytest.mark.parametrize(("read_at", "stuck"), [(45, False), (46, True)])
def test_runs_whose_upload_is_not_blocked_get_45_seconds(read_at, stuck):
    record = morning(receipt=ASLEEP, run_state="running", read_at=read_at, **ASLEEP)
    assert checks.is_stuck(record, include_deferred=False) == stuck


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        *NOT_FOUND,
        ({"pool": "default_pool"}, "called the supplier from outside"),
        ({"run_state": "running"}, "the runs had not ended after 45 s"),
        ({"run_state": "failed", "upload": "failed"}, "the run failed, in upload"),
    ],
)
def test_each_other_fault_of_the_morning_is_named(changes, words):
    with pytest.raises(NotYet, match=words):
        judge_morning(morning(**changes))


# optional_file


def judge_price_changes(late=None, lost=None, stints=()):
    record = record_of(
        sensor("late", **{"answers": FOUND} | (late or {})),
        sensor("lost", **{"answers": REFUSED, "state": "skipped", "end": 9} | (lost or {})),
        {"stints": stints},
    )
    return checks.judge_optional_file(record, "late", "lost")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"lost": {"end": 1 + 6}},
        {"lost": {"end": 1 + 20}},
        {"late": {"answers": {5: 200, 5.1: 200}, "asleep": True}},
    ],
    ids=["usual", "earliest", "latest", "a download"],
)
def test_rescheduled_sensors_pass(changes):
    assert "Neither held a slot" in judge_price_changes(**changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"stints": [records.stint("deferred")]}, "the sensor was deferred"),
        *(({"late": change}, words) for change, words in NOT_FOUND),
        ({"lost": {"state": "up_for_reschedule"}}, "had not stopped waiting after 20 seconds"),
        ({"lost": {"end": 21.1}}, "had not stopped waiting after 20 seconds"),
        ({"lost": {"state": "failed"}}, "never came ended as `failed`"),
        ({"lost": {"end": 6.9}}, "stopped waiting too soon"),
        ({"late": {"asleep": True}}, "`late` kept its worker process and its slot"),
        ({"lost": {"asleep": True}}, "`lost` kept its worker process and its slot"),
    ],
)
def test_each_fault_of_the_optional_file_is_named(changes, words):
    with pytest.raises(NotYet, match=words):
        judge_price_changes(**changes)


# cap_the_exports

DAYS = [f"2024-05-0{day}" for day in range(1, 7)]


def exports(waves=(1, 1, 1, 2, 2, 2), *, last=None, manifest=None, size=3, slots=1, **fields):
    """An export for each of `waves`. `last` changes the last one's call."""
    tries, calls = [], []
    for index, (day, wave) in enumerate(zip(DAYS, waves, strict=False)):
        who = {"task_id": "export", "map_index": index}
        tries.append(records.one_try(**who, pool=EXPORT_POOL, pool_slots=slots))
        request = {"wave": wave, "workers": 2, "service": "triggerer"}
        calls.append(records.call(f"/exports/{day}", **who, **request))
    calls[-1] = replace(calls[-1], **last or {})
    waiting = sensor("manifest", **{"answers": {0.2: 200}} | (manifest or {}))
    # The gate holds only the inventory API.
    waiting["calls"] = [replace(call, released=None) for call in waiting["calls"]]
    return record_of(waiting, {"tries": tries, "calls": calls}, pools={EXPORT_POOL: size}, **fields)


@pytest.mark.parametrize(("size", "slots"), [(3, 1), (6, 2)])
def test_three_exports_at_a_time_pass(size, slots):
    export = checks.judge_exports_alone(exports(size=size, slots=slots), DAYS, "manifest")
    assert (export.pool, export.pool_slots) == (EXPORT_POOL, slots)


@pytest.mark.parametrize(
    ("changes", "finding", "words"),
    [
        ({"last": {"status": 503}}, NotYet, "5 of the 6 exports that this run asked for"),
        ({"last": {"path": "/exports/2026-03-01"}}, NotYet, "and 1 that it did not"),
        *(({"manifest": change}, NotYet, words) for change, words in NOT_FOUND),
        ({"last": {"service": "scheduler"}}, NotYet, "an export held a worker"),
        ({"waves": (1, 1, 1, 1, 2, 2)}, NotYet, "kept 8 of the API workers busy"),
        ({"waves": (1, 1, 2, 2, 3, 3)}, NotYet, "had to wait while only 4 of the 6 API workers"),
        ({"size": 128}, NotYet, f"`{EXPORT_POOL}` has the size 128"),
        ({"last": {"released": "impatient"}}, Inconclusive, "too low"),
    ],
)
def test_each_fault_of_the_exports_is_named(changes, finding, words):
    with pytest.raises(finding, match=words):
        checks.judge_exports_alone(exports(**changes), DAYS, "manifest")


def test_a_rival_that_has_to_wait_passes():
    assert "export had to wait" in checks.judge_cap_the_exports(exports((1, 1, 1, 2)), EXPORT_POOL)


@pytest.mark.parametrize(
    ("changes", "finding", "words"),
    [
        ({"state": "failed"}, NotYet, "the run failed"),
        ({"waves": (1, 1, 1, 1)}, NotYet, f"in `{EXPORT_POOL}`, the API had 4 at once"),
        ({"last": {"released": "impatient"}}, Inconclusive, "too low"),
    ],
)
def test_each_fault_beside_the_rival_is_named(changes, finding, words):
    with pytest.raises(finding, match=words):
        checks.judge_cap_the_exports(exports(**{"waves": (1, 1, 1, 2)} | changes), EXPORT_POOL)


# wait_from_scratch


def feed(waves=(5, 5, 5, 6), *, required=None, optional=None, **changes):
    run = exports(waves, manifest={"answers": FOUND} | (required or {}), **changes)
    lost = sensor("lost", **{"answers": REFUSED, "state": "skipped", "end": 9} | (optional or {}))
    lost["calls"] = [replace(call, released=None) for call in lost["calls"]]
    return replace(run, **{name: (*getattr(run, name), *rows) for name, rows in lost.items()})


def judge_feed(record, counting=(EXPORT_POOL,)):
    return checks.judge_wait_from_scratch(record, "manifest", "lost", DAYS[:4], counting)


@pytest.mark.parametrize(
    "changes",
    [{}, {"optional": {"end": 1 + 4}}, {"optional": {"end": 1 + 15}}, {"size": 6, "slots": 2}],
)
def test_a_feed_that_meets_every_limit_passes(changes):
    assert "at most 3 at a time" in judge_feed(feed(**changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        *(({"required": change}, words) for change, words in NOT_FOUND),
        ({"required": {"request": {"service": "triggerer"}}}, "the triggerer sent its requests"),
        ({"required": {"asleep": True}}, "kept its worker process"),
        ({"required": {"pool": "default_pool"}}, "from outside"),
        ({"optional": {"pool": "default_pool"}}, "from outside"),
        ({"optional": {"answers": {}}}, "no task asked"),
        ({"optional": {"end": 4.9}}, "too soon"),
        ({"optional": {"end": 16.1}}, "had not stopped waiting after 15 seconds"),
        ({"optional": {"state": "failed"}}, "ended as `failed`"),
        ({"waves": (2, 2, 2, 6)}, "started before the sensor had found"),
        ({"state": "running"}, "had not ended after 45 s"),
        ({"state": "failed"}, "the run failed"),
        ({"waves": (5, 5, 5)}, "3 of the 4 exports"),
        ({"last": {"service": "scheduler"}}, "an export held a worker process"),
        ({"waves": (5, 5, 5, 5)}, "kept 8 of the API workers busy"),
        ({"waves": (5, 5, 6, 6)}, "had to wait while only 4"),
        ({"size": 8}, "has the size 8"),
    ],
)
def test_each_fault_of_the_feed_is_named(changes, words):
    with pytest.raises(NotYet, match=words):
        judge_feed(feed(**changes))


def test_the_pool_of_the_feeds_exports_must_count_deferred_tasks():
    with pytest.raises(NotYet, match="does not count deferred tasks"):
        judge_feed(feed(), counting=[SUPPLIER_POOL])


@pytest.mark.parametrize(
    ("optional", "read_at", "stops"),
    [
        ({"state": "up_for_reschedule"}, 16, False),
        ({"state": "up_for_reschedule"}, 17, True),
        ({"request": {"service": "triggerer"}}, 10, True),
        ({"answers": {}}, 45, False),
        ({}, 45, False),
        ({}, 46, True),
    ],
)
def test_the_check_stops_a_feed_that_cannot_pass(optional, read_at, stops):
    assert checks.feed_cannot_pass(feed(optional=optional, read_at=read_at), "lost") == stops
