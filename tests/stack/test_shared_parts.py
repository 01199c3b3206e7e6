"""What lab 19 says about the database and the API server, beyond what its cells show."""

import pytest
import yaml

import labkit
from support import define, define_lookups, eventually

LARGE_XCOM = """
    @task(show_return_value_in_logs=False)
    def extract():
        return __import__("secrets").token_hex(600_000)

    extract()
"""


def sql_metrics(lab):
    """Each metric of the SQL exporter's file, as its values by their labels."""
    found = {}
    for metric in yaml.safe_load(lab.prometheus.file("sql-collector.yml"))["metrics"]:
        rows, [value] = lab.sql(metric["query"]), metric["values"]
        assert list(rows.columns) == [*metric["key_labels"], value]
        found[metric["metric_name"]] = rows.set_index(metric["key_labels"])[value].to_dict()
    return found


@pytest.mark.slow(seconds=20)
def test_the_sql_metrics_show_each_problem_and_a_set_up_cell_drops_the_archives(lab):
    define(lab, "large", LARGE_XCOM)
    lab.run("large")
    found = sql_metrics(lab)
    assert found["airflow_dag_versions_last_day"] == {"large": 1}
    assert found["airflow_xcom_largest_bytes"]["large", "extract"] > 1e6
    assert found["airflow_db_table_bytes"]["xcom"] > 1e6
    assert "archives" not in found["airflow_db_table_bytes"]

    lab.cli("airflow db clean --tables xcom --clean-before-timestamp 2100-01-01 --yes")
    found = sql_metrics(lab)
    assert found["airflow_xcom_largest_bytes"] == {}
    assert found["airflow_db_table_bytes"]["archives"] > 1e6

    skip = "--tables dag_run --skip-archive --batch-size 1"
    lab.cli(f"airflow db clean {skip} --clean-before-timestamp 2100-01-01 --yes")
    archives = lab.sql("SELECT relname FROM pg_stat_user_tables WHERE relname ~ '^_airflow_del'")
    assert (len(lab.sql("SELECT id FROM dag_run")), len(archives)) == (0, 1)
    assert "archives" not in sql_metrics(labkit.start("shared"))["airflow_db_table_bytes"]


@pytest.mark.slow(seconds=35)
def test_a_queued_tasks_token_expires_with_task_queued_timeout(lab):
    settings = {
        "core.parallelism": 1,
        "scheduler.task_queued_timeout": 5,
        "execution_api.jwt_expiration_time": 3600,
    }
    lab.services.configure({"scheduler": settings})
    define_lookups(lab, 2)
    expired_before = lab.logs("api-server").count("Signature has expired")
    run = lab.trigger("lookups")
    # The API server accepts a token for 10 more seconds: `[api_auth] jwt_leeway`.
    old = "state = 'queued' AND queued_dttm < now() - interval '17 seconds'"
    eventually(lambda: len(lab.sql(f"SELECT id FROM task_instance WHERE {old}")) == 1)
    run.wait()
    assert (sorted(run.tries.state), len(run.calls)) == (["failed", "success"], 1)
    assert lab.logs("api-server").count("Signature has expired") > expired_before
    assert "Invalid auth token" in lab.logs("scheduler")


@pytest.mark.slow(seconds=20)
def test_a_task_gets_the_path_of_an_xcom_whose_object_is_missing(lab):
    backend = "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend"
    settings = {
        "core.xcom_backend": backend,
        "common.io.xcom_objectstorage_path": lab.object_store.url,
        "common.io.xcom_objectstorage_threshold": 1000,
    }
    lab.services.configure({"scheduler": settings})
    body = f"""
        @task
        def expire():
            from airflow.sdk import ObjectStoragePath

            for path in ObjectStoragePath({lab.object_store.url!r}).rglob("*"):
                if path.is_file():
                    path.unlink()

        data = task(task_id="extract")(lambda: list(range(1000)))()
        data >> expire() >> task(task_id="read")(lambda value: str(value)[:7])(data)
    """
    define(lab, "expired", body)
    assert lab.run("expired").state == "success"
    assert list(lab.sql("SELECT value FROM xcom WHERE task_id = 'read'").value) == ["file://"]
