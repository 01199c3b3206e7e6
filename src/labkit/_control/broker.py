"""Celery's side of a task: its message in Redis, and its result in Airflow's database."""

from labkit._clients.clients import Clients
from labkit._control import commands

_REDIS = """REDISCLI_AUTH=$(cat secrets/database) exec redis-cli --raw \
    -h "${STACK_REDIS%:*}" -p "${STACK_REDIS#*:}" EVAL "$0" 0"""
# Celery's queues are Redis's only lists.
_EACH_QUEUE = """local found = {}
    for _, key in ipairs(redis.call('KEYS', '*')) do
        if redis.call('TYPE', key).ok == 'list' then
            table.insert(found, redis.call('%s', key) .. ' ' .. key)
        end
    end
    return found"""
_MARK_REVOKED = """
    INSERT INTO celery_taskmeta (id, task_id, status)
    SELECT nextval('task_id_sequence'), external_executor_id, 'REVOKED' FROM task_instance
    WHERE external_executor_id IS NOT NULL AND state IS DISTINCT FROM 'success'
    ON CONFLICT (task_id) DO UPDATE SET status = 'REVOKED', result = NULL
    WHERE celery_taskmeta.status = 'STARTED'"""


def lengths(clients: Clients) -> dict[str, int]:
    pairs = [line.split(" ", 1) for line in _for_each_queue(clients, "LLEN").splitlines()]
    return dict(sorted((queue, int(length)) for length, queue in pairs))


def purge(clients: Clients) -> None:
    _for_each_queue(clients, "DEL")


def mark_revoked(clients: Clients) -> None:
    """The executor keeps a slot for each message until it has a result, even a stopped task's."""
    if clients.metadata.rows("SELECT to_regclass('celery_taskmeta') AS found")[0]["found"]:
        clients.metadata.write(_MARK_REVOKED, None)


def _for_each_queue(clients: Clients, command: str) -> str:
    script = ["sh", "-c", _REDIS, _EACH_QUEUE % command]
    return commands.run(clients.stack, "redis", script, name="redis-cli")
