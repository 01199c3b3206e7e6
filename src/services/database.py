"""Starts PostgreSQL and PgBouncer from the files in the configuration folder."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path
from string import Template

from services import settings


def run_postgres() -> None:
    host, (_, port) = settings.bind_host(), settings.address("postgres")
    binaries = max(
        Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda path: float(path.parts[-3])
    ).parent
    files = {name: _read(name) for name in ("postgresql.conf", "pg_hba.conf")}
    files["password"] = settings.secret("database")
    folder = _enter("postgres")
    _write(folder, files)

    cluster = folder / "data"
    if not cluster.exists():
        # Renamed only when whole, so that an interrupted start leaves no half-made cluster.
        draft = folder / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        initdb = [str(binaries / "initdb"), "--no-sync", "--no-locale", "--encoding=UTF8"]
        login = ["--username=postgres", "--auth=scram-sha-256", f"--pwfile={folder}/password"]
        subprocess.run([*initdb, *login, draft], check=True, close_fds=False)
        draft.rename(cluster)
    # The runtime starts one server per folder, so this can only be left from a kill. Postgres would
    # refuse to start if another process had since been given the id in it.
    (cluster / "postmaster.pid").unlink(missing_ok=True)

    server = str(binaries / "postgres")
    config = [f"--config-file={folder}/postgresql.conf", f"--hba-file={folder}/pg_hba.conf"]
    os.execv(server, [server, "-D", str(cluster), "-h", host, "-p", str(port), *config])


def run_pgbouncer() -> None:
    template, password = Template(_read("pgbouncer.ini")), settings.secret("database")
    postgres_host, postgres_port = settings.address("postgres")
    folder = _enter("pgbouncer")
    config = template.substitute(
        folder=folder,
        bind=settings.bind_host(),
        port=settings.address("pgbouncer")[1],
        postgres_host=postgres_host,
        postgres_port=postgres_port,
    )
    users = "".join(f'"{user}" "{password}"\n' for user in ("airflow", "postgres"))
    _write(folder, {"pgbouncer.ini": config, "userlist.txt": users})
    os.execv("/usr/sbin/pgbouncer", ["pgbouncer", str(folder / "pgbouncer.ini")])


def _read(name: str) -> str:
    return (settings.config_folder() / name).read_text()


def _write(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_text(text)


def _enter(name: str) -> Path:
    """Give up root, which both servers refuse, and return a path to the server's own folder.

    The checkout may lie under a folder that only root can enter. A path through an open
    descriptor does not pass through it.
    """
    folder = settings.data_folder() / name
    folder.mkdir(mode=0o700, exist_ok=True)
    if os.getuid() != 0:
        return folder
    user = pwd.getpwnam("postgres")
    os.chown(folder, user.pw_uid, user.pw_gid)
    descriptor = os.open(folder, os.O_RDONLY)
    os.set_inheritable(descriptor, True)
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    return Path(f"/proc/self/fd/{descriptor}")
