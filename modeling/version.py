"""Fingerprints of the code that makes a fit."""

import functools
import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

NUMERICAL_LIBRARIES = (
    *("arviz-stats", "formulaic", "llvmlite", "numba", "numpy"),
    *("nutpie", "pymc", "pytensor", "scipy"),
)


@functools.cache
def engine_version() -> str:
    """Changes whenever the modelling code or a numerical library does."""
    return fingerprint(sorted(Path(__file__).parent.rglob("*.py")), NUMERICAL_LIBRARIES)


def fingerprint(sources: Iterable[Path], libraries: Iterable[str], extra: str = "") -> str:
    parts = [*(path.read_text("utf-8") for path in sources), *map(version, libraries), extra]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]
