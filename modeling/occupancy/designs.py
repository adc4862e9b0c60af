"""What each occasion adds to its site's likelihood, under each survey design."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from idtrail.modeling.columns import UNKNOWN
from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.occupancy.occasions import Occasions
from idtrail.modeling.occupancy.spec import CERT, DET, FP, VER
from idtrail.modeling.occupancy.tallies import Ledger, Sparse, indicators


@dataclass(frozen=True)
class Cells:
    """Equal auto occasions of one site, sorted by site."""

    site: Ints
    det_row: Ints
    fp_row: Ints  # `UNKNOWN` in a model without false positives
    occasions: Floats
    detections: Floats


def tally(occasions: Occasions, row: Mapping[str, Ints], rows: int) -> tuple[Cells, Sparse, Sparse, Sparse]:
    """The cells, and `Tallies`' `pairs`, `if_empty` and `if_occupied`.

    `row` gives each process's row of the design, for each occasion that the process acts on.
    """
    is_auto, is_confirmation = ~occasions.is_verified, occasions.is_checked.any()
    count, site, detected = occasions.count, occasions.site, occasions.count * (occasions.detected > 0)
    fp_row = row.get(FP, np.full(len(row[DET]), UNKNOWN))
    keys, cell = distinct_columns(np.array([site[is_auto], row[DET], fp_row]))

    def total(counts: Floats) -> Floats:
        return np.asarray(np.bincount(cell, counts[is_auto]), dtype=np.float64)

    cells = Cells(keys[0], keys[1], keys[2], total(count), total(detected))
    pairs, pair = distinct_columns(keys[1:]) if is_confirmation else (keys[1:, :0], cell[:0])
    empty, occupied = (Ledger(occasions.site_names.height, rows, pairs.shape[1]) for _ in range(2))
    true = false = cells.detections
    if is_confirmation:
        # Here an occupied site has false observations too, and only a check tells them from true ones.
        true, seen = total(count * occasions.true_seen), total(count * occasions.false_seen)
        either = total(detected * ~occasions.is_checked)
        occupied.bernoulli(cells.site, cells.fp_row, seen, cells.occasions)
        occupied.either(cells.site, pair, either)
        false = seen + either
    occupied.bernoulli(cells.site, cells.det_row, true, cells.occasions)
    if FP in row:
        empty.bernoulli(cells.site, cells.fp_row, false, cells.occasions)
    if VER in row:
        occupied.bernoulli(site[~is_auto], row[VER], detected[~is_auto], count[~is_auto])
    if CERT in row:
        occupied.bernoulli(site[is_auto], row[CERT], (count * (occasions.detected == 2))[is_auto], detected[is_auto])
    return cells, indicators(pairs.T, rows), empty.counts, occupied.counts
