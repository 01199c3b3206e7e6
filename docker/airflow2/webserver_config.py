"""Airflow 2 writes this file if it is missing. Its defaults serve: users sign in by password."""
