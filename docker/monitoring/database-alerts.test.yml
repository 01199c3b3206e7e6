# promtool test rules database-alerts.test.yml
rule_files: [database-alerts.yml]
evaluation_interval: 30m

tests:
  - name: metrics that never came fire
    interval: 1m
    input_series:
      - {series: 'airflow_scheduler_heartbeats_total', values: 0+12x60}
    promql_expr_test:
      - expr: count(ALERTS{alertname="DatabaseMetricsMissing", alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: count(ALERTS{alertname="DatabaseMetricsMissing", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{}', value: 1}]

  - name: a table that grows fires, and a large one that is cleaned each week does not
    interval: 5m
    input_series:
      - {series: 'airflow_db_table_bytes{table_name="xcom"}', values: 0+1000000x2100}
      - {series: 'airflow_db_table_bytes{table_name="log"}', values: 5000000000+1000000x2015 5000000000+1000000x84}
    promql_expr_test:
      - expr: count by (table_name) (ALERTS{alertname="MetadataTableGrowing", alertstate="firing"})
        eval_time: 6d
        exp_samples: []
      - expr: count by (table_name) (ALERTS{alertname="MetadataTableGrowing", alertstate="firing"})
        eval_time: 7d2h
        exp_samples: [{labels: '{table_name="xcom"}', value: 1}]
      - expr: count(ALERTS{alertname="DatabaseMetricsMissing", alertstate="firing"})
        eval_time: 7d2h
        exp_samples: []

  - name: archive tables fire after a week, until they are dropped
    interval: 5m
    input_series:
      - {series: 'airflow_db_table_bytes{table_name="archives"}', values: 8192x2040 stale}
      - {series: 'airflow_db_table_bytes{table_name="log"}', values: 8192x2100}
    promql_expr_test:
      - expr: count by (table_name) (ALERTS{alertname="ArchiveTablesKept", alertstate="firing"})
        eval_time: 6d
        exp_samples: []
      - expr: count by (table_name) (ALERTS{alertname="ArchiveTablesKept", alertstate="firing"})
        eval_time: 7d1h
        exp_samples: [{labels: '{table_name="archives"}', value: 1}]
      - expr: count by (table_name) (ALERTS{alertname="ArchiveTablesKept", alertstate="firing"})
        eval_time: 7d3h
        exp_samples: []

  - name: a version each hour fires, and a day with many deploys does not
    interval: 1m
    input_series:
      - {series: 'airflow_dag_versions_last_day{dag_id="hourly"}', values: 24x5}
      - {series: 'airflow_dag_versions_last_day{dag_id="edited"}', values: 20x5}
    promql_expr_test:
      - expr: count by (dag_id) (ALERTS{alertname="DagVersionsGrowing", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{dag_id="hourly"}', value: 1}]

  - name: an XCom over 1 MB fires, and a smaller one does not
    interval: 1m
    input_series:
      - {series: 'airflow_xcom_largest_bytes{dag_id="a", task_id="large"}', values: 1000001x5}
      - {series: 'airflow_xcom_largest_bytes{dag_id="a", task_id="medium"}', values: 1000000x5}
    promql_expr_test:
      - expr: count by (task_id) (ALERTS{alertname="XComLarge", alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{task_id="large"}', value: 1}]
