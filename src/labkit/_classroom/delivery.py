"""Sends one report to the board, and says in plain words why that failed."""

import functools
import ssl
from datetime import UTC, datetime
from pathlib import Path

import httpx

from labkit._classroom import addresses
from labkit._classroom.report import HEADER, Report
from labkit._course import workbook
from labkit._course.membership import Member
from labkit._errors import LabError

TIMEOUT_SECONDS = 5
_OTHER_VERSION = "You and your instructor may have different versions of the course."
#: The reply's own text is never shown, because any server could have sent it.
_REFUSALS = {
    403: "The board refused the code. Check the end of the address, or ask for the new one.",
    409: "The class is full. Tell your instructor.",
    413: f"The board refused your report as too large. {_OTHER_VERSION}",
    422: f"The board cannot read your report. {_OTHER_VERSION}",
    429: "The board is receiving too many requests. Try again in a minute.",
    507: "The board cannot write to its disk. Tell your instructor.",
}


def deliver(root: Path, member: Member) -> None:
    progress = workbook.progress(root).read()
    try:
        report = Report.of(member.name, progress, datetime.now(UTC))
    except (ValueError, TypeError):
        raise LabError(
            f"{workbook.PROGRESS} has a value that the course did not write, so it cannot be "
            "sent. Put back a copy of it, or rename it to start the record again."
        ) from None
    try:
        with httpx.stream(
            "PUT",
            member.address,
            content=report.model_dump_json(),
            headers={"Authorization": f"Bearer {member.key}", "Content-Type": "application/json"},
            timeout=TIMEOUT_SECONDS,
            verify=_certificates(),
            trust_env=not addresses.is_nearby(member.address),
        ) as reply:
            status, is_a_board = reply.status_code, HEADER in reply.headers
    except httpx.TimeoutException:
        raise LabError(
            f"The board did not answer in {TIMEOUT_SECONDS} s. Check the address, and that you "
            "are on your instructor's network. A firewall can also cause this."
        ) from None
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise LabError(f"The board cannot be reached: {error}. {_advice(error)}") from None
    if not is_a_board:
        raise LabError(
            f"A server answered with HTTP status {status}, but it is not a class board. Check the "
            "address and its http:// or https://. Ask your instructor whether the board is open."
        )
    if status != 204:
        raise LabError(
            _REFUSALS.get(status, f"The board answered with HTTP status {status}. {_OTHER_VERSION}")
        )


def _advice(error: Exception) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "Set SSL_CERT_FILE to a file with the certificate of the board's authority."
    return "Check the address, and ask your instructor whether the board is open."


@functools.cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a delivery."""
    return httpx.create_ssl_context()
