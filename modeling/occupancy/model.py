"""One model bound to one table: the bridge between occasions, priors and the compiled graph."""

import itertools
from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy import sparse, special

from idtrail.errors import InputError
from idtrail.modeling.columns import UNKNOWN, as_codes
from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Family, Floats, Ints
from idtrail.modeling.occupancy.designs import tally
from idtrail.modeling.occupancy.occasions import read_occasions, rows_of
from idtrail.modeling.occupancy.predictors import Predictor, build_predictor
from idtrail.modeling.occupancy.spec import CERT, DET, FP, OCC, VER, OccupancySpec
from idtrail.modeling.occupancy.tallies import Sparse, Tallies, indicators

FAMILY = Family(
    "occupancy",
    module="idtrail.modeling.occupancy.graph",
    sources=(
        "idtrail.modeling.occupancy.likelihood",
        "idtrail.modeling.inference.placeholders",
        "idtrail.modeling.inference.sparse_product",
    ),
)
GAP, RECORDER_SD, SITE_SD = "gap", "sd(recorder)", "sd(site)"
# The scales of crywolf's half-normal priors.
_RECORDER_SD_SCALE, _SITE_SD_SCALE = 2.0, 1.0
_KNEES = {GAP: 0.7, RECORDER_SD: 2.0, SITE_SD: 0.0}
# Every draw of every effect is kept in memory.
_MOST_RECORDERS = 5000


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
        self.predictors[OCC], self.x, lacks = build_predictor(
            spec.formulas[OCC], occasions.site_covariates, self.is_surveyed.astype(np.float64)
        )
        self.sites_lacking, lacking, matrices = int(lacks.sum()), np.zeros(len(is_auto), dtype=np.bool_), {}
        for process, rows in self.uses.items():
            self.predictors[process], matrices[process], lacks = build_predictor(
                spec.formulas[process], rows_of(occasions.covariates, rows), occasions.count[rows]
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
        self._tally(matrices, recorder)
        self.prior = self._prior(recorder)

    def place(self, process: str, name: str) -> int:
        """Where the gap or an sd is among the values."""
        return self.coefficients + list(self.positives).index((process, name))

    def quantities(self, values: Floats) -> Floats:
        """Each draw's coefficients as their formulas have them, and then its values."""
        return np.hstack([values[:, : self.first_recorder] @ self.report.T, values])

    def draw_prior(self, rng: np.random.Generator) -> Floats:
        """One draw of the values."""
        mean, sd = self.prior.positive_mean, self.prior.positive_sd
        positives = mean - sd * special.ndtri(special.ndtr(mean / sd) * (1 - rng.random(len(mean))))
        recorders = rng.normal(0, positives[self.prior.recorder_sd_index])
        return np.concatenate([rng.normal(0, self.prior.sd), positives, recorders])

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
        self.size = self.first_recorder + len(self.recorders)
        # For each process, the matrix that takes the values before the recorders' to its coefficients.
        unit, ends = np.eye(self.first_recorder), itertools.pairwise(np.cumsum([0, *sizes]))
        self.picks = {process: unit[start:end] for process, (start, end) in zip(self.predictors, ends, strict=True)}
        if FP in self.picks:
            self.picks[FP] = np.vstack([self.picks[DET][0] - unit[self.place(FP, GAP)], self.picks[FP]])
        # The same for every process at once, and in the covariates' own units.
        self.report = np.vstack([self.predictors[process].report @ pick for process, pick in self.picks.items()])

    def _tally(self, matrices: dict[str, Floats], recorder: Ints) -> None:
        occasions = self.occasions
        parts: list[Sparse] = []
        self.row: dict[str, Ints] = {}
        for process, matrix in matrices.items():
            effect = np.where(recorder == UNKNOWN, UNKNOWN, self.first_recorder + recorder)
            distinct, index = distinct_columns(np.vstack([matrix, effect]) if process == DET else matrix)
            self.row[process] = sum(part.shape[0] for part in parts) + index
            effects = np.full((distinct.shape[1], 2), UNKNOWN)
            if process == DET:
                effects[:, 0] = distinct[-1]
            if (process, SITE_SD) in self.positives:
                effects[:, 1] = self.place(process, SITE_SD)
            logits = self._logits(process, distinct[: len(matrix)])
            parts.append(logits if (effects == UNKNOWN).all() else logits + indicators(effects, self.size))
        design = sparse.vstack(parts, format="csr")
        self.cells, pairs, if_empty, if_occupied = tally(occasions, self.row, design.shape[0])
        self.tallies = Tallies(
            occupancy=self._logits(OCC, self.x),
            design=design,
            pairs=pairs,
            if_empty=if_empty,
            if_occupied=if_occupied,
            is_site_sd=np.isin(np.arange(self.size), [self.place(*key) for key in self.positives if key[1] == SITE_SD]),
            is_certain=occasions.by_site(occasions.is_certain if FP in matrices else occasions.detected > 0) > 0,
            occasions=occasions.by_site(self.uses[DET]),
        )

    def _logits(self, process: str, matrix: Floats) -> Sparse:
        """What takes the values to the logits of these (term, row) covariates."""
        logits = sparse.csr_array(matrix.T @ self.picks[process])
        return sparse.csr_array((logits.data, logits.indices, logits.indptr), shape=(matrix.shape[1], self.size))

    def _prior(self, recorder: Ints) -> SimpleNamespace:
        means, sds = np.array(list(self.positives.values()), dtype=np.float64).reshape(-1, 2).T
        is_auto = self.uses[DET]
        detections = (self.occasions.count * (self.occasions.detected > 0))[is_auto]
        return SimpleNamespace(
            sd=np.concatenate([each.prior_sd[process == FP :] for process, each in self.predictors.items()]),
            knee=np.array([_KNEES[name] for _, name in self.positives]),
            tilt=np.array([self._tilt(process) if name == SITE_SD else 1.0 for process, name in self.positives]),
            positive_mean=means,
            positive_sd=sds,
            recorder_sd_index=np.array(
                [self.place(DET, RECORDER_SD) - self.coefficients for _ in self.recorders], np.int64
            ),
            # A detection holds 1 - p of information on a logit. A rough figure is enough.
            recorder_information=np.bincount(recorder + 1, detections / 2, len(self.recorders) + 1)[1:],
        )

    def _tilt(self, process: str) -> float:
        """About three over the smallest sd of a site effect that these data could tell from zero."""
        sites = len(self.is_surveyed)
        detections, trials = np.bincount(self.cells.site, self.cells.detections, sites), self.tallies.occasions
        seems_occupied = self.tallies.is_certain | (detections > trials * detections.sum() / trials.sum())
        information = detections[seems_occupied == (process == DET)].clip(max=10) / 2
        return float(3 * (1 + information @ information / 2) ** 0.25)
