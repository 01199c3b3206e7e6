-- Airflow 2's tables under Airflow 3's column names, so that the gate and a run's record need only
-- one set of queries. Airflow itself never sees these.
CREATE SCHEMA as_airflow3;

CREATE VIEW as_airflow3.dag AS SELECT *, NOT is_active AS is_stale FROM public.dag;

CREATE VIEW as_airflow3.dag_run AS
SELECT *, execution_date AS logical_date, execution_date AS run_after, NULL::int AS backfill_id
FROM public.dag_run;

-- A backfill is a process on Airflow 2, and has no row.
CREATE VIEW as_airflow3.backfill AS
SELECT 0 AS id, 0 AS max_active_runs, false AS is_paused WHERE false;

CREATE VIEW as_airflow3.serialized_dag AS
SELECT *, last_updated AS created_at FROM public.serialized_dag;

CREATE VIEW as_airflow3.task_instance AS
SELECT *, concat_ws('/', dag_id, run_id, task_id, map_index) AS id,
       NULL::timestamptz AS scheduled_dttm, NULL::float AS retry_delay_override,
       (SELECT latest_heartbeat FROM public.job WHERE job.id = job_id) AS last_heartbeat_at
FROM public.task_instance;

CREATE VIEW as_airflow3.task_instance_history AS
SELECT *, NULL::timestamptz AS scheduled_dttm FROM public.task_instance_history;

-- Airflow 2 logs no event when a sensor reschedules.
CREATE VIEW as_airflow3.log AS
SELECT dag_id, run_id, task_id, map_index, try_number, event, dttm FROM public.log
UNION ALL
SELECT dag_id, run_id, task_id, map_index, try_number, 'up_for_reschedule', end_date
FROM public.task_reschedule;
