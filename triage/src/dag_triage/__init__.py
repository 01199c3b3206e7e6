"""Explains why the tasks of a running Airflow wait. Only the command line is public."""
