"""Seeing where processes connect: through an audit hook in each, and a proxy that passes nothing on."""

import socketserver
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace


@contextmanager
def watched_network(folder):
    log, proxied = folder / "hosts.log", []

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            proxied.append(self.rfile.readline())

    with socketserver.TCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_address[1]}"
        environment = {"PYTHONPATH": str(Path(__file__).with_name("watch")), "WATCHED_HOSTS": str(log)}
        for name, value in {"http_proxy": address, "https_proxy": address, "no_proxy": ""}.items():
            environment |= {name: value, name.upper(): value}
        try:
            yield SimpleNamespace(
                environment=environment, proxied=proxied, hosts=lambda: set(log.read_text().splitlines())
            )
        finally:
            proxy.shutdown()
