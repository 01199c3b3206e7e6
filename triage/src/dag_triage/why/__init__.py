"""Why each task waits. Pure functions of a `Snapshot`: nothing here reads from Airflow."""
