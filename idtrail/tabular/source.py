"""A stream of bytes that may be gzipped, or lie in a zip archive."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from idtrail.errors import InputError

GZIP, ZIP, PARQUET, OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
# Real downloads shrink 5 to 30 times.
MAX_EXPANSION = 1_000
_DAMAGE: tuple[Any, ...] = (EOFError, igzip.BadGzipFile, isal_zlib.error, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Source:
    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, unpacked. Damage met while the block reads it becomes an `InputError`."""
        try:
            with ExitStack() as stack:
                if self.member is None:
                    stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
                else:
                    stream = stack.enter_context(_open_member(self.path, self.member))
                if stream.peek(2)[:2] == GZIP:  # type: ignore[attr-defined]
                    stream = cast("IO[bytes]", stack.enter_context(igzip.IGzipFile(fileobj=stream)))  # type: ignore[no-untyped-call]
                yield stream
        except _DAMAGE as error:
            raise _damaged(self, error) from error
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            if error.filename != str(self.path):
                raise
            raise InputError(f"{self.path} cannot be read: {error.strerror}.") from error

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def members(self) -> list["Source"]:
        """The files in this zip archive, without the ones that macOS adds."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                entries = [entry for entry in archive.infolist() if entry.file_size]
        except zipfile.BadZipFile as error:
            raise _damaged(self, error) from error
        for entry in entries:
            if entry.flag_bits & 1:
                raise InputError(f"{self} needs a password. Unpack it, and import what it holds.")
            if entry.file_size > max(entry.compress_size * MAX_EXPANSION, 1 << 20):
                raise InputError(f"{self}: {entry.filename} expands over {MAX_EXPANSION} times, as no real data does.")
        return [Source(self.path, entry.filename) for entry in entries if not is_clutter(entry.filename)]

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name


def is_clutter(relative_path: str) -> bool:
    return any(part.startswith((".", "_")) for part in PurePosixPath(relative_path).parts)


@contextmanager
def _open_member(path: Path, member: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        try:
            stream = archive.open(member)
        except KeyError as error:
            raise InputError(f"{path} holds no {member}.") from error
        except NotImplementedError as error:
            raise InputError(f"{path}: {error}. Unpack it, and import what it holds.") from error
        if archive.getinfo(member).compress_type == zipfile.ZIP_DEFLATED:
            # ISA-L is two to ten times as fast as zlib, and zipfile has no setting for either function.
            zipfile.crc32 = isal_zlib.crc32  # type: ignore[attr-defined]
            stream._decompressor = isal_zlib.decompressobj(-15)  # type: ignore[attr-defined]
        with stream:
            yield stream


def _damaged(source: Source, error: Exception) -> InputError:
    return InputError(f"{source} is truncated or damaged ({error}). Download or copy it again.")
