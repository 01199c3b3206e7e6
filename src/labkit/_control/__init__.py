"""Starts and stops runs, resets Airflow, saves DAG files, and locks the stack."""
