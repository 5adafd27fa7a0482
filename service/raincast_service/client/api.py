"""One region of a running service, over HTTP."""

import json
import sys
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import quote

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from raincast_service.errors import RaincastError
from raincast_service.geo.grid import Grid


class Away(RaincastError):
    """The service cannot take any request just now."""


class Refused(RaincastError):
    """The service will not take this request."""


class Denied(RaincastError):
    """The service will take no request with this key."""

    def __str__(self) -> str:
        return f"{super().__str__()}. This command takes its key from RAINCAST_KEY"


ERRORS = dict.fromkeys((408, 429, 502, 503, 504), Away) | dict.fromkeys((401, 403), Denied)


class Client:
    """Tries again for `patience_seconds` while the service is away. Every request is safe to repeat."""

    def __init__(self, http: httpx.Client, region: str, patience_seconds: float) -> None:
        self._http = http
        self._path = f"/v1/regions/{quote(region, safe='')}"
        self._retrying = Retrying(
            retry=retry_if_exception_type(Away),
            wait=wait_exponential(0.5, max=10),
            stop=stop_after_delay(patience_seconds),
            before_sleep=_report,
            reraise=True,
        )

    def get(self, route: str) -> Any:
        return self._request("GET", route)

    def settings(self) -> dict[str, Any] | None:
        """None if there is no such region."""
        return self._request("GET", "", missing_ok=True)

    def configure(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Replaces every setting, and returns them as the service has understood them."""
        return self._request("PUT", "", json=settings)

    def add_places(self, collection: dict[str, Any], name_property: str | None = None) -> list[str]:
        """From a GeoJSON FeatureCollection. Returns their names."""
        return self._request(
            "POST",
            "/places",
            content=json.dumps(collection),  # which, unlike httpx, lets the service name what is not JSON
            headers={"Content-Type": "application/json"},
            params={"name_property": name_property} if name_property else {},
        )["places"]

    def add_readings(self, data: bytes) -> dict[str, Any]:
        """Of rain gauges, as CSV or JSON. Returns the receipt."""
        return self._request("POST", "/gauges", content=data)

    def grid(self) -> Grid | None:
        """None until the region has a scan."""
        reply = self._frames()
        return Grid.model_validate(reply["grid"]) if reply else None

    def scan_times(self) -> list[str]:
        reply = self._frames()
        return [frame["time"] for frame in reply["frames"]] if reply else []

    def _frames(self) -> Any:
        status = self._request("GET", "/status", missing_ok=True)  # which, unlike frames, is never behind
        return status and status["frames"] and self._request("GET", "/frames", missing_ok=True)

    def post(
        self,
        data: bytes,
        scan_time: datetime | None,
        *,
        if_new: bool = False,
        before: Callable[[], None] = lambda: None,
    ) -> dict[str, list[str]]:
        """`before` is called ahead of each try, because a service that was away may have come back empty."""
        params = {"time": scan_time.isoformat()} if scan_time else {}
        if if_new:
            params["if_new"] = "true"

        def attempt() -> dict[str, list[str]]:
            before()
            return self._once("POST", f"{self._path}/frames", content=data, params=params)

        return self._retrying(attempt)

    def wait(self) -> None:
        """Until a worker has forecast and scored everything sent so far."""
        while (status := self.get("/status"))["pending"]:
            self._retrying(self._once, "GET", "/readyz")
            time.sleep(0.05)
        if status["failure"]:
            raise Refused(f"its job was set aside: {status['failure']}")

    def _request(self, method: str, route: str, **options: Any) -> Any:
        return self._retrying(self._once, method, self._path + route, **options)

    def _once(self, method: str, path: str, *, missing_ok: bool = False, **options: Any) -> Any:
        try:
            reply = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise Away(f"no answer from {self._http.base_url.netloc.decode()} ({error})") from None
        if missing_ok and reply.status_code == 404:
            return None
        kind = reply.headers.get("content-type")
        if reply.is_success and kind == "application/json":
            return reply.json()
        detail = reply.json()["detail"] if kind == "application/problem+json" else reply.reason_phrase
        raise ERRORS.get(reply.status_code, Refused)(f"{reply.status_code}: {detail}")


def _report(state: RetryCallState) -> None:
    print(f"{state.outcome and state.outcome.exception()}; trying again", file=sys.stderr)
