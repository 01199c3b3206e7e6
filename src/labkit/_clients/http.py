"""HTTP to one of the stack's own services."""

from typing import Any, NoReturn

import httpx

from labkit._errors import StackError
from labkit._polling import ticks
from labkit._stack.stack import Stack


def explain_outage(stack: Stack, service: str, error: Exception) -> NoReturn:
    """Raise an error that names the service that died, which need not be the one that was asked."""
    # A runtime takes a moment to notice a death.
    for _ in ticks(3, every=0.5):
        stack.require_running()
    raise StackError(
        f"The {service} service does not answer ({error}). It may be starting, or have been "
        "restarted. Run `./labctl up`, then run the lab's set-up cell again."
    ) from None


class ServiceHttp:
    def __init__(self, stack: Stack, service: str) -> None:
        self._stack, self._service = stack, service
        self.url = f"http://127.0.0.1:{stack.runtime.port(service)}"
        self._client = httpx.Client(
            base_url=self.url,
            timeout=120,
            # Loopback never goes through the user's proxy.
            trust_env=False,
            # A reused connection can be closed by the server just as a request is sent.
            limits=httpx.Limits(keepalive_expiry=2),
        )

    def send(self, method: str, path: str, *, token: str = "", **options: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            return self._client.request(method, path, headers=headers, **options)
        except httpx.TransportError as error:
            explain_outage(self._stack, self._service, error)

    def body(self, response: httpx.Response) -> Any:
        """The JSON of a response that had to succeed."""
        if response.is_error:
            self._stack.require_running()
            raise StackError(
                f"The {self._service} service answered {response.status_code} to "
                f"{response.request.method} {response.url.path}: {response.text[:500]}\n"
                f"See `./labctl logs {self._service}`."
            )
        return response.json() if response.content else None
