"""One model bound to one table: the bridge between occasions, priors and the compiled graph."""

import itertools
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.columns import UNKNOWN, as_codes
from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Family, Floats, Ints
from idtrail.modeling.occupancy.occasions import read_occasions
from idtrail.modeling.occupancy.predictors import Predictor, build_predictor
from idtrail.modeling.occupancy.spec import CERT, DET, FP, OCC, VER, OccupancySpec
from idtrail.modeling.occupancy.tallies import EMPTY, OCCUPIED, Ledger, Rows, Tallies

FAMILY = Family(
    "occupancy",
    module="idtrail.modeling.occupancy.graph",
    sources=("idtrail.modeling.occupancy.likelihood", "idtrail.modeling.inference.placeholders"),
)
GAP, RECORDER_SD, SITE_SD = "gap", "sd(recorder)", "sd(site)"
# The scales of crywolf's half-normal priors.
_RECORDER_SD_SCALE, _SITE_SD_SCALE = 2.0, 1.0
# Every draw of every effect is kept in memory.
_MOST_RECORDERS = 5000


@dataclass(frozen=True)
class Cells:
    """Equal occasions of one site, sorted by site. `fp_row` is `UNKNOWN` where nothing can be false."""

    site: Ints
    row: Ints
    fp_row: Ints
    occasions: Floats
    detections: Floats


