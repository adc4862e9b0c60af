"""How much more the labels vary from place to place than the ecological formula allows.

Records come in clusters, and no formula is right. Left alone, a fit bends its confusion rates to explain the
labels of unverified records, and on real bat calls did worse than believing the report. So where labels are
overdispersed, they count for less (a quasi-likelihood; Wedderburn 1974). What a verdict adds to its label
keeps its full weight.
"""

import numpy as np
from scipy import special

from idtrail.modeling.columns import UNKNOWN
from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.misclassification.arrays import BATCH_NUMBERS, NUMPY, Coefficients
from idtrail.modeling.misclassification.likelihood import label_probabilities, probabilities
from idtrail.modeling.misclassification.model import Model

_RECORDS_IN_A_BIN = 40
_BINS, _BINS_A_TERM = 64, 4
# A formula that is right is taken for a wrong one this often.
_FALSE_ALARM = 0.001
# A label rarer than this in a bin adds next to nothing to the deviance, and so no degree of freedom.
_FEWEST_EXPECTED = 0.5


def estimate_dispersion(model: Model, coefficients: Coefficients) -> float:
    """The labels' deviance per degree of freedom, in bins of the covariates, or 1 if that is within chance.

    The excess is scaled by the unreviewed share, since only those records can bend the rates.
    """
    records = model.records
    views = model.cells_of(np.flatnonzero(records.is_own & (records.count > 0)))
    cells, labels = views.admission, len(records.labels)
    terms = np.linalg.matrix_rank(cells.x @ cells.x.T)
    most = min(cells.count.sum() / _RECORDS_IN_A_BIN, max(_BINS, _BINS_A_TERM * terms))
    bins = _bins(cells.x, np.bincount(cells.x_index, cells.count), int(np.log2(max(most, 1))))[cells.x_index]
    observed, expected = np.zeros((2, bins.max() + 1, labels))
    np.add.at(observed, (bins, views.seen.event), cells.count)
    length = BATCH_NUMBERS // records.matches.size
    for number, block in enumerate(cells.blocks(length)):
        chances = np.einsum(
            "sc,skc,sck->ck",
            probabilities(NUMPY, coefficients["ecology"], block.x)[:, block.x_index],
            label_probabilities(NUMPY, coefficients, block)[..., block.z_index],
            block.admitted[:, block.event - labels],
        )
        counts = chances * (block.count / chances.sum(axis=1))[:, None]
        np.add.at(expected, bins[number * length :][:length], counts)
    deviance = 2 * special.rel_entr(observed, expected.clip(1e-12)).sum()
    common = expected > _FEWEST_EXPECTED
    freedom = (common.sum(axis=0) - terms).clip(0).sum() - max(len(common) - terms, 0)
    if freedom <= 0 or special.chdtrc(freedom, deviance) >= _FALSE_ALARM:
        return 1.0
    is_unreviewed = (records.state == UNKNOWN) & ~records.testimony.votes.any(axis=0)
    return float(1 + (deviance / freedom - 1) * np.average(is_unreviewed, weights=records.count * records.is_own))


def _bins(x: Floats, counts: Floats, depth: int) -> Ints:
    """Each column's bin, after halving the records `depth` times along whichever term varies most."""
    bins = np.zeros(len(counts), dtype=np.int64)
    for _ in range(depth):
        for members in [np.flatnonzero(bins == each) for each in np.unique(bins)]:
            values = x[x[:, members].var(axis=1).argmax(), members]
            middle = np.quantile(values, 0.5, weights=counts[members], method="inverted_cdf")
            bins[members] = 2 * bins[members] + (values >= middle if middle == values.max() else values > middle)
    return np.unique(bins, return_inverse=True)[1]
