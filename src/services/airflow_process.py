"""The command line and environment of an Airflow process."""

import configparser
import json
import os
import sys
from typing import NoReturn

from services import connections, settings
from services.caller import TRIGGERER_HEADER

COMMAND = (sys.executable, "-m", "airflow")


def become(*arguments: str) -> NoReturn:
    if arguments[:1] == ("api-server",):
        passwords = settings.data_folder() / "secrets" / "users.json"
        passwords.write_text(json.dumps({"admin": settings.secret("admin")}))
    if arguments[:1] == ("triggerer",):
        os.environ.update(connections.to_mocks({TRIGGERER_HEADER: "yes"}))
    os.execve(sys.executable, [*COMMAND, *arguments], environment(database_through="pgbouncer"))


def environment(*, database_through: str) -> dict[str, str]:
    config, data = settings.config_folder(), settings.data_folder()
    api_host, api_port = settings.address("api-server")
    options = {
        "core": {
            "plugins_folder": str(config / "plugins"),
            "fernet_key": settings.secret("fernet"),
            "execution_api_server_url": f"http://{api_host}:{api_port}/execution/",
            "simple_auth_manager_passwords_file": str(data / "secrets" / "users.json"),
        },
        "database": {
            # psycopg 3 and asyncpg prepare statements, which PgBouncer 1.18 cannot follow from one
            # transaction to the next. psycopg2 never prepares; asyncpg goes round PgBouncer.
            "sql_alchemy_conn": settings.database_url(
                database_through, scheme="postgresql+psycopg2"
            ),
            "sql_alchemy_conn_async": settings.database_url(
                "postgres", scheme="postgresql+asyncpg"
            ),
        },
        "api": {
            "host": settings.bind_host(),
            "port": str(api_port),
            "secret_key": settings.secret("session"),
        },
        "api_auth": {"jwt_secret": settings.secret("jwt")},
    }
    quick = configparser.ConfigParser()
    if os.environ["STACK_TUNING"] == "quick":
        quick.read(config / "airflow-quick.cfg")
    return {
        **os.environ,
        "AIRFLOW_HOME": str(data / "airflow"),
        "AIRFLOW_CONFIG": str(config / "airflow.cfg"),
        # So that PgBouncer and Postgres can say which component a connection belongs to.
        "PGAPPNAME": os.environ["STACK_SERVICE"],
        "PYTHONUNBUFFERED": "1",
        # A cached file can hide an edit of the same size made within the same second.
        "PYTHONDONTWRITEBYTECODE": "1",
        **{
            f"AIRFLOW__{section}__{key}".upper(): value
            for source in (options, quick)
            for section, values in source.items()
            for key, value in values.items()
        },
    }
