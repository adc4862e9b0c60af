"""The store as a pull sees it: what is already held, and checkpoints that add only what is new."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, cast

import duckdb
import msgspec
import polars as pl

from idtrail.store.erasure import Erasure, with_positions
from idtrail.store.kind import TIME, Kind
from idtrail.store.kinds import LOOKUPS, TOMBSTONES
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.store.reading import define_views, newest, reading
from idtrail.store.tombstones import Tombstones
from idtrail.store.transaction import Transaction, transaction
from idtrail.workspace import Workspace

# About half a minute of iNaturalist pages, which is the most that a kill can cost.
CHECKPOINT_ROWS = 5_000


@contextmanager
def mirroring(workspace: Workspace) -> Iterator[Mirror]:
    with transaction(workspace) as staged, reading(workspace, workspace.manifest(), staged.scratch) as db:
        yield Mirror(staged, db)


class Mirror:
    def __init__(self, staged: Transaction, db: duckdb.DuckDBPyConnection) -> None:
        self.scratch = staged.scratch
        self.pseudonyms = Pseudonyms(staged.workspace.pseudonym_key())
        self.tombstones = Tombstones(staged.workspace)
        self._erasure = Erasure(self.tombstones)
        self.stored: Counter[str] = Counter()
        self._staged = staged
        self._db = db
        self._waiting: dict[str, tuple[Kind, list[pl.DataFrame]]] = {}
        self._saved_cursors: dict[str, Any] = staged.workspace.manifest().cursors
        self._cursors: dict[str, msgspec.Struct] = {}
        self._answers: dict[str, str] = dict(db.sql(f"select question, answer from {newest(LOOKUPS)}").fetchall())

    def cursor[C: msgspec.Struct](self, name: str, kind: type[C]) -> C:
        """A cursor to edit in place. Each checkpoint saves it, so move it only after keeping its rows."""
        saved = with_positions(self._saved_cursors.get(name, {}), self.tombstones.unseal)
        return cast("C", self._cursors.setdefault(name, msgspec.convert(saved, kind)))

    def recall[T](self, question: str, kind: type[T], ask: Callable[[], T]) -> T:
        """The stored answer to a question, which is asked only if there is none."""
        if question not in self._answers:
            self.remember(question, ask())
        return msgspec.json.decode(self._answers[question], type=kind)

    def remember(self, question: str, answer: object) -> None:
        self._answers[question] = msgspec.json.encode(answer).decode()
        self.keep(LOOKUPS, pl.DataFrame({"question": [question], "answer": [self._answers[question]]}))

    def keep(self, kind: Kind, rows: pl.DataFrame) -> None:
        """Hold rows for the next checkpoint, as fetched now. Those of erased people go no further."""
        if rows.is_empty():
            return
        stamps = {"fetched_at": pl.lit(datetime.now(UTC), TIME), "is_imported": pl.lit(False)}
        rows = rows.with_columns(stamp.alias(name) for name, stamp in stamps.items() if name in kind.columns)
        rows = kind.conform(rows)
        if self.tombstones:
            self.tombstones.learn(rows)
            rows = self._erasure(rows)
        if len(rows):
            self._waiting.setdefault(kind.name, (kind, []))[1].append(rows)

    def query(self, sql: str, **tables: pl.DataFrame) -> pl.DataFrame:
        """Query the `stored_<kind>` views as of the last checkpoint, and any frames given by name."""
        for name, table in tables.items():
            self._db.register(name, table.to_arrow())
        return cast("pl.DataFrame", self._db.sql(sql).pl())

    def checkpoint_if_due(self, rows: int = 0) -> None:
        if any(sum(map(len, frames)) >= (rows or CHECKPOINT_ROWS) for _, frames in self._waiting.values()):
            self.checkpoint()

    def checkpoint(self) -> None:
        """Commit the new rows together with the cursors. With neither, nothing is written."""
        fresh = [(kind, self._unseen(kind, pl.concat(frames))) for kind, frames in self._waiting.values()]
        fresh.append((TOMBSTONES, self.tombstones.take_new()))
        self._waiting = {}
        cursors = {name: msgspec.json.decode(msgspec.json.encode(cursor)) for name, cursor in self._cursors.items()}
        cursors = self._erasure.of_cursors(cursors)
        moved = {name: cursor for name, cursor in cursors.items() if cursor != self._saved_cursors.get(name, {})}
        if not moved and all(rows.is_empty() for _, rows in fresh):
            return
        for kind, rows in fresh:
            self._staged.add(kind, rows)
            self.stored[kind.name] += len(rows)
        with self._staged.committing() as manifest:
            manifest.cursors |= moved
        self._saved_cursors = manifest.cursors
        define_views(self._db, self._staged.workspace, manifest, [kind for kind, rows in fresh if len(rows)])

    def _unseen(self, kind: Kind, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows that say something other than their key's newest stored version does."""
        if not kind.key:
            return rows
        key = ", ".join(kind.key)
        content = ", ".join(f'"{name}"' for name in kind.content)
        held = newest(kind, f"(from stored_{kind.name} semi join pulled using ({key}))")
        return self.query(
            f"""
            with versions as (
                select *, row({content}) as content, false as is_pulled from {held}
                union all by name
                select *, row({content}) as content, true as is_pulled from pulled
            )
            select * exclude (content, is_pulled) from versions
            qualify is_pulled and content is distinct from
                lag(content) over (partition by {key} order by is_pulled, fetched_at)
            """,
            pulled=rows,
        )