class Model:
    """Checks the table and prepares the arrays. It neither compiles nor samples.

    It lays out the values that `likelihood.py` describes. The false-positive intercept is not among them, being
    detection's less the gap.
    """

    def __init__(self, table: pl.DataFrame, spec: OccupancySpec) -> None:
        self.table, self.spec = table, spec
        self.occasions = occasions = read_occasions(table, spec)
        self.is_confirmation = bool(occasions.is_checked.any())
        self.is_surveyed = occasions.by_site() > 0
        is_auto = ~occasions.is_verified
        self.uses = {DET: is_auto, FP: is_auto, VER: ~is_auto, CERT: is_auto & occasions.is_three_state}
        self.uses = {process: rows for process, rows in self.uses.items() if process in spec.formulas and rows.any()}
        self.predictors: dict[str, Predictor] = {}
        self.predictors[OCC], x, lacks = build_predictor(
            spec.formulas[OCC], occasions.site_covariates, 1.0 * self.is_surveyed
        )
        self.sites_lacking, lacking, matrices = int(lacks.sum()), np.zeros(len(is_auto), dtype=np.bool_), {}
        for process, rows in self.uses.items():
            self.predictors[process], matrices[process], lacks = build_predictor(
                spec.formulas[process], occasions.covariates.filter(rows), occasions.count[rows]
            )
            lacking[rows] |= lacks
            if process in (DET, FP) and not self.predictors[process].has_intercept:
                raise InputError(
                    f'The formula "{spec.formulas[process]}" has no intercept, so detection could not be kept above '
                    "the false-positive rate. Remove the - 1 or the 0."
                )
        self.occasions_lacking = int(occasions.count[lacking].sum())
        self.recorders, recorder = self._recorders()
        self._lay_out()
        self.tallies = self._tally(x, matrices, recorder)
        self.prior = self._prior(recorder)

    def place(self, process: str, name: str) -> int:
        """Where the gap or an sd is among the values. One that the model lacks is at the zero."""
        keys = list(self.positives)
        return self.coefficients + keys.index((process, name)) if (process, name) in keys else self.size - 1

    def _recorders(self) -> tuple[list[str], Ints]:
        """Their names, and each auto row's. A row that names none is a typical recorder's."""
        is_auto, column = self.uses[DET], self.occasions.recorder
        names = [] if column is None else column.filter(is_auto).drop_nulls().unique().sort().to_list()
        if column is None or len(names) < 2:
            return [], np.full(is_auto.sum(), UNKNOWN)
        if len(names) > _MOST_RECORDERS:
            raise InputError(
                f"There are {len(names):,} recorders, and a fit can take {_MOST_RECORDERS:,}. "
                "Merge the rare ones, or turn their effect off."
            )
        return names, as_codes(column.filter(is_auto), names)

    def _lay_out(self) -> None:
        spec = self.spec
        wanted = (
            ((FP, GAP), FP in self.uses, spec.gap_mean, spec.gap_sd),
            ((DET, RECORDER_SD), self.recorders, 0, _RECORDER_SD_SCALE),
            ((DET, SITE_SD), spec.random_det, 0, _SITE_SD_SCALE),
            ((FP, SITE_SD), spec.random_fp, 0, _SITE_SD_SCALE),
        )
        self.positives = {key: (mean, sd) for key, is_wanted, mean, sd in wanted if is_wanted}
        sizes = [len(predictor.prior_sd) - (process == FP) for process, predictor in self.predictors.items()]
        self.coefficients = sum(sizes)
        self.first_recorder = self.coefficients + len(self.positives)
        self.size = self.first_recorder + len(self.recorders) + 1
        # For each process, the matrix that takes the values before the recorders' to its coefficients.
        unit, ends = np.eye(self.first_recorder), itertools.pairwise(np.cumsum([0, *sizes]))
        self.picks = {process: unit[start:end] for process, (start, end) in zip(self.predictors, ends, strict=True)}
        if FP in self.picks:
            self.picks[FP] = np.vstack([self.picks[DET][0] - unit[self.place(FP, GAP)], self.picks[FP]])

    def _tally(self, x: Floats, matrices: dict[str, Floats], recorder: Ints) -> Tallies:
        occasions, parts, row, size = self.occasions, [], {}, 0
        for process, matrix in matrices.items():
            effect = np.where(recorder == UNKNOWN, self.size - 1, self.first_recorder + recorder)
            distinct, index = distinct_columns(np.vstack([matrix, effect]) if process == DET else matrix)
            count = distinct.shape[1]
            effect = distinct[-1].astype(np.int64) if process == DET else np.full(count, self.size - 1)
            z = self.picks[process].T[len(x) :] @ distinct[: len(matrix)]
            parts.append((z, effect, np.full(count, self.place(process, SITE_SD))))
            row[process] = np.full(len(occasions.site), UNKNOWN)
            row[process][self.uses[process]] = size + index
            size += count
        self.row = row
        # A verified occasion is a cell with no false-positive row.
        none = np.full(len(occasions.site), UNKNOWN)
        keys, cell = distinct_columns(
            np.array([occasions.site, np.maximum(row[DET], row.get(VER, none)), row.get(FP, none)])
        )
        detected = occasions.count * (occasions.detected > 0)
        self.cells = cells = Cells(
            keys[0], keys[1], keys[2], np.bincount(cell, occasions.count), np.bincount(cell, detected)
        )
        self.is_auto_cell = np.bincount(cell, self.uses[DET]) > 0
        can_err = cells.fp_row != UNKNOWN
        pairs, pair = distinct_columns(keys[1:, can_err & self.is_confirmation])
        ledger = Ledger(len(self.is_surveyed), size, pairs.shape[1])
        true, false = cells.detections, cells.detections[can_err]
        site, fp_row, trials = cells.site[can_err], cells.fp_row[can_err], cells.occasions[can_err]
        if self.is_confirmation:
            true = np.where(can_err, np.bincount(cell, occasions.count * occasions.true_seen), true)
            seen = np.bincount(cell, occasions.count * occasions.false_seen)[can_err]
            either = np.bincount(cell, detected * ~occasions.is_checked)[can_err]
            ledger.bernoulli(OCCUPIED, site, fp_row, seen, trials)
            ledger.either(site, pair, either)
            false = seen + either
        ledger.bernoulli(OCCUPIED, cells.site, cells.row, true, cells.occasions)
        ledger.bernoulli(EMPTY, site, fp_row, false, trials)
        if CERT in row:
            rows = self.uses[CERT]
            certain = occasions.count * (occasions.detected == 2)
            ledger.bernoulli(OCCUPIED, occasions.site[rows], row[CERT][rows], certain[rows], detected[rows])
        z, effect, site_sd = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        is_certain = occasions.by_site(occasions.is_certain if FP in row else occasions.detected > 0) > 0
        rows_of_all = Rows(z, effect, site_sd, true_row=pairs[0], false_row=pairs[1])
        return Tallies(rows_of_all, x, ledger.counts, is_certain, occasions.by_site(self.uses[DET]))

    def _prior(self, recorder: Ints) -> SimpleNamespace:
        means, sds = np.array(list(self.positives.values()), dtype=np.float64).reshape(-1, 2).T
        is_auto = self.uses[DET]
        detections = (self.occasions.count * (self.occasions.detected > 0))[is_auto]
        return SimpleNamespace(
            sd=np.concatenate([each.prior_sd[process == FP :] for process, each in self.predictors.items()]),
            positive_mean=means,
            positive_sd=sds,
            recorder_sd_index=np.full(len(self.recorders), self.place(DET, RECORDER_SD) - self.coefficients),
            # A detection holds 1 - p of information on a logit. A rough figure is enough.
            recorder_information=np.bincount(recorder + 1, detections / 2, len(self.recorders) + 1)[1:],
        )
