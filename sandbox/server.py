"""Both services and a media host on loopback, a port each."""

import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from email.utils import format_datetime
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from idtrail.sandbox import gbif, inaturalist, media
from idtrail.sandbox.deviations import Deviations
from idtrail.sandbox.downloads import Downloads
from idtrail.sandbox.faults import Faults
from idtrail.sandbox.wire import Reply, Request, Service, Source


@dataclass
class Services:
    gbif_url: str
    inaturalist_url: str
    requests: list[Request]
    faults: Faults
    downloads: Downloads
    media_url: str
    # The files that the media host serves, by photo id. It starts with none.
    photos: dict[int, bytes]
    deviations: Deviations


@contextmanager
def serve(source: Source, *, tls: ssl.SSLContext | None = None) -> Iterator[Services]:
    """Serve a `World` or a `Recorded` as GBIF and iNaturalist until the block ends."""
    log: list[Request] = []
    faults, downloads, lock = Faults(), Downloads(source), threading.Lock()
    photos: dict[int, bytes] = {}
    deviations = Deviations()
    routes: dict[Service, Callable[[Request], Reply]] = {
        "gbif": partial(gbif.answer, source, downloads),
        "inaturalist": partial(inaturalist.answer, source),
        "media": partial(media.answer, photos),
    }

    def answer(request: Request) -> Reply:
        with lock:
            log.append(request)
            request.fault = faults.strike(request, source.now.date())
            reply = faults.refusal(request) or deviations.answer(request, routes[request.service])
            request.status = None if request.fault == "hang" else reply.status
            reply.headers["Date"] = format_datetime(source.now, usegmt=True)
            return reply

    with ExitStack() as stack:
        urls = {service: stack.enter_context(_Server(service, answer, faults, tls)).url for service in routes}
        yield Services(urls["gbif"], urls["inaturalist"], log, faults, downloads, urls["media"], photos, deviations)


class _Server(ThreadingTCPServer):
    request_queue_size = 64
    daemon_threads = True

    def __init__(
        self, service: Service, answer: Callable[[Request], Reply], faults: Faults, tls: ssl.SSLContext | None
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.service, self.answer, self.faults = service, answer, faults
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.closing = threading.Event()
        self.connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.closing.set()
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client that times out or is killed is no fault of ours.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        request = self._read()
        reply = self.server.answer(request)
        if request.fault in ("hang", "cut"):
            self.close_connection = True
        if request.fault == "hang":
            self.server.closing.wait(self.server.faults.hang_seconds)
            return
        self.send_response_only(reply.status)
        headers = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: len(reply.body) // 2] if request.fault == "cut" else reply.body)

    do_POST = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _read(self) -> Request:
        address = urlsplit(self.path)
        return Request(
            service=self.server.service,
            method=self.command,
            path=unquote(address.path),
            params=parse_qs(address.query),
            headers={name.title(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
            root=self.server.url,
        )
