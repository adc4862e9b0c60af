"""A Prefect server as a child process: `server_process SOCKET FOLDER temporary|lasting`.

Prefect's own temporary server shares one database among all runs on a machine, and outlives a run that is
killed. This one has its own, and ends when its parent's pipe closes. Only a lasting one schedules, and has the UI.
"""

import asyncio
import gc
import os
import shutil
import socket
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from idtrail.files import replacing, user_cache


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

    # Prefect's imports make much that lasts, and collecting among it would take a sixth of their time.
    gc.disable()
    if is_temporary:
        os.environ["PREFECT_API_DATABASE_MIGRATE_ON_START"] = "false"
        _make_empty_database(Path(home, "prefect.db"))

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=is_temporary, final=True)
    gc.freeze()
    gc.enable()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


def _make_empty_database(path: Path) -> None:
    """Prefect's migrations take seconds, so their result is kept for later runs where the cache can be written."""
    kept = user_cache() / f"prefect-{version('prefect')}.db"
    if kept.exists():
        shutil.copyfile(kept, path)
        return
    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())
    with suppress(OSError, sqlite3.OperationalError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept) as partial, closing(sqlite3.connect(path)) as db:
            db.execute("vacuum into ?", [str(partial)])


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], is_temporary=sys.argv[3] == "temporary")
