"""Deletes the history that Airflow keeps after a DAG is deleted, so that the disk does not fill."""

from labkit._clients.clients import Clients
from labkit._control import commands, stack_files

# The DAG processors' folders stay, because a running processor may be about to write there.
_DELETE_FILES = f"""mkdir -p airflow/logs airflow2/logs \
    && rm -rf {stack_files.LAB_DATA} airflow/logs/dag_id=* airflow2/logs/dag_id=* \
    && find airflow/logs airflow2/logs -ignore_readdir_race -type f -delete"""
# Celery makes its table of results when it is first used. `airflow db clean` makes the archives.
_DELETE_ROWS = """
    DO $$ DECLARE archive name; BEGIN
        DELETE FROM log;
        IF to_regclass('celery_taskmeta') IS NOT NULL THEN DELETE FROM celery_taskmeta; END IF;
        FOR archive IN
            SELECT tablename FROM pg_tables WHERE starts_with(tablename, '_airflow_deleted__')
        LOOP EXECUTE 'DROP TABLE ' || quote_ident(archive); END LOOP;
    END $$"""


def delete(clients: Clients) -> None:
    """Call this only when no DAG is left: a run's evidence is in these rows and files."""
    clients.metadata.write(_DELETE_ROWS, None)
    command = ["sh", "-c", _DELETE_FILES]
    commands.run(clients.stack, stack_files.HOST, command, name="Deleting Airflow's old logs")
