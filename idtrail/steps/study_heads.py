"""A study's heads: trained when they are due, frozen in between, and scoring each record whose photos changed."""

import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from idtrail.digest import digest
from idtrail.ingest.vision.cache import PhotoCache
from idtrail.ingest.vision.checkpoint import Backbone
from idtrail.ingest.vision.discriminant import Array
from idtrail.ingest.vision.heads import MIN_STATE_RECORDS, UNVERIFIED, Codes, Heads, Records, judge, train_heads
from idtrail.modeling.spec import OTHER
from idtrail.progress import progress
from idtrail.steps.analyses.fit_scores import FOLDS, observer_folds
from idtrail.steps.querying import query
from idtrail.store.kind import TIME
from idtrail.store.kinds import HEADS, PHOTO_SCORES
from idtrail.store.reading import read_stored
from idtrail.store.transaction import transaction
from idtrail.workspace import Workspace

# Heads stay frozen for weeks, so none is trained while more than this share of the photos is still to come.
MAX_OUTSTANDING = 0.1
CHUNK_RECORDS = 5_000

_RECORDS = """
    select distinct observation_id, observer, reported_label, verified_state, left_out is null as is_mature
    from study_records join verifications using (record_id)
    where study = ? and coalesce(left_out, 'too_young') = 'too_young' and observer is not null
    order by md5(observation_id::varchar)
"""


