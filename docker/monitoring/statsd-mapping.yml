# For statsd_exporter's --statsd.mapping-config (0.24 or later), and for the course's bridge.
# It takes the names of Airflow 3.3 with plain StatsD and `[metrics] legacy_names_on`, the default.
#
# The exporter tries all globs before any regular expression. It never matches a glob such as a.*
# that comes after a longer one such as a.*.*, and it gives no warning. So put short globs first.
defaults:
  observer_type: histogram
  histogram_options:
    buckets: [0.05, 0.25, 0.5, 2.5, 7.5, 22.5]

mappings:
  # Airflow sends these figures twice. These copies have the pool, executor or file in a tag,
  # which plain StatsD cannot carry.
  - match: airflow.pool.*
    name: dropped
    action: drop

  - match: airflow.executor.*
    name: dropped
    action: drop

  - match: airflow.dag_processing.last_duration
    name: dropped
    action: drop

  # A gauge keeps its last value for ever unless it has a ttl. Airflow sends these every 5 s.
  # Airflow 3.3.2 sends the pool a.b as a__b. Airflow 2 keeps the dot, which * would not match.
  - match: '^airflow\.pool\.([^.]+)\.(.+)$'
    match_type: regex
    name: airflow_pool_${1}
    ttl: 1m
    labels:
      pool: $2

  - match: airflow.executor.*.*
    name: airflow_executor_${1}
    ttl: 1m
    labels:
      executor: $2

  # Airflow 3.3.2 sends seconds here, in a timer that StatsD takes for milliseconds.
  - match: '^airflow\.dag_processing\.last_duration\.([^.]+)\.(.+)$'
    match_type: regex
    name: airflow_dag_file_parse_seconds
    scale: 1000
    labels:
      bundle: $1
      file: $2

  - match: airflow.scheduler.scheduler_loop_duration
    name: airflow_scheduler_loop_seconds

  - match: airflow.scheduler_heartbeat
    name: airflow_scheduler_heartbeats_total

  - match: airflow.triggerer_heartbeat
    name: airflow_triggerer_heartbeats_total

  - match: airflow.triggers.blocked_main_thread
    name: airflow_triggerer_blocks_total

  # These have a DAG, task or file in the name, so each would become a metric of its own.
  - match: '^airflow\.(dag|dagrun|task|ti|edge_worker\.ti|local_task_job|task_removed_from_dag|task_restored_to_dag)\.'
    match_type: regex
    name: dropped
    action: drop

  - match: '^airflow\.dag_processing\.(last_run|last_num_of_db_queries)\.'
    match_type: regex
    name: dropped
    action: drop
