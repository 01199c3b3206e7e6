"""The bridge turns StatsD's lines into what the alert rules expect.

Where `statsd_exporter` is on the PATH, each test that takes `scrape` also runs on it.
"""

import math
import re
import shutil
import socket
import subprocess

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from services.metrics.collector import StatsdCollector
from services.metrics.mapping import Mapper
from support import ROOT, eventually

MAPPING = (ROOT / "docker" / "monitoring" / "statsd-mapping.yml").read_text()
EXPORTER = shutil.which("statsd_exporter")


def bridge(*lines, mapping=MAPPING):
    collector = StatsdCollector(Mapper(mapping))
    for line in lines:
        collector.take(line)
    return collector


def series(families):
    """Each value by its name and labels, such as `x{pool=a}`."""
    values = {}
    for sample in (sample for family in families for sample in family.samples):
        labels = ",".join(f"{key}={text}" for key, text in sorted(sample.labels.items()) if text)
        values[sample.name + (f"{{{labels}}}" if labels else "")] = sample.value
    return values


def exporter(lines, mapping_file):
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    flags = [f"--{flag}={host}:{port}" for flag in ("web.listen-address", "statsd.listen-udp")]
    flags += ["--statsd.listen-tcp=", f"--statsd.mapping-config={mapping_file}"]

    def page():
        try:
            return httpx.get(f"http://{host}:{port}/metrics", trust_env=False).text
        except httpx.TransportError:
            return ""

    with subprocess.Popen([EXPORTER, *flags]) as process:
        try:
            eventually(page)
            with socket.socket(type=socket.SOCK_DGRAM) as statsd:
                statsd.sendto("\n".join([*lines, "last_line:1|g"]).encode(), (host, port))
            eventually(lambda: "last_line" in page())
            # Without the TYPE lines, the parser does not add _total to the names of counters.
            skipped = ("#", "go_", "process_", "promhttp_", "statsd_", "last_line")
            kept = [line for line in page().splitlines() if not line.startswith(skipped)]
        finally:
            process.terminate()
    return series(text_string_to_metric_families("\n".join(kept)))


@pytest.fixture(params=["bridge", "exporter"] if EXPORTER else ["bridge"])
def scrape(request, tmp_path):
    def through(*lines, mapping=MAPPING):
        if request.param == "bridge":
            return series(bridge(*lines, mapping=mapping).collect())
        (tmp_path / "mapping.yml").write_text(mapping)
        return exporter(lines, tmp_path / "mapping.yml")

    return through


def with_rules(*rules):
    return yaml.safe_dump(yaml.safe_load(MAPPING) | {"mappings": list(rules)})


@pytest.mark.parametrize(
    ("values", "expected"), [(["4", "2"], 2), (["0", "-3"], -3), (["inf"], math.inf)]
)
def test_a_pools_gauge_gets_its_name_as_a_label(scrape, values, expected):
    found = scrape(*(f"airflow.pool.open_slots.warehouse_etl:{value}|g" for value in values))
    assert found == {"airflow_pool_open_slots{pool=warehouse_etl}": expected}


@pytest.mark.parametrize("name", ["db.orders.v2", "db__orders", "db-orders"])
def test_a_pool_or_a_file_may_have_a_dot_in_its_name(scrape, name):
    found = scrape(
        f"airflow.pool.open_slots.{name}:1|g",
        f"airflow.dag_processing.last_duration.dags-folder.{name}:1|ms",
    )
    assert found[f"airflow_pool_open_slots{{pool={name}}}"] == 1
    assert found[f"airflow_dag_file_parse_seconds_count{{bundle=dags-folder,file={name}}}"] == 1


def test_each_executor_gets_its_name_as_a_label(scrape):
    assert scrape(
        "airflow.executor.open_slots.CeleryExecutor:0|g",
        "airflow.executor.running_tasks.LocalExecutor:3|g",
    ) == {
        "airflow_executor_open_slots{executor=CeleryExecutor}": 0,
        "airflow_executor_running_tasks{executor=LocalExecutor}": 3,
    }


def test_a_counter_is_scaled_up_if_sampled_and_never_falls(scrape):
    found = scrape(*(f"airflow.scheduler_heartbeat:{end}" for end in ("1|c", "1|c|@0.25", "-1|c")))
    assert found == {"airflow_scheduler_heartbeats_total": 5}


