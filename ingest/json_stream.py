"""Typed objects from a JSON array or sequence of any size, in bounded memory."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
import numpy as np

from idtrail.errors import InputError
from idtrail.tabular.source import Source

# Small enough for the scan to stay in the processor's cache.
BLOCK_BYTES = 1 << 18
# A page of 200 full iNaturalist records is about 7 MB.
MAX_OBJECT_BYTES = 256 << 20


def is_json(head: bytes) -> bool:
    text = head.removeprefix(codecs.BOM_UTF8).translate(None, b"\0\xff\xfe")
    return re.match(rb'\s*(\[\s*[{\]]|\{\s*["}])', text) is not None


def json_objects[T](source: Source, kind: type[T]) -> Iterator[T]:
    """The top-level objects of a file. One that is not a `kind` raises `msgspec.ValidationError`."""
    # PowerShell's `>` writes UTF-16.
    encoding = "utf_16" if source.head(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf_8"
    try:
        yield from _decode(partial(next, source.utf8_blocks(BLOCK_BYTES, encoding), b""), kind, source)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeError) as error:
        # The decoder's offset counts from the start of a block, which tells the user nothing.
        cause = "it ends within a record" if "truncated" in str(error) else re.sub(r" \(byte \d+\)", "", str(error))
        raise InputError(f"{source} is truncated or damaged: {cause}. Download or copy it again.") from error
    except RecursionError as error:
        raise InputError(f"{source} nests far deeper than any real record does.") from error


def _decode[T](read: Callable[[], bytes], kind: type[T], source: Source) -> Iterator[T]:
    first = read().lstrip()
    if first.startswith(b"["):
        decode = msgspec.json.Decoder(list[kind], strict=False).decode  # type: ignore[valid-type]
        for number, piece in enumerate(_pieces(first, read, source)):
            yield from decode(piece)[number > 0 :]
    else:
        decode_lines = msgspec.json.Decoder(kind, strict=False).decode_lines
        for piece in _pieces(first, read, source):
            yield from decode_lines(piece)


def _pieces(block: bytes, read: Callable[[], bytes], source: Source) -> Iterator[bytes]:
    """Cut the text after whole top-level objects, into pieces that are JSON in themselves.

    The rest of an array starts with a comma, so each piece after its first begins with an empty object.
    """
    is_array = block.startswith(b"[")
    opening, closing = (b"[{}", b"]") if is_array else (b"", b"")
    # One object to a line is the common case, and needs no scan.
    last_end = _last_line_break if not is_array and _last_line_break(block) else ObjectEnds().last_in
    pending: list[bytes | memoryview] = []
    while block:
        if end := last_end(block):
            yield b"".join([*pending, memoryview(block)[:end], closing])
            pending = [opening]
        pending.append(block[end:])
        if len(pending) * BLOCK_BYTES > MAX_OBJECT_BYTES:
            raise InputError(
                f"{source} holds a single JSON object of over {MAX_OBJECT_BYTES >> 20} MB. "
                "Save the records as an array, or one to a line."
            )
        block = read()
    yield b"".join(pending)


def _last_line_break(block: bytes) -> int:
    """A brace that starts a line, after one that ends a line with no comma, starts a top-level object."""
    end = len(block)
    while (end := block.rfind(b"\n{", 0, end)) >= 0:
        if block[max(end - 8, 0) : end].rstrip().endswith(b"}"):
            return end
    return 0


class ObjectEnds:
    """Finds where top-level objects end in JSON that arrives in blocks. Braces within strings do not count."""

    def __init__(self) -> None:
        self._depth = 0
        self._in_string = 0
        self._is_escaped = False

    def last_in(self, block: bytes) -> int:
        """The offset just past the last top-level object that ends in this block, or 0."""
        text = np.frombuffer(block, np.uint8)
        is_quote = text == ord('"')
        escaped = 0 if self._is_escaped else -1
        is_quote[:1] &= not self._is_escaped
        for backslash in np.flatnonzero(text == ord("\\")).tolist():
            if backslash != escaped:
                escaped = backslash + 1
                is_quote[escaped : escaped + 1] = False
        self._is_escaped = escaped == len(text)

        # The two braces are two apart. NumPy does this sum several times as fast as an `or` of two comparisons.
        braces = np.flatnonzero((text - ord("{")) | 2 == 2)
        # Whether an odd number of quotes lies before each brace, and before the end of the block.
        between = np.bitwise_xor.reduceat(
            np.concatenate([[False], is_quote, [False]]).view(np.uint8), np.append(0, braces + 1)
        )
        in_string = np.bitwise_xor.accumulate(between) ^ self._in_string
        self._in_string = int(in_string[-1])
        braces = braces[in_string[:-1] == 0]
        depth = self._depth + np.cumsum(np.where(text[braces] == ord("{"), 1, -1))
        if len(depth):
            self._depth = int(depth[-1])
        ends = braces[depth == 0]
        return int(ends[-1]) + 1 if len(ends) else 0
