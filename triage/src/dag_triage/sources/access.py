"""The address and the sign-in, as users really paste them."""

import contextlib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import httpx

from dag_triage.errors import TriageError

URL, TOKEN, SESSION = "DAG_TRIAGE_URL", "DAG_TRIAGE_TOKEN", "DAG_TRIAGE_SESSION"
USERNAME, PASSWORD = "DAG_TRIAGE_USERNAME", "DAG_TRIAGE_PASSWORD"
#: What follows Airflow's own address, in the address of a page or of a route.
_INSIDE_AIRFLOW = re.compile(
    r"/(api/v[12]|home|login|auth/login|dags|dag_runs|task_instances|pools|assets|datasets"
    r"|(dagrun|taskinstance|pool)/list)(/|$)"
)


def address(text: str | None) -> httpx.URL:
    """Airflow's own address, which ends in a slash."""
    if not (text := (text or "").strip()):
        raise TriageError(f"Give Airflow's address with --url, or in {URL}.")
    # No message here repeats the text, which may hold a password.
    problem = "That is not an address like https://airflow.example.com."
    with contextlib.suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text if "://" in text else f"https://{text}")
        if url.userinfo:
            problem = f"The address has a sign-in in it. Put that in {USERNAME} and {PASSWORD}."
        elif url.scheme in ("http", "https") and url.host and (url.port or 0) <= 65_535:
            scheme = "http" if "://" not in text and is_loopback(url) else url.scheme
            prefix = _INSIDE_AIRFLOW.split(url.path)[0].rstrip("/")
            return httpx.URL(scheme=scheme, host=url.host, port=url.port, path=f"{prefix}/")
    raise TriageError(problem)


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


@dataclass(frozen=True)
class SignIn:
    token: str = field(default="", repr=False)
    #: The value of Airflow 2's cookie `session`.
    session: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        token, session, username = (
            environment.get(name, "").strip() for name in (TOKEN, SESSION, USERNAME)
        )
        token = re.sub(r"(?i)^bearer\s+", "", token)
        # A space can be part of a password. A line ending comes from the file that held it.
        password = environment.get(PASSWORD, "").rstrip("\r\n")
        for name, value in ((TOKEN, token), (SESSION, session)):
            if not re.fullmatch(r"[!#-+\--:<-~]*", value):
                raise TriageError(
                    f"{name} has a space, a quote or another character that does not belong "
                    "there. Set it to the value alone."
                )
        given = [n for n, v in ((TOKEN, token), (SESSION, session), (USERNAME, username)) if v]
        if len(given) > 1:
            raise TriageError(f"{' and '.join(given)} are both set. Unset all but one of them.")
        if bool(username) != bool(password) and not (token or session):
            raise TriageError(f"Set both {USERNAME} and {PASSWORD}. Only one of them is set.")
        return cls(token, session, username, password if username else "")

    @property
    def is_given(self) -> bool:
        return bool(self.token or self.session or self.username)
