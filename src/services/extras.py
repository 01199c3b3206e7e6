"""Starts Redis, a Celery worker, Prometheus and its bridge."""

import os
import shutil
import sys
from pathlib import Path
from string import Template

from services import settings


def run_redis() -> None:
    config = _empty_folder("redis") / "redis.conf"
    config.touch(mode=0o600)
    config.write_text(
        f"bind {settings.bind_host()}\n"
        f"port {settings.address('redis')[1]}\n"
        f"requirepass {settings.secret('database')}\n"
        'save ""\n'
    )
    os.execvp("redis-server", ["redis-server", str(config)])


def worker_arguments() -> tuple[str, ...]:
    name = os.environ["STACK_SERVICE"]
    return (
        *("celery", "worker", "--skip-serve-logs"),
        f"--queues={settings.from_the_lab().get('queues', 'default')}",
        # Airflow uses neither, and each adds to the time that a worker takes to start.
        *("--without-mingle", "--without-gossip"),
        # On the local runtime, two workers would otherwise share these.
        f"--celery-hostname={name}",
        f"--pid={_empty_folder(name) / 'pid'}",
    )


def run_bridge() -> None:
    os.execv(sys.executable, [sys.executable, "-u", "-m", "services.metrics.server"])


def run_prometheus() -> None:
    folder = _empty_folder("prometheus")
    template = Template((settings.config_folder() / "monitoring" / "prometheus.yml").read_text())
    host, port = settings.address("metrics-bridge")
    (folder / "prometheus.yml").write_text(template.substitute(bridge=f"{host}:{port}"))
    os.chdir(folder)
    address = f"{settings.bind_host()}:{settings.address('prometheus')[1]}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    os.execvp("prometheus", ["prometheus", *options, f"--web.listen-address={address}"])


def _empty_folder(name: str) -> Path:
    folder = settings.data_folder() / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
