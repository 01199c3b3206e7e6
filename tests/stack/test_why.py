"""`lab.why`, each time against a real stall."""

from concurrent.futures import ThreadPoolExecutor, wait

from support import define, define_lookups, eventually


def limits(lab, run):
    return lab.why(run).groupby("limit").waiting.sum().to_dict()


def test_a_full_pool_names_the_dag_that_fills_it(lab):
    lab.pools.set("small", 5)
    define_lookups(lab, 3, 'pool="small", pool_slots=2')
    run = lab.trigger("lookups")
    assert limits(lab, run) == {"pool": 1}
    assert lab.why(run).detail[0] == "small has 5 slots, with 4 taken by lookups. It needs 2."


def test_one_task_through_every_state_of_its_pool(lab):
    lab.pools.set("warehouse", 4)
    define_lookups(lab, 1, 'pool="warehose", pool_slots=3')
    run = lab.run("lookups")
    assert run.state == "running"
    assert limits(lab, run) == {"missing pool": 1}
    assert "Did you mean warehouse?" in lab.why(run).detail[0]

    for slots, expected in [(2, {"pool_slots": 1}), (0, {"pool": 1}), (-1, {})]:
        lab.pools.set("warehose", slots)
        run.settle()
        assert limits(lab, run) == expected
    assert run.in_flight == 1


def test_parallelism(lab):
    # Enough to fill the executor's pipe as well as its workers.
    define_lookups(lab, 100, dag_options="max_active_tasks=100")
    run = lab.trigger("lookups")
    assert run.in_flight == 32
    assert limits(lab, run) == {"parallelism": 68}
    run.stop()
    assert run.peak_concurrency == 32


def test_with_every_worker_held_a_run_still_waits_for_a_slow_scheduler(lab):
    define_lookups(lab, 32, dag_options="max_active_tasks=32")
    run = lab.trigger("lookups")
    with ThreadPoolExecutor() as threads:
        # The scheduler reads this table in every loop.
        with lab.hold_lock("LOCK TABLE asset_dag_run_queue"):
            lab.rest("POST", "/dags/lookups/dagRuns", json={"logical_date": None})
            settling = threads.submit(run.settle)
            assert wait([settling], timeout=2).not_done
        settling.result()
    states = lab.sql("SELECT state FROM task_instance").state
    assert "queued" in set(states)


def test_max_active_tasks_and_max_active_runs(lab):
    define_lookups(lab, 3, dag_options="max_active_tasks=2, max_active_runs=1")
    run = lab.trigger("lookups", "lookups")
    assert limits(lab, run) == {"max_active_tasks": 1, "max_active_runs": 3}


def test_max_active_tis_per_dag_counts_across_runs(lab):
    body = """
        @task(max_active_tis_per_dag=1)
        def unmapped():
            call("/stock/a")

        unmapped()
    """
    define(lab, "single", body)
    run = lab.trigger("single", "single")
    assert (run.in_flight, limits(lab, run)) == (1, {"max_active_tis_per_dag": 1})


def test_max_active_tis_per_dagrun_counts_within_each(lab):
    define_lookups(lab, 3, dag_options='default_args={"max_active_tis_per_dagrun": 1}')
    run = lab.trigger("lookups", "lookups")
    assert (run.in_flight, limits(lab, run)) == (2, {"max_active_tis_per_dagrun": 4})


def test_a_dag_paused_before_its_run_and_during_it(lab):
    define_lookups(lab, 2, dag_options="max_active_tasks=1, is_paused_upon_creation=True")
    run = lab.run("lookups")
    assert (run.state, limits(lab, run)) == ("queued", {"paused": 2})

    lab.rest("PATCH", "/dags/lookups", json={"is_paused": False})
    run.settle()
    lab.rest("PATCH", "/dags/lookups", json={"is_paused": True})
    run.step()
    assert (run.state, run.in_flight, limits(lab, run)) == ("running", 0, {"paused": 1})


def test_upstream_names_only_the_unfinished(lab):
    body = """
        @task
        def quick(): ...

        @task
        def slow():
            call("/stock/a")

        @task
        def last(): ...

        [quick(), slow()] >> last()
    """
    define(lab, "chain", body)
    [row] = lab.why(lab.trigger("chain")).itertuples()
    assert (row.task_id, row.limit, row.detail) == ("last", "upstream", "It waits for slow.")


def test_a_retry_delay(lab):
    body = """
        @task(retries=1, retry_delay=timedelta(seconds=777))
        def flaky(n=0):
            raise RuntimeError

        flaky()
        flaky.expand(n=[1])
    """
    define(lab, "retrying", body)
    run = lab.trigger("retrying")
    assert limits(lab, run) == {"retry_delay": 2}
    assert list(lab.why(run).detail) == ["Try 1 failed. The next comes after 777 s."] * 2


def test_dagrun_timeout_ends_a_stall_and_execution_timeout_does_not(lab):
    """Lab 01 recommends the one and warns against relying on the other."""
    stuck = 'pool="absent", execution_timeout=timedelta(seconds=1)'
    define_lookups(lab, 1, stuck, dag_id="unbounded")
    define_lookups(lab, 1, stuck, "dagrun_timeout=timedelta(seconds=3)", dag_id="bounded")
    run = lab.trigger("unbounded", "bounded")
    query = "SELECT dag_id FROM dag_run WHERE state = 'failed'"
    assert eventually(lambda: list(lab.sql(query).dag_id)) == ["bounded"]
    assert list(lab.why(run).dag_id) == ["unbounded"]
    assert list(run.tries.state) == ["skipped", "scheduled"]
