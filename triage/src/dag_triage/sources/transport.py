"""Sends requests to one address: a few at a time, with retries, and never anywhere else."""

import contextlib
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx

from dag_triage.errors import TriageError, UnreadableError
from dag_triage.sources import access

MAX_AT_ONCE = 4
MAX_MEGABYTES = 50
TIMEOUT_SECONDS = 30
#: Before the second and the third attempt, unless the answer has a Retry-After.
PAUSES = (1.0, 3.0)
MAX_PAUSE_SECONDS = 30
#: After so many requests have failed every attempt, more would only add to Airflow's load.
MAX_FAILURES = 8
_BUSY = {
    429: "Airflow, or a proxy in front of it, limits the rate of requests.",
    502: "The proxy in front of Airflow got no proper answer from it.",
    503: "Airflow, or a proxy in front of it, is overloaded or restarting.",
    504: "The proxy in front of Airflow stopped waiting for its answer.",
}


class Transport:
    def __init__(self, url: httpx.URL, ca_file: Path | None = None) -> None:
        self.url = url
        try:
            verify = (
                ssl.create_default_context(cafile=ca_file)
                if ca_file
                else httpx.create_ssl_context()
            )
        except OSError as error:
            raise TriageError(
                f"Cannot read certificates from {ca_file or 'SSL_CERT_FILE'}: {error}. "
                "Give a file in the PEM format."
            ) from None
        try:
            self._client = httpx.Client(
                base_url=url,
                verify=verify,
                timeout=TIMEOUT_SECONDS,
                # A proxy would see the credentials in a plain request. It cannot see inside TLS.
                trust_env=url.scheme == "https" and not access.is_loopback(url),
                headers={"Accept": "application/json", "User-Agent": "dag-triage"},
            )
        except (ImportError, ValueError, httpx.InvalidURL):
            # The error's own text can have the proxy's password in it.
            raise TriageError(
                "HTTPS_PROXY, ALL_PROXY or NO_PROXY has a value that dag-triage cannot use. A "
                "proxy must be like http://host:port. SOCKS and IPv6 ranges do not work."
            ) from None
        self._turns = threading.Semaphore(MAX_AT_ONCE)
        self._quiet_until, self._failures = 0.0, 0
        self._clock_error = timedelta()

    def close(self) -> None:
        self._client.close()

    def now(self) -> datetime:
        """By the server's clock, to within a second."""
        return datetime.now(UTC) + self._clock_error

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Any answer but "try again". `path` is relative to the address."""
        for pause in (*PAUSES, None):
            try:
                response = self._send_once(method, path, options)
            except httpx.TransportError as error:
                problem = self._describe(error)
            else:
                if response.status_code not in _BUSY:
                    return response
                problem = f"The answer was {response.status_code}. {_BUSY[response.status_code]}"
                if pause is not None:
                    pause = self._retry_after(response) or pause
            if pause is None:
                break
            if pause > MAX_PAUSE_SECONDS:
                raise TriageError(
                    f"{problem} It asks for a pause of {pause:.0f} s. Try again then."
                )
            # Every thread waits, since all talk to the same server.
            self._quiet_until = max(self._quiet_until, time.monotonic() + pause)
        self._failures += 1
        kind = TriageError if self._failures >= MAX_FAILURES else UnreadableError
        raise kind(f"/{path} failed {len(PAUSES) + 1} times. {problem} Try again later.")

    def _send_once(self, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
        with self._turns:
            time.sleep(max(self._quiet_until - time.monotonic(), 0))
            with self._client.stream(method, path, **options) as response:
                body, deadline = bytearray(), time.monotonic() + TIMEOUT_SECONDS
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_MEGABYTES * 10**6 or time.monotonic() > deadline:
                        raise UnreadableError(
                            f"The answer from /{path} did not end within {MAX_MEGABYTES} MB "
                            f"and {TIMEOUT_SECONDS} s."
                        )
        with contextlib.suppress(KeyError, ValueError, TypeError):
            error = parsedate_to_datetime(response.headers["Date"]) - datetime.now(UTC)
            # The header has whole seconds, so a small difference says nothing.
            self._clock_error = error if abs(error.total_seconds()) > 3 else timedelta()
        headers = [(k, v) for k, v in response.headers.items() if k != "content-encoding"]
        return httpx.Response(
            response.status_code, headers=headers, content=bytes(body), request=response.request
        )

    def _retry_after(self, response: httpx.Response) -> float | None:
        value = response.headers.get("Retry-After", "")
        with contextlib.suppress(ValueError, TypeError):
            if value.isdecimal():
                return float(value)
            return max((parsedate_to_datetime(value) - self.now()).total_seconds(), 0)
        return None

    def _describe(self, error: httpx.TransportError) -> str:
        """Raises for what no second attempt can change."""
        place = self.url.netloc.decode()
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise TriageError(
                f"The TLS certificate of {place} is not trusted: {error}. If it is self-signed, "
                "or comes from your company's own authority, pass that certificate with --ca-file."
            )
        if isinstance(error, httpx.ConnectError) and "[SSL" in str(error):
            raise TriageError(
                f"{place} did not complete a TLS handshake: {error}. If it serves plain HTTP, "
                "begin the address with http://."
            )
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            raise TriageError(
                f"Cannot connect to {place}: {error or 'no answer'}. Check the address and the "
                "port, and any VPN or proxy that this Airflow needs."
            )
        if isinstance(error, httpx.TimeoutException):
            return f"No answer came in {TIMEOUT_SECONDS} s."
        return f"The connection to {place} broke. If it serves TLS, the address needs https://."
