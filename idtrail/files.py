"""Writing files so that a reader, or a crash, never meets half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block ends without an error."""
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.partial.{path.name}")
    try:
        yield partial
        move_durably(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move_durably(source: Path, target: Path) -> None:
    """Rename a file or a folder such that a power cut leaves it whole, or not there at all."""
    for part in [*source.rglob("*"), source] if source.is_dir() else [source]:
        _flush(part)
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
    _flush(target.parent)


def user_cache() -> Path:
    """The folder for what this machine makes once, whatever the workspace. It is safe to delete."""
    return Path(os.environ.get("IDTRAIL_CACHE_DIR") or platformdirs.user_cache_dir("idtrail")).absolute()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
