"""GBIF's download life cycle: https://techdocs.gbif.org/en/data-use/api-downloads."""

from base64 import b64encode
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec

from idtrail.sandbox import archives
from idtrail.sandbox.checklists import BACKBONE, Checklist
from idtrail.sandbox.occurrences import gbif_time
from idtrail.sandbox.predicates import compile_predicate
from idtrail.sandbox.wire import RefusedError, Reply, Request, Route, Source, json_reply

_FORMATS = {"DWCA": archives.darwin_core, "SIMPLE_CSV": archives.simple_csv}
_UNFINISHED = ("PREPARING", "RUNNING", "SUSPENDED")
_REUSED_FOR = timedelta(hours=48)
_KEPT_FOR = timedelta(days=183)


@dataclass
class Download:
    key: str
    request: dict[str, Any]
    created: datetime
    records: int
    datasets: int
    archive: bytes  # the index as it stood at the request
    status: str = "PREPARING"
    polls: int = 0


class Downloads:
    """The one account's downloads. Tests may set the attributes, and a download's `status`."""

    def __init__(self, source: Source) -> None:
        self.user, self.password = "simulated-user", "simulated-password"
        self.polls = 2  # how many polls find a download unfinished
        self.outcome = "SUCCEEDED"  # or FAILED, KILLED
        self.most_running = 3
        self.by_key: dict[str, Download] = {}
        self._source = source

    def routes(self) -> list[Route]:
        return [
            ("POST", "/v1/occurrence/download/request", self._request),
            ("GET", r"/v1/occurrence/download/request/([\w-]+)(?:\.zip)?", self._redirect),
            ("DELETE", r"/v1/occurrence/download/request/([\w-]+)", self._cancel),
            ("GET", r"/v1/occurrence/download/([\w-]+)", self._poll),
            ("GET", r"/files/([\w-]+)\.zip", self._file),
        ]

    def _request(self, request: Request) -> Reply:
        self._authenticate(request)
        try:
            asked = {"format": "SIMPLE_CSV"} | msgspec.json.decode(request.body, type=dict[str, Any])
        except msgspec.MsgspecError as error:
            raise RefusedError(400, f"Invalid request: {error}") from None
        if str(asked["format"]) not in _FORMATS:
            raise RefusedError(400, f"Only {', '.join(_FORMATS)} are simulated, not {asked['format']}")
        download = self._reusable(asked) or self._start(asked, request)
        # The bare key is labelled as JSON, which it is not.
        return Reply(201, download.key.encode(), "application/json")

    def _reusable(self, asked: dict[str, Any]) -> Download | None:
        """The comparison ignores the request's own `checklistKey`, as the real one does."""
        for download in self.by_key.values():
            is_same = all(download.request.get(name) == asked.get(name) for name in ("format", "predicate"))
            is_recent = self._source.now - download.created < _REUSED_FOR
            if is_same and is_recent and download.status in (*_UNFINISHED, "SUCCEEDED"):
                return download
        return None

    def _start(self, asked: dict[str, Any], request: Request) -> Download:
        source = self._source
        test = compile_predicate(asked.get("predicate") or {"type": "and", "predicates": []}, source.taxonomy)
        if sum(each.status in _UNFINISHED for each in self.by_key.values()) >= self.most_running:
            raise RefusedError(420, "A download limitation is exceeded: too many simultaneous downloads")
        rows = request.visible(list(filter(test, source.occurrences())), lambda each: each.key)
        key = f"{len(self.by_key) + 1:07d}-{source.now:%y%m%d%H%M%S}000"
        checklist = Checklist(asked.get("checklistKey", BACKBONE), source.taxonomy)
        datasets = len({each.record.dataset_key for each in rows})
        archive = _FORMATS[asked["format"]](rows, checklist, key)
        self.by_key[key] = Download(key, asked, source.now, len(rows), datasets, archive)
        return self.by_key[key]

    def _poll(self, request: Request, key: str) -> Reply:
        download = self._find(key)
        download.polls += 1
        if download.status in _UNFINISHED and download.polls > self.polls:
            download.status = self.outcome
        elif download.status == "PREPARING" and download.polls > 1:
            download.status = "RUNNING"
        is_done = download.status in ("SUCCEEDED", "FILE_ERASED")
        return json_reply(
            {
                "key": key,
                **({"doi": archives.download_doi(key)} if is_done else {}),
                "license": "http://creativecommons.org/licenses/by-nc/4.0/legalcode" if is_done else "unspecified",
                "request": download.request,
                "created": gbif_time(download.created),
                "modified": gbif_time(download.created),
                "eraseAfter": gbif_time(download.created + _KEPT_FOR),
                "status": download.status,
                "downloadLink": f"{request.root}/v1/occurrence/download/request/{key}.zip",
                "size": len(download.archive) if is_done else 0,
                "totalRecords": download.records,
                "numberDatasets": download.datasets if is_done else 0,
            }
        )

    def _redirect(self, request: Request, key: str) -> Reply:
        return Reply(302, headers={"Location": f"{request.root}/files/{self._finished(key).key}.zip"})

    def _file(self, request: Request, key: str) -> Reply:
        return Reply(200, self._finished(key).archive, "application/zip")

    def _cancel(self, request: Request, key: str) -> Reply:
        self._authenticate(request)
        if (download := self._find(key)).status in _UNFINISHED:
            download.status = "CANCELLED"
        return Reply(204)

    def _finished(self, key: str) -> Download:
        download = self._find(key)
        if download.status == "FILE_ERASED":
            raise RefusedError(410, "This download was erased")
        if download.status != "SUCCEEDED":
            raise RefusedError(404, "This download has no file")
        return download

    def _find(self, key: str) -> Download:
        if key not in self.by_key:
            raise RefusedError(404, "Download was not found")
        download = self.by_key[key]
        if download.status == "SUCCEEDED" and self._source.now > download.created + _KEPT_FOR:
            download.status = "FILE_ERASED"
        return download

    def _authenticate(self, request: Request) -> None:
        login = b64encode(f"{self.user}:{self.password}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {login}":
            raise RefusedError(401, "Failed to authenticate user")
