"""A stream of bytes that may be gzipped, or lie in a zip archive."""

import codecs
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from idtrail.errors import InputError

GZIP, ZIP, PARQUET, OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
# Real downloads shrink 5 to 30 times. A small file may shrink any amount.
MAX_EXPANSION, ALWAYS_UNPACKED_BYTES = 250, 16 << 20
MAX_WHOLE_BYTES = 2 << 30
_DAMAGE: tuple[Any, ...] = (
    *(EOFError, igzip.BadGzipFile, isal_zlib.error),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError),
)
# What macOS, Windows, Office, Hadoop and Spark leave beside data.
_CLUTTER = re.compile(
    r"(?i)(\.|~\$|__MACOSX$|_(SUCCESS|temporary|(common_)?metadata)$|_(started|committed)_|thumbs\.db$|desktop\.ini$)"
)


@dataclass(frozen=True)
class Source:
    path: Path
    member: str | None = None
    # Shared by an archive's members, or each would read its list of files again.
    archive: zipfile.ZipFile | None = field(default=None, compare=False, repr=False)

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
                    archive = self.archive or stack.enter_context(Source(self.path)._as_archive())
                    stream = stack.enter_context(self._open_member(archive, self.member))
                if stream.peek(2)[:2] == GZIP:  # type: ignore[attr-defined]
                    stream = cast("IO[bytes]", stack.enter_context(_Gunzipped(stream, self)))
                yield stream
        except _DAMAGE as error:
            raise _damaged(self, error) from error
        except OSError as error:
            if error.errno is None:  # As bzip2 tells of damage.
                raise _damaged(self, error) from error
            if error.filename != str(self.path):
                raise
            raise InputError(f"{self.path} cannot be read: {error.strerror}.") from error

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def utf8_blocks(self, size: int, encoding: str = "utf_8") -> Iterator[bytes]:
        """Text in blocks, without a byte-order mark. UTF-8 is passed on unchecked."""
        with self.open() as stream:
            if encoding == "utf_8":
                blocks = iter(partial(stream.read, size), b"")
            else:
                blocks = map(str.encode, iter(partial(io.TextIOWrapper(stream, encoding, newline="").read, size), ""))
            yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
            yield from blocks

    def seekable(self) -> Path | io.BytesIO:
        """The file itself, or its content in memory if it is packed."""
        with self.open() as stream:
            if isinstance(stream, io.BufferedReader):
                return self.path
            content = io.BytesIO()
            while block := stream.read(1 << 20):
                content.write(block)
                self.check_size(content.tell())
        content.seek(0)
        return content

    def check_size(self, size: int | None = None) -> None:
        """Refuse what is too large to hold in memory whole: by default, going by its size on disk."""
        if (self.path.stat().st_size if size is None else size) > MAX_WHOLE_BYTES:
            raise InputError(
                f"{self} holds over {MAX_WHOLE_BYTES >> 30} GB, which is too much to read whole. "
                "Split it, or keep only what is needed."
            )

    def members(self) -> list[Source]:
        """The files in this zip archive, without clutter."""
        archive = self._as_archive()
        names = [entry.filename for entry in archive.infolist() if entry.file_size and entry.filename]
        return [Source(self.path, name, archive) for name in names if not is_clutter(name)]

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    def _as_archive(self) -> zipfile.ZipFile:
        try:
            archive = zipfile.ZipFile(self.seekable())
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise _damaged(self, error) from error
        if any(entry.flag_bits & 1 for entry in archive.infolist()):
            raise InputError(f"{self} needs a password. Unpack it, and import what it holds.")
        _check_expansion(self, sum(entry.file_size for entry in archive.infolist()), self.path.stat().st_size)
        return archive

    def _open_member(self, archive: zipfile.ZipFile, member: str) -> IO[bytes]:
        try:
            stream = archive.open(member)
        except KeyError as error:
            raise InputError(f"{self.path} holds no {member}.") from error
        except NotImplementedError as error:
            raise InputError(f"{self.path}: {error}. Unpack it, and import what it holds.") from error
        except (OSError, ValueError) as error:
            raise _damaged(self, error) from error
        if archive.getinfo(member).compress_type == zipfile.ZIP_DEFLATED:
            # ISA-L is two to ten times as fast as zlib, and zipfile has no setting for either function.
            zipfile.crc32 = isal_zlib.crc32  # type: ignore[attr-defined]
            stream._decompressor = isal_zlib.decompressobj(-15)  # type: ignore[attr-defined]
        return stream


def is_clutter(relative_path: str) -> bool:
    return any(map(_CLUTTER.match, PurePosixPath(relative_path).parts))


class _Gunzipped(igzip.IGzipFile):
    """gzip does not state its size beforehand, so the expansion is watched as it is read."""

    def __init__(self, packed: IO[bytes], source: Source) -> None:
        super().__init__(fileobj=packed, mode="rb")  # type: ignore[no-untyped-call]
        self._packed, self._source, self._on_disk = packed, source, source.path.stat().st_size
        self._unpacked = 0

    def read(self, size: int | None = -1) -> bytes:
        return self._counted(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._counted(super().read1(size))

    def _counted(self, block: bytes) -> bytes:
        self._unpacked += len(block)
        _check_expansion(self._source, self._unpacked, min(self._packed.tell(), self._on_disk))
        return block


def _check_expansion(source: Source, unpacked: int, packed: int) -> None:
    if unpacked > max(packed * MAX_EXPANSION, ALWAYS_UNPACKED_BYTES):
        raise InputError(
            f"{source} expands over {MAX_EXPANSION} times, as no real data does. If you trust it, unpack it yourself."
        )


def _damaged(source: Source, error: Exception) -> InputError:
    return InputError(f"{source} is truncated or damaged ({error}). Download or copy it again.")