def test_the_triggerers_counters_get_the_names_that_its_alerts_use(scrape):
    found = scrape("airflow.triggerer_heartbeat:1|c", "airflow.triggers.blocked_main_thread:1|c")
    rules = (ROOT / "docker" / "monitoring" / "triggerer-alerts.yml").read_text()
    assert found == dict.fromkeys(re.findall(r"airflow_\w+", rules), 1)


def test_a_timer_becomes_a_histogram_of_seconds(scrape):
    name = "airflow.scheduler.scheduler_loop_duration"
    found = scrape(f"{name}:30|ms|@0.5", f"{name}:9000|ms")
    assert found["airflow_scheduler_loop_seconds_bucket{le=7.5}"] == 2
    assert found["airflow_scheduler_loop_seconds_count"] == 3
    assert found["airflow_scheduler_loop_seconds_sum"] == pytest.approx(9.06)


def test_a_files_parse_time_is_corrected_to_seconds(scrape):
    found = scrape("airflow.dag_processing.last_duration.folder.report:3.2|ms")
    name = "airflow_dag_file_parse_seconds"
    assert found[f"{name}_sum{{bundle=folder,file=report}}"] == pytest.approx(3.2)
    assert found[f"{name}_bucket{{bundle=folder,file=report,le=2.5}}"] == 0


def test_only_names_without_a_dag_or_a_lost_tag_get_through(scrape):
    assert scrape(
        "airflow.pool.scheduled_slots:1|g",
        "airflow.executor.open_slots:1|g",
        "airflow.dag_processing.last_duration:1|ms",
        "airflow.dag_processing.last_run.seconds_ago.report:1|g",
        "airflow.dag.a.b.duration:1|ms",
        "airflow.task_removed_from_dag.a:1|c",
        "airflow.dagbag_size:7|g",
    ) == {"airflow_dagbag_size": 7}


@pytest.mark.parametrize(
    ("globs", "winner"),
    [
        (["a.*", "a.*.*"], "rule_0"),
        (["a.*.*", "a.*"], "a_b"),
        (["a.b.*", "a.b"], "a_b"),
        (["a.*.*", "a.b"], "rule_1"),
        (["a.*", "a.b"], "rule_0"),
        (["a.b", "a.*"], "rule_0"),
        (["a.*", "a.*"], "rule_0"),
        (["a.*", "a.b", "a.*"], "rule_1"),
    ],
)
def test_the_first_glob_wins_unless_it_is_the_start_of_an_earlier_one(scrape, globs, winner):
    rules = [{"match": glob, "name": f"rule_{number}"} for number, glob in enumerate(globs)]
    assert scrape("a.b:1|g", mapping=with_rules(*rules)) == {winner: 1}


def test_a_glob_wins_over_an_earlier_regular_expression(scrape):
    rules = {"match": "^a", "match_type": "regex", "name": "x"}, {"match": "a.*", "name": "y"}
    assert scrape("a.b:1|g", "a.b.c:2|g", mapping=with_rules(*rules)) == {"y": 1, "x": 2}


@pytest.mark.parametrize(("kind", "match"), [("glob", "a.*"), ("regex", r"^a\.(.+)")])
def test_a_group_that_does_not_exist_is_empty(scrape, kind, match):
    labels = {"braces": "${1}_x", "bare": "$1_x", "beyond": "$2"}
    rule = {"match": match, "match_type": kind, "name": "x", "labels": labels}
    assert scrape("a.b:1|g", mapping=with_rules(rule)) == {"x{braces=b_x}": 1}


def test_a_name_that_no_rule_matches_is_escaped(scrape):
    assert scrape("1a.b--c:1|g") == {"_1a_b_c": 1}


def test_a_gauge_goes_when_its_ttl_is_over():
    collector = bridge("airflow.pool.open_slots.a:1|g", mapping=MAPPING.replace("1m", "200ms"))
    assert eventually(lambda: not list(collector.collect()), seconds=10)


@pytest.mark.parametrize("line", ["", "name", "name:x|g", "name:1|s", "name:1|g|#tag:a"])
def test_a_line_that_is_not_understood_is_refused(line):
    with pytest.raises(ValueError, match=r"\w"):
        bridge(line)


def test_a_mapping_that_would_be_partly_ignored_is_refused():
    with pytest.raises(ValueError, match="match_metric_type"):
        Mapper(MAPPING.replace("ttl: 1m", "match_metric_type: gauge"))


def test_a_default_that_the_exporter_refuses_is_refused():
    with pytest.raises(ValueError, match="scale"):
        Mapper(MAPPING.replace("defaults:", "defaults:\n  scale: 2"))
