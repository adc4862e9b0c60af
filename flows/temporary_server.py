"""A Prefect server for one run, as a child process: `temporary_server SOCKET FOLDER`.

Prefect's own temporary server shares one database among all runs on a machine, and outlives a run that is
killed. This one has its own, and ends when its parent's pipe closes.
"""

import os
import shutil
import socket
import sys
import threading


def main(descriptor: int, home: str) -> None:
    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    for name in [
        name for name in os.environ if name.startswith(("PREFECT_API_", "PREFECT_PROFILE", "PREFECT_SERVER_DATABASE"))
    ]:
        del os.environ[name]
    os.environ |= {
        "PREFECT_HOME": home,
        "PREFECT_UI_ENABLED": "false",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    }

    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error"))
    server.run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
