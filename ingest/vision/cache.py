"""Photos and their embeddings, kept by photo id in one SQLite file. It names no photographer."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idtrail.errors import WorkspaceError

FILE = "photos.sqlite"
# A photo that was missing or unusable is asked for again after this long.
RETRY_DAYS = 7

_SCHEMA = """
    pragma secure_delete = on;
    create table if not exists photos (
        photo_id integer primary key, url text, licence text, fetched_at real, fault text
    );
    create table if not exists files (photo_id integer primary key, content blob);
    create table if not exists embeddings (
        photo_id integer, backbone text, vector blob, primary key (photo_id, backbone)
    );
"""


@contextmanager
def photo_cache(folder: Path) -> Iterator[PhotoCache]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / FILE)) as db:
            db.executescript(_SCHEMA)
            yield PhotoCache(db)
    except sqlite3.DatabaseError as error:
        raise WorkspaceError(
            f"{folder / FILE} could not be used: {error}. If it is damaged, delete it: photos are fetched again."
        ) from error


class PhotoCache:
    """Each call that writes is a transaction, so a run that is killed keeps what it had done."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def tried(self) -> pl.DataFrame:
        """Every photo that was asked for. `fault` is null for those that are here."""
        rows = self._db.execute(
            "select photo_id, fault, fault is not null and fetched_at < ? from photos",
            [time.time() - 86_400 * RETRY_DAYS],
        )
        return pl.DataFrame(list(rows), {"photo_id": pl.Int64, "fault": pl.String, "is_due": pl.Boolean}, orient="row")

    def add_photo(self, photo_id: int, url: str, licence: str | None, content: bytes | str) -> None:
        """`content` is the file, or what is wrong with it."""
        fault = content if isinstance(content, str) else None
        with self._db:
            self._db.execute("replace into photos values (?, ?, ?, ?, ?)", [photo_id, url, licence, time.time(), fault])
            if not fault:
                self._db.execute("replace into files values (?, ?)", [photo_id, content])

    def any_address_under(self, root: str) -> str | None:
        """That of the latest photo to have arrived from there."""
        sql = "select url from photos where fault is null and instr(url, ?) = 1 order by fetched_at desc limit 1"
        return next((str(url) for (url,) in self._db.execute(sql, [f"{root}/"])), None)

    def file(self, photo_id: int) -> bytes:
        return bytes(self._db.execute("select content from files where photo_id = ?", [photo_id]).fetchone()[0])

    def embedded(self, backbone: str) -> set[int]:
        return {row[0] for row in self._db.execute("select photo_id from embeddings where backbone = ?", [backbone])}

    def add_embeddings(self, backbone: str, results: Iterable[tuple[int, NDArray[np.float16] | str]]) -> None:
        """Each is a photo's vector, or what is wrong with its file."""
        with self._db:
            for photo_id, result in results:
                if isinstance(result, str):
                    self._db.execute("update photos set fault = ? where photo_id = ?", [result, photo_id])
                    self._db.execute("delete from files where photo_id = ?", [photo_id])
                else:
                    vector = result.astype("<f2").tobytes()
                    self._db.execute("replace into embeddings values (?, ?, ?)", [photo_id, backbone, vector])

    def mean_embedding(self, backbone: str, photo_ids: Iterable[int]) -> NDArray[np.float32]:
        sql = "select vector from embeddings where photo_id = ? and backbone = ?"
        vectors = [np.frombuffer(self._db.execute(sql, [each, backbone]).fetchone()[0], "<f2") for each in photo_ids]
        return np.asarray(np.mean(vectors, axis=0, dtype=np.float32))

    def remove(self, photo_ids: Iterable[int]) -> None:
        """Erase all that is kept of these photos. SQLite overwrites it."""
        rows = [[photo_id] for photo_id in photo_ids]
        with self._db:
            for table in ("photos", "files", "embeddings"):
                self._db.executemany(f"delete from {table} where photo_id = ?", rows)
