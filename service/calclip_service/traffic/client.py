"""A client of the HTTP API that waits out a busy or starting service."""

import logging
import os
import time
from contextlib import closing
from typing import Any

import httpx

from calclip.errors import CalclipError, InvalidInput, Unauthorized, Unavailable

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 600  # a first start downloads its weights
RETRY_SECONDS = 0.5


class Client:
    """Sends CALCLIP_API_KEY if that is set. Threads may share one."""

    def __init__(self, url: str) -> None:
        self.url = url if "://" in url else f"http://{url}"
        key = os.environ.get("CALCLIP_API_KEY", "").strip()
        try:
            self._http = httpx.Client(
                base_url=self.url,
                headers={b"Authorization": f"Bearer {key}".encode()} if key else None,
                timeout=httpx.Timeout(PATIENCE_SECONDS, connect=10),
                trust_env=httpx.URL(self.url).host not in ("localhost", "127.0.0.1", "::1"),  # no proxy
            )
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{url!r} is not a URL ({error}). Example: http://localhost:8000.") from None
        self._has_waited = False

    @classmethod
    def open(cls, url: str) -> closing["Client"]:
        return closing(cls(url))

    def close(self) -> None:
        self._http.close()

    def models(self) -> dict[str, dict[str, Any]]:
        return {model["name"]: model for model in self.call("GET", "/models", "models")["models"]}

    def call(self, method: str, path: str, expected: str, **request: Any) -> dict[str, Any]:
        """The JSON reply, which has the field `expected`."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (reply := self._send(method, path, request)).status_code == 503 and time.monotonic() < deadline:
            if not self._has_waited:
                self._has_waited = True
                log.warning("The service is busy or starting. Waiting for it.")
            time.sleep(RETRY_SECONDS)
        if reply.status_code == 401:
            raise Unauthorized(f"{self.url} wants its API key. Set CALCLIP_API_KEY to it.")
        try:
            body: dict[str, Any] = reply.json()
            if expected in body:
                return body
            message = body["error"]["message"]
        except (ValueError, KeyError, TypeError):
            message = "That is no reply of calclip's. Check --url."
        raise CalclipError(f"{reply.url} answered {reply.status_code}. {message}")

    def _send(self, method: str, path: str, request: dict[str, Any]) -> httpx.Response:
        try:
            return self._http.request(method, path, **request)
        except httpx.RequestError as error:
            raise Unavailable(
                f"Cannot reach {self.url}: {error}. Start `calclip serve`, or check --url."
            ) from None
