# Metrics from Airflow's database on PostgreSQL, for database-alerts.yml. This is a collector file
# for sql_exporter (github.com/burningalchemist/sql_exporter). Give the exporter a read-only user.
# The course runs these queries on Airflow 3.3. It does not run the exporter.
collector_name: airflow_database
# The query on xcom reads the whole table, so do not repeat it at each scrape.
min_interval: 15m

metrics:
  - metric_name: airflow_db_table_bytes
    type: gauge
    help: The size of a table on disk, with its indexes. All archive tables count as one.
    key_labels: [table_name]
    values: [bytes]
    query: |
      SELECT CASE WHEN starts_with(relname, '_airflow_deleted__') THEN 'archives'
                  ELSE relname::text END AS table_name,
             sum(pg_total_relation_size(relid))::bigint AS bytes
      FROM pg_stat_user_tables WHERE schemaname = current_schema() GROUP BY 1

  - metric_name: airflow_dag_versions_last_day
    type: gauge
    help: The versions that a DAG got in the last 24 hours.
    key_labels: [dag_id]
    values: [versions]
    query: |
      SELECT dag_id, count(*) AS versions
      FROM dag_version WHERE created_at > now() - interval '1 day' GROUP BY dag_id

  # pg_column_size gives the size after compression, and does not have to read a large value.
  # Small values are left out, or every task would have a series.
  - metric_name: airflow_xcom_largest_bytes
    type: gauge
    help: The stored size of a task's largest XCom in the last 24 hours, if it is over 100 kB.
    key_labels: [dag_id, task_id]
    values: [bytes]
    query: |
      SELECT dag_id, task_id, max(pg_column_size(value)) AS bytes
      FROM xcom WHERE timestamp > now() - interval '1 day' AND pg_column_size(value) > 100000
      GROUP BY dag_id, task_id
