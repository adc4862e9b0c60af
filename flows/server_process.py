"""A Prefect server as a child process: `server_process SOCKET FOLDER temporary|lasting`.

Prefect's own temporary server shares one database among all runs on a machine, and outlives a run that is
killed. This one has its own, and ends when its parent's pipe closes. Only a lasting one schedules, and has the UI.
"""

import os
import shutil
import socket
import sys
import threading


def main(descriptor: int, home: str, *, is_temporary: bool) -> None:
    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        if is_temporary:
            shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    listener = socket.socket(fileno=descriptor)
    origin = "http://{}:{}".format(*listener.getsockname())
    for name in [
        name for name in os.environ if name.startswith(("PREFECT_API_", "PREFECT_PROFILE", "PREFECT_SERVER_DATABASE"))
    ]:
        del os.environ[name]
    os.environ |= {
        "PREFECT_HOME": home,
        "PREFECT_UI_ENABLED": str(not is_temporary),
        "PREFECT_UI_API_URL": "/api",
        "PREFECT_UI_STATIC_DIRECTORY": f"{home}/ui",
        "PREFECT_API_BLOCKS_REGISTER_ON_START": str(not is_temporary),
        # By default any web page that is open on this machine could start runs.
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
    }

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=is_temporary, final=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], is_temporary=sys.argv[3] == "temporary")
