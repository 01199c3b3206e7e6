"""`lab.prometheus`: queries and alerts, on the Prometheus that a lab has started."""

import secrets
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from labkit._arguments import checked
from labkit._clients.http import ServiceHttp
from labkit._control import commands, rule_speed, stack_files
from labkit._control.context import Context
from labkit._errors import LabError, StackError
from labkit._polling import ticks

SERVICE = "prometheus"
_LOAD = """rm -f prometheus/rules-*.yml && mv cli/rules.yml "prometheus/$0" &&
    kill -HUP $(cat pids/prometheus)"""
_TEST = 'cd "$STACK_CONFIG/monitoring" && exec promtool test rules "$0"'


@checked
class Prometheus:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._clients: dict[int, ServiceHttp] = {}

    def file(self, name: str) -> str:
        """The text of one of the files in docker/monitoring, which are meant for production."""
        if name not in (names := sorted(path.name for path in self._folder.iterdir())):
            raise LabError(f"There is no file {name!r}. Choose from {', '.join(names)}.")
        return (self._folder / name).read_text("utf-8")

    def query(self, expression: str) -> pd.DataFrame:
        """A row for each series that the PromQL gives now: its labels, and its `value`."""
        answer = self._get("query", {"query": expression})
        if answer["resultType"] != "vector":
            raise LabError("The expression must give an instant vector, as an alert's does.")
        rows = [each["metric"] | {"value": float(each["value"][1])} for each in answer["result"]]
        table = pd.DataFrame(rows, columns=None if rows else ["value"])
        table = table.drop(columns=["instance", "job"], errors="ignore")
        table = table.rename(columns={"__name__": "metric"})
        labels = sorted(set(table.columns) - {"value"})
        return table[[*labels, "value"]].sort_values(labels or "value", ignore_index=True)

    def load_rules(self, text: str, *, speed: float = 1) -> None:
        """Replace the rules with a rule file's. Each of its durations is divided by `speed`."""
        if not isinstance(text, str):
            raise LabError("`text` must be the text of a rule file.")
        if not isinstance(speed, Real) or not 1 <= float(speed) <= 600:
            raise LabError("`speed` must be a number from 1 to 600.")
        name = f"rules-{secrets.token_hex(4)}.yml"
        with self._context.working() as clients:
            clients.stack.changes.require(SERVICE)
            stack_files.write(clients.stack, "cli/rules.yml", rule_speed.sped_up(text, speed))
            check = ["promtool", "check", "rules", "cli/rules.yml"]
            commands.run(clients.stack, SERVICE, check, name="promtool check rules")
            commands.run(clients.stack, SERVICE, ["sh", "-c", _LOAD, name])
            for _ in ticks(30):
                files = {group["file"] for group in self._get("rules", {})["groups"]}
                if all(each.endswith(name) for each in files) and (files or "expr" not in text):
                    return
        raise StackError("Prometheus did not load the rules. See `./labctl logs prometheus`.")

    def alerts(self) -> dict[str, str]:
        """Each alert, by name: inactive, pending or firing."""
        groups = self._get("rules", {"type": "alert"})["groups"]
        return {rule["name"]: rule["state"] for group in groups for rule in group["rules"]}

    def test_rules(self, name: str = "alerts.test.yml") -> str:
        """The output of `promtool test rules` for a test file in docker/monitoring."""
        if name not in (names := sorted(path.name for path in self._folder.glob("*.test.yml"))):
            raise LabError(f"There is no test file {name!r}. Choose from {', '.join(names)}.")
        with self._context.working() as clients:
            command = ["sh", "-c", _TEST, name]
            return commands.run(clients.stack, stack_files.HOST, command, name="promtool")

    @property
    def _folder(self) -> Path:
        return self._context.clients.stack.workspace.root / "docker" / "monitoring"

    def _get(self, route: str, parameters: Mapping[str, str]) -> Any:
        with self._context.working() as clients:
            clients.stack.changes.require(SERVICE)
            # It may have another port each time that it starts.
            if (port := clients.stack.runtime.port(SERVICE)) not in self._clients:
                self._clients[port] = ServiceHttp(clients.stack, SERVICE)
            response = self._clients[port].send("GET", f"/api/v1/{route}", params=parameters)
            if response.status_code in (400, 422):
                raise LabError(f"Prometheus refused the query: {response.json()['error']}")
            return self._clients[port].body(response)["data"]
