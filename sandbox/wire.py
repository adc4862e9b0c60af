"""What the routes take and give, free of sockets."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol

import msgspec

from idtrail.sandbox.geography import Region
from idtrail.sandbox.index import Index
from idtrail.sandbox.occurrences import Occurrence
from idtrail.sandbox.taxonomy import Taxonomy

Service = Literal["gbif", "inaturalist", "media"]


class Source(Protocol):
    """What the services show: a `World` or a `Recorded`."""

    now: datetime
    taxonomy: Taxonomy

    @property
    def places(self) -> Sequence[Region]: ...

    def index(self) -> Index: ...

    def occurrences(self) -> list[Occurrence]: ...


@dataclass
class Request:
    service: Service
    method: str
    path: str
    params: dict[str, list[str]]
    headers: dict[str, str]  # names in Title-Case
    body: bytes = b""
    root: str = ""
    status: int | None = None
    fault: str | None = None

    def get(self, name: str, default: str = "") -> str:
        return self.params.get(name, [default])[-1]

    def visible[Row](self, rows: list[Row], key: Callable[[Row], int]) -> list[Row]:
        """The rows that a faulty index still shows: none, or always the same tenth."""
        if self.fault == "empty":
            return []
        return [row for row in rows if key(row) % 10 == 3] if self.fault == "shrunk" else rows


@dataclass
class Reply:
    status: int
    body: bytes = b""
    content_type: str = "text/plain"
    headers: dict[str, str] = field(default_factory=dict)


class RefusedError(Exception):
    """Ends a route. Each service gives the message its own shape."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


Route = tuple[str, str, Callable[..., Reply]]  # method, path pattern, function of the request and the groups


def dispatch(routes: Iterable[Route], request: Request) -> Reply:
    for method, pattern, route in routes:
        if method == request.method and (match := re.fullmatch(f"{pattern}/?", request.path)):
            return route(request, *match.groups())
    raise RefusedError(404, "Not found")


def json_reply(content: Any, status: int = 200) -> Reply:
    return Reply(status, msgspec.json.encode(content), "application/json")
