# Prometheus rules for the metadata database, on the metrics of sql-collector.yml. Lab 19 explains
# them, and database-alerts.test.yml tests them. The thresholds are starting points.
groups:
  - name: airflow-database
    rules:
      # The period must be at least as long as the time between two runs of `airflow db clean`.
      - alert: MetadataTableGrowing
        expr: airflow_db_table_bytes - airflow_db_table_bytes offset 7d > 1e9
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.table_name }} grew by {{ $value | humanize }}B in a week."

      - alert: ArchiveTablesKept
        expr: airflow_db_table_bytes{table_name="archives"} > 0
        for: 7d
        labels: {severity: ticket}
        annotations:
          summary: The archive tables of `airflow db clean` have not been dropped for a week.

      # A changing DAG gets about one version for each run, so this misses one that runs rarely.
      - alert: DagVersionsGrowing
        expr: airflow_dag_versions_last_day > 20
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.dag_id }} got {{ $value }} new versions in a day."

      - alert: XComLarge
        expr: airflow_xcom_largest_bytes > 1e6
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.dag_id }}.{{ $labels.task_id }} stored a large XCom in the database."

      # Without this, an exporter that has stopped would look like a healthy database.
      - alert: DatabaseMetricsMissing
        expr: absent(airflow_db_table_bytes)
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: The SQL exporter gives no metrics for Airflow's database.
