"""Compiled families, kept in memory and across processes in the user's cache folder."""

import functools
import hashlib
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core import compiler, registry, runtime

from idtrail.errors import FitError
from idtrail.files import user_cache
from idtrail.modeling.inference.density import CompiledFamily, Family
from idtrail.modeling.version import fingerprint

logger = logging.getLogger(__name__)

_COMPILER = "idtrail.modeling.inference.compiler"
_COMPILER_PARTS = ("idtrail.modeling.inference.layout", "idtrail.modeling.inference.vector_math")
_COMPILER_LIBRARIES = ("llvmlite", "numba", "numpy", "pymc", "pytensor", "scipy")
_target = registry.cpu_target


def load_family(family: Family) -> tuple[CompiledFamily, float]:
    """The compiled family, and the seconds spent compiling it or waiting for another process to."""
    path = user_cache() / "models" / f"{family.name}-{_key(family)}.bin"
    seconds = 0.0
    if not _is_whole(path):
        started = time.perf_counter()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _is_whole(path):
                _compile(family, path)
        seconds = time.perf_counter() - started
    return _load(path), seconds


@functools.cache
def _key(family: Family) -> str:
    specs = [find_spec(module) for module in (_COMPILER, *_COMPILER_PARTS, family.module, *family.sources)]
    sources = [Path(spec.origin) for spec in specs if spec and spec.origin]
    # Machine code is specific to the processor, and a home folder may be shared between machines.
    machine = (sys.version, _target.target_context.codegen().magic_tuple())
    return fingerprint([Path(__file__), *sources], _COMPILER_LIBRARIES, repr(machine))


def _is_whole(path: Path) -> bool:
    """Damaged machine code would crash the process, so the file starts with a checksum."""
    content = path.read_bytes() if path.exists() else b""
    return content[:32] == hashlib.sha256(content[32:]).digest()


def _compile(family: Family, path: Path) -> None:
    logger.info("Compiling the %s model. This happens once, and takes about a minute.", family.name)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        # With a C compiler, PyTensor would spend half a minute on code that is never run.
        flags = "cxx=,floatX=float64,numba__cache=False,base_compiledir=."
        draft = Path(scratch, path.name)
        result = subprocess.run(
            [sys.executable, "-m", _COMPILER, family.module, draft],
            cwd=scratch,
            env=os.environ | {"PYTENSOR_FLAGS": flags},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
            raise FitError(
                f"The {family.name} model could not be compiled ({cause}). "
                "Check that 1 GB of memory is free, or reinstall idtrail."
            )
        content = draft.read_bytes()
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)


@functools.cache
def _load(path: Path) -> CompiledFamily:
    stored = pickle.loads(path.read_bytes()[32:])
    functions = {name: _link(stored.pop(name)) for name in ("logp", "logp_and_gradient")}
    return CompiledFamily(**stored, **functions)


def _link(machine_code: Any) -> Any:
    runtime.rtsys.initialize(_target.target_context)
    return compiler.CompileResult._rebuild(_target.target_context, *machine_code).entry_point
