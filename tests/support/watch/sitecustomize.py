"""Loaded by every Python process that has this folder on its path. It logs each host, and refuses all but loopback."""

import os
import sys

ADDRESS_AT = {"socket.connect": 1, "socket.bind": 1, "socket.sendto": 1}


def watch(event, arguments):
    if event in ADDRESS_AT and isinstance(address := arguments[ADDRESS_AT[event]], tuple):
        host = address[0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    # urllib3 binds to ::1 to learn whether there is IPv6.
    host = "127.0.0.1" if host in ("::1", "localhost") else host
    with open(os.environ["WATCHED_HOSTS"], "a") as log:  # noqa: PTH123
        print(host or "(every interface)", file=log)
    if host != "127.0.0.1":
        raise OSError(f"{host} is not loopback")


sys.addaudithook(watch)
