"""The ways to read an Airflow."""
