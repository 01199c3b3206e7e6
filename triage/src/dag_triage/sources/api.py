"""Airflow's REST API, signed in. Apart from the sign-in, it only sends GET."""

import re
import threading
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from dag_triage.errors import ForbiddenError, NotFoundError, TriageError, UnreadableError
from dag_triage.model import Version
from dag_triage.sources.access import PASSWORD, SESSION, TOKEN, USERNAME, SignIn
from dag_triage.sources.transport import MAX_AT_ONCE, Transport

Item = TypeVar("Item")
Result = TypeVar("Result")

OLDEST, NEWEST_MAJOR = (2, 10), 3
_HOW_TO_SIGN_IN = f"Set {TOKEN}, or {USERNAME} and {PASSWORD}."


def route(*parts: object) -> str:
    # An HTTP client would take the names `.` and `..` for steps in the path.
    dots = {".": "%2E", "..": "%2E%2E"}
    return "/".join(dots.get(str(part)) or quote(str(part), safe="") for part in parts)


class Api:
    def __init__(self, transport: Transport, sign_in: SignIn) -> None:
        """Nothing is sent until `connect`."""
        self.transport, self._sign_in = transport, sign_in
        self.release, self.version = "", OLDEST
        self._token, self._signing_in = sign_in.token, threading.Lock()

    def connect(self) -> None:
        """Find out which Airflow this is, and sign in."""
        answers = []
        for root in ("api/v2", "api/v1"):
            answers.append(response := self._send(f"{root}/version", {}))
            if response.status_code == 200 and (found := _release(response)):
                self.release, self.version = found
                break
        else:
            raise TriageError(self._not_airflow(answers))
        if self.version < OLDEST or self.version[0] > NEWEST_MAJOR:
            raise TriageError(
                f"This is Airflow {self.release}. dag-triage knows the scheduler of 2.10, 2.11 "
                "and 3.x, and could be wrong about any other."
            )
        if self.version >= (3, 0) and self._sign_in.username:
            self._renew(self._token)

    def get(self, path: str, params: Mapping[str, Any] | None = None) -> Any:
        """The JSON at a path under the API's root."""
        full, token = f"api/v{self.version[0] - 1}/{path}", self._token
        response = self._send(full, params or {})
        if _refuses_sign_in(response) and self.version >= (3, 0) and self._sign_in.username:
            self._renew(token)
            response = self._send(full, params or {})
        if _refuses_sign_in(response):
            raise TriageError(self._refusal(response))
        if response.is_success and (body := _json(response)) is not None:
            return body
        if problem := self._not_from_the_api(response):
            raise (UnreadableError if response.is_server_error else TriageError)(problem)
        said = f"The answer from /{full} was {response.status_code}: {self._detail(response)}."
        if response.status_code == 403:
            raise ForbiddenError(f"{said} {self._forbidden()}")
        raise (NotFoundError if response.status_code == 404 else UnreadableError)(said)

    def map(self, ask: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        # Calls of this can be nested. The transport keeps the total within its limit.
        with ThreadPoolExecutor(MAX_AT_ONCE) as threads:
            return list(threads.map(ask, items))

    def without_secrets(self, text: str) -> str:
        """A server can repeat in its answer what it was sent."""
        given = self._sign_in
        for secret in (self._basic, given.token, self._token, given.session, given.password):
            text = text.replace(secret, "***") if secret else text
        return text

    @property
    def _basic(self) -> str:
        login = f"{self._sign_in.username}:{self._sign_in.password}"
        return b64encode(login.encode()).decode() if self._sign_in.username else ""

    def _send(self, path: str, params: Mapping[str, Any]) -> httpx.Response:
        headers = {}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        elif self._sign_in.session:
            headers["Cookie"] = f"session={self._sign_in.session}"
        elif self._basic and path.startswith("api/v1/"):
            headers["Authorization"] = f"Basic {self._basic}"
        return self.transport.send("GET", path, params=params, headers=headers)

    def _renew(self, refused: str) -> None:
        with self._signing_in:
            if self._token != refused:
                return
            login = {"username": self._sign_in.username, "password": self._sign_in.password}
            response = self.transport.send("POST", "auth/token", json=login)
            if response.status_code in (400, 401, 403):
                raise TriageError(
                    f"Airflow refused the user name or the password ({response.status_code}). "
                    f"Check {USERNAME} and {PASSWORD}."
                )
            if not isinstance(token := _member(response, "access_token"), str):
                raise TriageError(
                    f"Airflow's /auth/token gave no token ({response.status_code}). Its auth "
                    f"manager may not take passwords. Set {TOKEN} instead."
                )
            self._token = token

    def _refusal(self, response: httpx.Response) -> str:
        given, status = self._sign_in, response.status_code
        if not given.is_given:
            return f"Airflow needs a sign-in ({status}). {_HOW_TO_SIGN_IN}"
        if given.username and self.version < (3, 0):
            return (
                f"Airflow refused the user name or the password ({status}). Check {USERNAME} and "
                f"{PASSWORD}. On Airflow 2, [api] auth_backends must also include basic_auth."
            )
        if given.username:
            return f"Airflow refused the token that it had just issued: {self._detail(response)}."
        name = TOKEN if given.token else SESSION
        if "expired" in self._detail(response).lower():
            return f"The sign-in in {name} has expired. Get a new one."
        return (
            f"Airflow refused {name} ({status}: {self._detail(response)}). It may have expired, "
            "or belong to another Airflow. Get a new one."
        )

    def _forbidden(self) -> str:
        if not self._sign_in.is_given:
            return _HOW_TO_SIGN_IN
        advice = "The user needs the role Viewer."
        if self._sign_in.username and self.version < (3, 0):
            return f"{advice} On Airflow 2, [api] auth_backends must also include basic_auth."
        return advice

    def _not_airflow(self, answers: list[httpx.Response]) -> str:
        for response in answers:
            if response.status_code in (401, 403):
                if self._sign_in.username:
                    return (
                        f"Something in front of Airflow refused the request "
                        f"({response.status_code}). It may need a token in {TOKEN}."
                    )
                return self._refusal(response)
        for response in answers:
            if response.status_code != 404 and (problem := self._not_from_the_api(response)):
                return problem
        return (
            f"There is no Airflow REST API at {self.transport.url} (the answer was "
            f"{answers[-1].status_code}). Give the address of Airflow's UI, with any path that "
            "comes before /dags."
        )

    def _not_from_the_api(self, response: httpx.Response) -> str | None:
        path = response.url.path
        if response.has_redirect_location:
            target = response.url.join(response.headers["Location"])
            shown = target.copy_with(userinfo=b"", query=None, fragment=None)
            return (
                f"{path} redirects to {shown}. dag-triage follows no redirect, so that your "
                "sign-in goes nowhere else. If that is Airflow, use its address. If it is a login "
                f"page, set {TOKEN} to a token that it accepts."
            )
        if response.is_server_error:
            return f"The answer from {path} was {response.status_code}. See the server's log."
        if response.is_success and _json(response) is None:
            return (
                f"{path} answered with a web page, and not with JSON. If that is a login page, "
                f"set {TOKEN} to a token that it accepts. Otherwise check the path in the address."
            )
        return None

    def _detail(self, response: httpx.Response) -> str:
        said = _member(response, "detail") or _member(response, "title") or response.reason_phrase
        return self.without_secrets(str(said))[:300].rstrip(".")


def _json(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return None


def _member(response: httpx.Response, name: str) -> object:
    return body.get(name) if isinstance(body := _json(response), dict) else None


def _release(response: httpx.Response) -> tuple[str, Version] | None:
    found = re.match(r"(\d+)\.(\d+)[\w.+-]{0,50}", str(_member(response, "version")))
    return (found[0], (int(found[1]), int(found[2]))) if found else None


def _refuses_sign_in(response: httpx.Response) -> bool:
    """Airflow 3 answers 403 to a token that is not valid, and 3.0 also to an expired one."""
    if response.status_code != 403:
        return response.status_code == 401
    return "token" in str(_member(response, "detail")).lower()
