"""Holds the tasks' queries in Postgres, and notes who had a connection or was waiting for one."""

import contextlib
import re
import time
from collections.abc import AsyncIterator, Hashable, Mapping
from typing import Any, NamedTuple

import psycopg
from psycopg.rows import dict_row

from services.caller import Caller
from services.gate import Holder, Release
from services.shop import databases

#: Each database by its name in PgBouncer, with its server and its name there.
_PLACES = {name: ("postgres", name) for name in databases.NAMES} | {
    "orders_replica": ("replica", "orders")
}
_ROLES = [databases.role(name) for name in databases.NAMES]
_ACTIVITY = """
    SELECT pid, datname, application_name, state, wait_event_type, wait_event
    FROM pg_stat_activity WHERE usename = ANY(%s) AND state <> 'idle'"""
#: How docker/plugins/caller_identity.py begins a task's application name.
_TRY_ID = re.compile(r"[0-9a-f-]{36} ")
#: In live mode nothing begins a new history, and each change is a wave.
_KEPT_ROWS = 20_000
_TERMINATE = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = ANY(%s)"


class Use(NamedTuple):
    """One connection of one task. `key` tells it from the task's others."""

    key: str
    caller: Caller
    database: str
    #: running, blocked (by another's lock), idle in transaction, or waiting (in PgBouncer).
    state: str
    at_gate: bool = False


class DatabaseWatch(Holder):
    def __init__(self) -> None:
        self._links: dict[str, psycopg.AsyncConnection] = {}
        #: In live mode the lock is given up, and nobody waits for the gate.
        self.live = False
        self._locked = False
        self._due: Release | None = None
        self._uses: dict[Use, float] = {}
        self._past: list[dict[str, Any]] = []
        self._wave: list[dict[str, Any]] = []
        self._waves, self._wave_began = 0, 0.0
        #: The application names of clients that came to the gate without a task's identity.
        self.unknown_clients: set[str] = set()

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as links:
            for name, place in (_PLACES | {"pgbouncer": ("pgbouncer", "pgbouncer")}).items():
                self._links[name] = await links.enter_async_context(await databases.connect(*place))
            self._locked = False
            await self._follow_the_mode()
            yield

    @property
    def callers(self) -> list[Caller]:
        if self.live:
            return []
        return [u.caller for u in self._uses if u.at_gate or u.state in ("blocked", "waiting")]

    @property
    def summary(self) -> Hashable:
        return None if self.live else frozenset(self._uses)

    @property
    def can_release(self) -> bool:
        return not self.live and any(use.at_gate for use in self._uses)

    def take_stock(self) -> None:
        self._wave = [
            use.caller._asdict()
            | {"database": use.database, "state": use.state, "wave": self._waves + 1}
            | {"start": max(since, self._wave_began), "end": None, "released": None}
            for use, since in self._uses.items()
        ]

    def release(self, release: Release) -> None:
        self._end_wave(release)
        self._uses, self._due = {}, release

    def history(self) -> list[dict[str, Any]]:
        """Every connection of every wave: each time that the run had settled."""
        return self._past + self._wave

    async def look(self, tries: Mapping[str, Caller]) -> None:
        uses = await self._read(tries) if tries else []
        # A release that came in meanwhile has made this reading old.
        if self._due is None:
            changed, now = set(uses) != self._uses.keys(), time.time()
            self._uses = {use: self._uses.get(use, now) for use in uses}
            if self.live and changed:
                self._end_wave(Release("live", now))
                self._wave_began = now
                del self._past[:-_KEPT_ROWS]
                self.take_stock()

    async def act(self) -> None:
        """Carry out the latest release."""
        await self._follow_the_mode()
        release, self._due = self._due, None
        if release and release.reason == "cancelled":
            await self._disconnect_tasks()
        elif release and self._locked:
            # Those who wait get the lock in between. Whoever comes later queues behind us.
            for name in _PLACES:
                await self._links[name].execute("SELECT pg_advisory_unlock(1), pg_advisory_lock(1)")

    async def begin(self) -> None:
        """Ends left-over queries, and PgBouncer's idle connections, which count against a limit."""
        await self._disconnect_tasks()
        self._due, self._uses, self._past, self._wave, self._waves = None, {}, [], [], 0
        self.unknown_clients = set()

    async def resume_replica(self) -> None:
        await self._links["orders_replica"].execute("SELECT pg_wal_replay_resume()")

    def _end_wave(self, release: Release) -> None:
        if self._wave:
            self._past += [r | {"end": release.at, "released": release.reason} for r in self._wave]
            self._waves += 1
        self._wave = []

    async def _follow_the_mode(self) -> None:
        if self._locked == self.live:
            self._locked = not self.live
            change = "pg_advisory_lock" if self._locked else "pg_advisory_unlock"
            for name in _PLACES:
                await self._links[name].execute(f"SELECT {change}(1)")

    async def _disconnect_tasks(self) -> None:
        for server in ("orders", "orders_replica"):
            await self._links[server].execute(_TERMINATE, [_ROLES])

    async def _read(self, tries: Mapping[str, Caller]) -> list[Use]:
        def caller(row: dict[str, Any]) -> Caller | None:
            return tries.get((row["application_name"] or "").partition(" ")[0])

        uses = []
        for server, suffix in (("orders", ""), ("orders_replica", "_replica")):
            for row in await self._rows(server, _ACTIVITY, [_ROLES]):
                at_gate = row["wait_event"] == "advisory"
                if at_gate and not self.live and not _TRY_ID.match(row["application_name"]):
                    self.unknown_clients.add(row["application_name"])
                if who := caller(row):
                    state = "running" if row["state"] == "active" else "idle in transaction"
                    if row["wait_event_type"] == "Lock" and not at_gate:
                        state = "blocked"
                    uses.append(Use(str(row["pid"]), who, row["datname"] + suffix, state, at_gate))
        if not uses:
            return []
        # A client also waits for a moment while PgBouncer opens a connection. That is no limit.
        sizes = {r["name"]: r["pool_size"] for r in await self._rows("pgbouncer", "SHOW DATABASES")}
        pools = await self._rows("pgbouncer", "SHOW POOLS")
        full = {r["database"] for r in pools if r["sv_active"] >= sizes[r["database"]]}
        for row in await self._rows("pgbouncer", "SHOW CLIENTS"):
            if row["state"] == "waiting" and row["database"] in full and (who := caller(row)):
                uses.append(Use(row["ptr"], who, row["database"], "waiting"))
        return uses

    async def _rows(self, link: str, query: str, parameters: Any = None) -> list[dict[str, Any]]:
        cursor = self._links[link].cursor(row_factory=dict_row)
        return await (await cursor.execute(query.encode(), parameters)).fetchall()
