"""Gives Airflow 2's webserver the same users as Airflow 3, for the price of one import."""

from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

from services import airflow_process, settings

with get_application_builder() as builder:
    for name in airflow_process.USERS:
        if not builder.sm.find_user(name):
            # The webserver gives the role its permissions as it starts.
            role = builder.sm.add_role(name.title())
            builder.sm.add_user(name, name, name, f"{name}@localhost", role, settings.secret(name))
