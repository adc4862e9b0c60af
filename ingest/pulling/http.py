"""The paced, retrying session through which every request to a service goes."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import requests
import tenacity
import urllib3

from idtrail.errors import ServiceError
from idtrail.files import replacing
from idtrail.ingest.pulling.budget import Budget
from idtrail.progress import progress
from idtrail.settings.services import Service

type Params = Mapping[str, str | int | float | list[str]]

# A service that has never answered is more likely misnamed or down than busy.
ATTEMPTS_AT_FIRST_CONTACT = 3
MAX_WAIT_SECONDS = 300
# Throttling is counted by the minute, so it is waited out longer than other faults.
THROTTLED_WAIT_FACTOR = 5
# A proxy cannot reach these.
LOOPBACK = ("127.0.0.1", "::1", "localhost")


class RefusedError(ServiceError):
    """A service understood a request and refused it, so asking again would not help."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UnreachableError(ServiceError):
    """A service gave no usable reply in any attempt. `status` is that of its last reply, if it sent one."""

    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


class PauseError(UnreachableError):
    """A service asked to be left alone for longer than a run will wait."""


class _BusyError(Exception):
    def __init__(self, response: requests.Response) -> None:
        super().__init__(f"status {response.status_code}")
        self.response = response

    @property
    def is_long_pause(self) -> bool:
        return (self.asked_seconds or 0) > MAX_WAIT_SECONDS

    @property
    def asked_seconds(self) -> float | None:
        """How long the service asks to be left alone."""
        if (asked := self.response.headers.get("Retry-After", "")).isdecimal():
            return float(asked)
        now = _http_time(self.response.headers.get("Date", "")) or datetime.now(UTC)
        return (until - now).total_seconds() if (until := _http_time(asked)) else None


_PASSING = (_BusyError, requests.RequestException, msgspec.DecodeError)


class Client:
    def __init__(self, name: str, service: Service, contact: str, budget: Budget | None = None) -> None:
        self.name = name
        self.service = service
        self.budget = budget
        self.requests = 0
        # The service's own clock at its last reply. Cursors are in its time, not in this machine's.
        self.time = datetime.now(UTC)
        self._has_answered = False
        self._next_turn = 0.0
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"idtrail/{version('idtrail')}" + (f" ({contact})" if contact else "")

    def close(self) -> None:
        self._session.close()

    def get[T](self, path: str, params: Params, reply: type[T]) -> T:
        def decode(response: requests.Response) -> T:
            try:
                return msgspec.json.decode(response.content, type=reply, strict=False)
            except (msgspec.ValidationError, RecursionError) as error:
                raise ServiceError(f"{self.name}'s reply to {path} is not in the expected form: {error}.") from error

        return self.request("GET", path, decode, params=params)

    def download(self, path: str, to: Path) -> None:
        def save(response: requests.Response) -> None:
            size = int(response.headers.get("Content-Length", 0)) or None
            with (
                replacing(to) as partial,
                partial.open("wb") as file,
                progress(to.name, size, "bytes") as advance,
            ):
                for block in response.iter_content(1 << 20):
                    advance(file.write(block))

        to.parent.mkdir(parents=True, exist_ok=True)
        self.request("GET", path, save, stream=True)

    def request[T](self, method: str, path: str, read: Callable[[requests.Response], T], **options: Any) -> T:
        """Send a request and read its reply, trying again after faults that pass, cut replies among them."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PASSING), wait=self._wait, stop=self._stop, reraise=True
        )
        try:
            return retrying(lambda: self._attempt(method, path, read, options))
        except _PASSING as error:
            if isinstance(error, _BusyError) and error.is_long_pause:
                raise PauseError(
                    f"{self.name} asked for a pause of {(error.asked_seconds or 0) / 60:,.0f} minutes. "
                    "Run again after that.",
                    error.response.status_code,
                ) from error
            raise UnreachableError(
                f"{self.name} at {self.service.url} could not be reached: {_cause(error)}, "
                f"after {retrying.statistics['attempt_number']} attempts. "
                "Check the connection and the address, then run again.",
                error.response.status_code if isinstance(error, _BusyError) else None,
            ) from error

    def _attempt[T](self, method: str, path: str, read: Callable[[requests.Response], T], options: dict[str, Any]) -> T:
        if self.budget:
            self.budget.check()
        time.sleep(max(0.0, self._next_turn - time.monotonic()))
        self._next_turn = time.monotonic() + 60 / self.service.requests_per_minute
        if self._has_answered:
            self._count()
        url = self.service.url + path
        if (host := urlsplit(url).hostname) in LOOPBACK:
            options = options | {"proxies": {"no_proxy": host}}
        with self._session.request(method, url, timeout=self.service.timeout_seconds, **options) as response:
            if not self._has_answered:
                self._has_answered = True
                self._count()
            status = response.status_code
            if status in (408, 429) or status >= 500:
                raise _BusyError(response)
            if status >= 400:
                raise RefusedError(f"{self.name} refused {path} with status {status}: {_said(response)}", status)
            self.time = _http_time(response.headers.get("Date", "")) or datetime.now(UTC)
            return read(response)

    def _count(self) -> None:
        self.requests += 1
        if self.budget:
            self.budget.spend()

    def _wait(self, state: tenacity.RetryCallState) -> float:
        seconds: float = self.service.retry_seconds * 2 ** (state.attempt_number - 1)
        error = state.outcome and state.outcome.exception()
        if isinstance(error, _BusyError):
            if error.asked_seconds is not None:
                seconds = max(seconds, error.asked_seconds)
            elif error.response.status_code == 429:
                seconds *= THROTTLED_WAIT_FACTOR
        return min(seconds, MAX_WAIT_SECONDS)

    def _stop(self, state: tenacity.RetryCallState) -> bool:
        error = state.outcome and state.outcome.exception()
        if isinstance(error, _BusyError) and error.is_long_pause:
            return True
        is_absent = isinstance(error, requests.ConnectionError) and not self._has_answered
        return state.attempt_number >= self.service.attempts or (
            is_absent and state.attempt_number >= ATTEMPTS_AT_FIRST_CONTACT
        )


def client_for(url: str, contact: str) -> tuple[Client, str]:
    """A client for the host of any address, and the path to ask it for."""
    parts = urlsplit(url)
    root = f"{parts.scheme}://{parts.netloc}"
    return Client("The file server", Service(url=root, requests_per_minute=60), contact), url.removeprefix(root)


def _http_time(text: str) -> datetime | None:
    try:
        return parsedate_to_datetime(text).replace(tzinfo=UTC)
    except ValueError:
        return None


def _cause(error: BaseException) -> str:
    if isinstance(error, _BusyError):
        return f"it kept answering with {error}"
    if isinstance(error, requests.Timeout):
        return "it timed out"
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate could not be verified"
    if isinstance(error, requests.ConnectionError):
        reason = getattr(error.args[0], "reason", None) if error.args else None
        is_unknown = isinstance(reason, urllib3.exceptions.NameResolutionError)
        return "its name could not be resolved" if is_unknown else "the connection failed"
    if isinstance(error, requests.exceptions.InvalidURL | requests.TooManyRedirects):
        return "its address leads nowhere"
    return "its replies were cut short or were not JSON"


def _said(response: requests.Response) -> str:
    """A refusal's text: plain from GBIF, and in one of two JSON forms from iNaturalist."""
    try:
        body = response.json()
        text = body.get("error") or "; ".join(str(fault["message"]) for fault in body["errors"])
    except ValueError, AttributeError, KeyError, TypeError:
        text = response.text
    return " ".join(str(text).split())[:300]
