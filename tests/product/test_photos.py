"""478 real photos of eight look-alike birds, served by the stand-in and scored by the real flow.

Their photographers are not known, so the observers are simulated, and so are the reports and votes.
"""

import shutil

import numpy as np
import pytest

import idtrail
from support.photos import bird_photos, media_requests, photo, photo_study, photographed, serving
from support.records import write_lines
from support.workspaces import process, rows

pytestmark = pytest.mark.extended

OBSERVERS = 160
# The fit is not what is tested here, so it is a quick one.
STUDY = 'min_age_days = 0\nmodel = "constant"'
_BEST = """
    select arg_max(state, score) = any_value(verified_state), max(score)
    from study_scores join study_records using (study, record_id) group by record_id
"""


def records_of(species):
    """A tenth of the reports are drawn at random."""
    states, random = sorted(set(species)), np.random.default_rng(0)
    for n, name in enumerate(species, 1):
        reported = str(random.choice(states)) if random.random() < 0.1 else name
        yield photographed(n, states, reported, name, 1 + int(random.integers(OBSERVERS)), [photo(n)])


def accuracy_and_calibration_error(folder):
    is_hit, confidence = np.array(rows(folder, _BEST)).T
    assert len(is_hit) == 478
    bins = np.digitize(confidence, np.linspace(0.1, 0.9, 9))
    error = sum(abs((is_hit - confidence)[bins == each].sum()) for each in range(10)) / 478
    print(f"accuracy {is_hit.mean():.3f}, calibration error {error:.3f}")
    return is_hit.mean(), error


@pytest.mark.parametrize(
    ("scoring", "least"), [("", 0.85), ('backbone = "microsoft/resnet-50"', 0.72)], ids=["default", "cnn"]
)
def test_scores_are_accurate_and_calibrated_and_fall_to_chance_with_shuffled_labels(
    real_data, tmp_path, scoring, least
):
    species, files = zip(*bird_photos(real_data), strict=True)
    states = sorted(set(species))
    with serving(records_of(species), dict(enumerate(files, 1))) as (_, services):
        folder = photo_study(tmp_path / "birds", services, states, scoring=scoring, study=STUDY)
        result = process("-w", folder, "run")
        assert result.returncode == 0, result.stderr
        assert "478 fetched and 478 embedded now" in result.stdout
        accuracy, error = accuracy_and_calibration_error(folder)
        assert accuracy >= least
        assert error < 0.05
        assert rows(folder, "select accuracy, calibration_error from heads") == [pytest.approx((accuracy, error))]

        shuffled = photo_study(tmp_path / "shuffled", services, states, scoring=scoring, study=STUDY)
        shutil.copytree(folder / "cache", shuffled / "cache")
        labels = np.random.default_rng(1).permutation(species).tolist()
        idtrail.import_files(write_lines(tmp_path / "shuffled.jsonl", records_of(labels)), shuffled)
        assert "0 fetched and 0 embedded now" in idtrail.score(shuffled).lines[0]
        idtrail.publish(shuffled)
        assert len(media_requests(services)) == 478
        # Chance is an eighth, with a standard error of 0.015.
        assert accuracy_and_calibration_error(shuffled)[0] < 0.17
