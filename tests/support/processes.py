"""Starting, awaiting and stopping the processes that a test needs."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path


def own_environment(folder):
    """This one's, without any Prefect server, profile or telemetry setting."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "DO_NOT_TRACK"))}
    return kept | {"PREFECT_HOME": str(folder / "prefect"), "no_proxy": "127.0.0.1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def started(log, *arguments, **options):
    """Run Python in a process group of its own, which is killed at the end. The log is shown if the test fails."""
    line = [sys.executable, *map(str, arguments)]
    with (
        log.open("ab") as output,
        subprocess.Popen(line, stdout=output, stderr=output, start_new_session=True, **options) as child,
    ):
        try:
            yield child
        finally:
            # Some start groups of their own.
            for pid in [*descendants(child.pid), -child.pid]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            print(log.name, log.read_text()[-3_000:])


def eventually(condition, seconds=240):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return value


def is_alive(pid):
    """A zombie is not."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def descendants(pid):
    """Each process below this one, with its command line."""
    found = {}
    with suppress(FileNotFoundError, ProcessLookupError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                found |= {child: Path(f"/proc/{child}/cmdline").read_text()} | descendants(child)
    return found


def fit_processes(pid):
    return [each for each, line in descendants(pid).items() if "popen_loky_posix" in line]