class StudyHeads:
    def __init__(self, workspace: Workspace, name: str, photos: pl.DataFrame, cache: PhotoCache) -> None:
        """`photos` are the study's, with `skipped` null for those that are embedded."""
        self._workspace, self._name, self._cache = workspace, name, cache
        self._study = workspace.settings.studies[name]
        self._states = [*sorted(self._study.states), OTHER]
        self._awaited = photos.filter(skipped="not fetched yet")
        self._outstanding = len(self._awaited)
        usable = photos.filter(pl.col("skipped").is_null())
        self._is_complete = self._outstanding <= MAX_OUTSTANDING * (len(usable) + self._outstanding)
        albums = usable.group_by("observation_id").agg(photo_ids=pl.col("photo_id").unique().sort())
        records = query(_RECORDS, workspace, [name]).join(albums, on="observation_id", maintain_order="left")
        self._records = records.with_columns(observer_folds(records, self._study))
        stored = read_stored(workspace, PHOTO_SCORES).filter(study=name).drop("scores").sort("scored_at").collect()
        self._earlier = stored.unique("observation_id", keep="last").drop_nulls("classifier_version")

    def score(self, backbone: Backbone | None, *, retrain: bool) -> list[str]:
        """Commit new heads together with the scores that changed, and say what was done."""
        if self._records.is_empty() or backbone is None:
            if not self._outstanding:
                self._commit(self._withdrawn(self._records), None)
            return []
        self._backbone = backbone.fingerprint
        lines = []
        head = self._frozen()
        new = None
        if retrain or (self._is_complete and (head is None or self._is_due(head))):
            head = (new := self._train()) or head
        if head is None:
            self._commit(self._withdrawn(self._records.clear()), None)
            return [f"{self._name}: no photo is scored yet. {self._why_no_head(retrain)}"]
        heads = Heads.from_bytes(head["parameters"])
        scorable = self._records.filter(heads.has_head(self._records["fold"].to_numpy()))
        changed = scorable.with_columns(
            classifier=pl.lit(head["classifier"]), classifier_version=pl.lit(head["classifier_version"])
        ).join(self._earlier, on=["observation_id", "classifier_version", "fold", "photo_ids"], how="anti")
        if not new:
            # After a cache is lost, a record keeps its scores until all its photos are back.
            changed = changed.join(
                self._earlier.join(self._awaited, on="observation_id"), on="observation_id", how="anti"
            )
        scores = self._predict(heads, changed)
        if new:
            verified = changed["is_mature"] & changed["verified_state"].is_not_null()
            if verified.any():
                new |= judge(scores[verified.to_numpy()], self._codes(changed.filter(verified)))
            lines += self._describe(new)
        listed = [
            pl.struct(name=pl.lit(state), score=pl.Series(each))
            for state, each in zip(self._states, scores.T, strict=True)
        ]
        rows = changed.with_columns(scores=pl.concat_list(listed))
        self._commit(
            pl.concat(
                [rows, self._withdrawn(scorable).join(self._awaited, on="observation_id", how="anti")], how="diagonal"
            ),
            new,
        )
        lines.append(f"{self._name}: {len(scorable):,} records have photo scores, {len(changed):,} of them new.")
        if headless := len(self._records) - len(scorable):
            lines.append(f"{self._name}: {headless:,} have none, since other observers have too few verified records.")
        return lines

    @property
    def _recipe(self) -> str:
        return digest([self._backbone, self._states, self._study.seed, FOLDS])

    def _frozen(self) -> dict[str, Any] | None:
        """The latest heads, if they still fit the study, and no record that they saw has moved to another fold."""
        stored = read_stored(self._workspace, HEADS).filter(study=self._name, recipe=self._recipe)
        if (latest := stored.top_k(1, by="trained_at").collect()).is_empty():
            return None
        now = query("select observation_id, observer from verifications", self._workspace)
        seen = latest["trained_on"][0].struct.unnest().join(now, on="observation_id")
        return None if (seen["fold"] != observer_folds(seen, self._study)).any() else latest.row(0, named=True)

    def _is_due(self, head: dict[str, Any]) -> bool:
        age: timedelta = datetime.now(UTC) - head["trained_at"]
        return age / timedelta(days=1) >= self._workspace.settings.scoring.retrain_days

    def _train(self) -> dict[str, Any] | None:
        mature = self._records.filter("is_mature")
        reports, observers = mature.select(pl.col("reported_label", "observer").rank("dense").cast(pl.Int64))
        records = Records(self._codes(mature), reports.to_numpy(), observers.to_numpy(), *_folds_and_counts(mature))
        with progress(f"Training the heads of {self._name}", FOLDS, "folds") as advance:
            heads = train_heads(records, lambda rows: self._features(mature[rows]), len(self._states), FOLDS, advance)
        if heads is None:
            return None
        now, is_learnt = datetime.now(UTC), heads.is_learnt[heads.has_head(np.arange(FOLDS))].all(axis=0)
        return {
            "study": self._name,
            "classifier": self._workspace.settings.scoring.backbone,
            "classifier_version": f"{now:%Y%m%d}-{uuid.uuid4().hex[:6]}",
            "trained_at": now,
            "recipe": self._recipe,
            "parameters": heads.to_bytes(),
            "trained_on": mature.drop_nulls("verified_state").select("observation_id", "fold").to_dicts(),
            "unlearnt_states": [state for state, learnt in zip(self._states, is_learnt, strict=True) if not learnt],
        }

    def _predict(self, heads: Heads, records: pl.DataFrame) -> Array:
        parts = [np.zeros((0, len(self._states)))]
        with progress(f"Scoring {self._name}", len(records)) as advance:
            for chunk in records.iter_slices(CHUNK_RECORDS):
                parts.append(heads.predict(self._features(chunk), *_folds_and_counts(chunk)))
                advance(len(chunk))
        return np.concatenate(parts)

    def _features(self, records: pl.DataFrame) -> Array:
        albums = records["photo_ids"].to_list()
        return np.array([self._cache.mean_embedding(self._backbone, album) for album in albums], np.float64)

    def _codes(self, records: pl.DataFrame) -> Codes:
        codes = {state: code for code, state in enumerate(self._states)}
        return records["verified_state"].replace_strict(codes, default=UNVERIFIED, return_dtype=pl.Int64).to_numpy()

    def _withdrawn(self, scorable: pl.DataFrame) -> pl.DataFrame:
        """Records that had scores and have lost their photos, or left the study."""
        return self._earlier.join(scorable, on="observation_id", how="anti").select("observation_id")

    def _commit(self, rows: pl.DataFrame, head: dict[str, Any] | None) -> None:
        if rows.is_empty() and head is None:
            return
        rows = rows.select(name for name in rows.columns if name in PHOTO_SCORES.columns)
        with transaction(self._workspace) as staged:
            stamp = {"study": pl.lit(self._name), "scored_at": pl.lit(datetime.now(UTC), TIME)}
            staged.add(PHOTO_SCORES, rows.with_columns(**stamp))
            if head:
                staged.add(HEADS, pl.DataFrame([head], HEADS.columns))
            with staged.committing():
                pass

    def _why_no_head(self, was_forced: bool) -> str:
        if not (self._is_complete or was_forced):
            return f"Training waits for {self._outstanding:,} more photos; `idtrail score --retrain` does not."
        verified = self._records.filter("is_mature")["verified_state"].count()
        return (
            f"Its {verified:,} verified records with photos are too few to train on: "
            f"it takes about {4 * MIN_STATE_RECORDS} each of two states, from several observers."
        )

    def _describe(self, head: dict[str, Any]) -> list[str]:
        lines = [f"{self._name}: trained heads {head['classifier_version']} on {len(head['trained_on']):,} records."]
        if "accuracy" in head:
            lines[0] += (
                " On unseen observers: accuracy {accuracy:.1%}, calibration error {calibration_error:.3f}.".format(
                    **head
                )
            )
        if unlearnt := [state for state in head["unlearnt_states"] if state != OTHER]:
            lines.append(f"{self._name}: too few verified photos to learn {', '.join(unlearnt)}.")
        return lines


def _folds_and_counts(records: pl.DataFrame) -> tuple[Codes, Codes]:
    return records["fold"].to_numpy(), records["photo_ids"].list.len().cast(pl.Int64).to_numpy()
