import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from arviz_stats.base import array_stats

from idtrail.errors import FitError
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.density import Density, Family
from idtrail.modeling.inference.diagnostics import diagnose
from idtrail.modeling.inference.draws import Draws
from idtrail.modeling.inference.importance import importance_sample
from idtrail.modeling.inference.mode import Gaussian
from idtrail.modeling.inference.pareto import smooth
from idtrail.modeling.inference.posterior import Alternative, sample_posterior

DRAWS = 4000
LOAD = """
import logging, sys
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.density import Family
logging.basicConfig(level="INFO", stream=sys.stdout)
load_family(Family("toy", "toy_model"))
assert not {"pymc", "pytensor"} & set(sys.modules)
"""


def start_loading(folder):
    env = os.environ | {"IDTRAIL_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, "-c", LOAD], env=env, cwd=folder, **pipes)


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    """A folder in which two processes loaded the toy family at once from cold, and what they printed."""
    folder = tmp_path_factory.mktemp("toy")
    shutil.copy(Path(__file__).with_name("toy_model.py"), folder)
    processes = [start_loading(folder), start_loading(folder)]
    return folder, "".join(map(output_of, processes))


@pytest.fixture
def toy(raced, monkeypatch):
    monkeypatch.setenv("IDTRAIL_CACHE_DIR", str(raced[0] / "cache"))
    monkeypatch.syspath_prepend(raced[0])
    family, seconds = load_family(Family("toy", "toy_model"))
    assert seconds == 0

    def toy(means, sds=(1, 1), masses=(0.5, 0.5), log_prior=0.0):
        data = {"means": means, "sds": sds, "masses": masses, "spread": [0.5]}
        start = {"x": np.zeros(1), "s_log__": np.zeros(1)}
        density = Density(family, [{name: np.array(value) for name, value in data.items()}], start)
        return Alternative(density, lambda points: points, log_prior)

    return toy


def test_two_cold_processes_compile_once_and_say_one_line(raced):
    (line,) = raced[1].splitlines()
    assert "Compiling the toy model" in line
    assert output_of(start_loading(raced[0])) == ""


@pytest.mark.parametrize("changed", ["toy_model.py", "cache/models/*.bin"])
@pytest.mark.extended
def test_changed_source_or_damaged_cache_is_compiled_afresh(raced, tmp_path, changed):
    folder = shutil.copytree(raced[0], tmp_path / "copy")
    (path,) = folder.glob(changed)
    path.write_bytes(path.read_bytes()[:-1])
    assert "Compiling" in output_of(start_loading(folder))


def test_failed_compile_is_one_message_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("IDTRAIL_CACHE_DIR", str(tmp_path))
    with pytest.raises(FitError, match=r"could not be compiled .*build_model"):
        load_family(Family("broken", "idtrail.errors"))
    assert {path.suffix for path in (tmp_path / "models").iterdir()} <= {".lock"}


@pytest.mark.parametrize(("force_nuts", "method"), [(False, "importance"), (True, "nuts")])
def test_alternatives_are_weighed_by_prior_and_evidence(toy, force_nuts, method):
    skewed = toy((0, 1), sds=(1, 1.5), masses=(2, 1))
    distant = toy((10, 10), masses=(0.25, 0.25), log_prior=np.log(2))
    posterior = sample_posterior([skewed, distant], seed=0, force_nuts=force_nuts)

    assert (posterior.diagnostics.method, posterior.diagnostics.problem) == (method, None)
    np.testing.assert_allclose(posterior.probabilities, [0.75, 0.25], atol=0.015)
    x, log_s = posterior.values[posterior.source == 0].T
    assert (x.mean(), x.std()) == pytest.approx((1 / 3, np.sqrt(2 / 3 + 3.25 / 3 - 1 / 9)), abs=0.08)
    assert (log_s.mean(), log_s.std()) == pytest.approx((0, 0.5), abs=0.04)


@pytest.mark.parametrize("force_nuts", [False, True])
def test_the_seed_decides_the_draws(toy, force_nuts):
    first, again, other = (sample_posterior([toy((0, 1))], seed, force_nuts=force_nuts).values for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_proposal_far_too_narrow_is_refused(toy):
    wide = toy((0, 0), sds=(1e6, 1e6))
    proposal = Gaussian(np.zeros(2), np.diag([1, 0.5]))
    assert importance_sample(wide.density, proposal, wide.quantities, DRAWS, np.random.default_rng(0)) is None


def test_separate_modes_move_to_nuts_and_are_reported(toy):
    diagnostics = sample_posterior([toy((-4, 4), sds=(0.3, 0.3))], seed=0).diagnostics
    assert diagnostics.method == "nuts"
    assert "chains disagree" in diagnostics.problem


def test_repeated_draws_and_divergences_fail_the_verdict():
    values = np.random.default_rng(0).normal(size=(DRAWS, 1))
    origin = np.arange(DRAWS) % 100
    repeated = diagnose([(1.0, Draws("importance", values[origin], 0, 0, origin, 0.1))])
    assert repeated.min_ess == pytest.approx(100)
    assert "effective sample size" in repeated.problem
    assert "diverged" in diagnose([(1.0, Draws("nuts", values, 0, 0, divergences=1))]).problem


@pytest.mark.parametrize("spread", [0.3, 1.5, 4])
def test_pareto_smoothing_agrees_with_arviz(spread):
    log_ratios = np.random.default_rng(0).normal(0, spread, (3, 1000))
    weights, pareto_k = smooth(log_ratios)
    # ArviZ takes log likelihoods, which are the ratios' negatives.
    log_weights, expected_k = array_stats.psislw(-log_ratios)
    np.testing.assert_allclose(pareto_k, expected_k, atol=1e-6)
    np.testing.assert_allclose(weights, np.exp(log_weights), rtol=1e-6)


def test_equal_weights_pass_and_a_single_weight_fails():
    assert smooth(np.zeros(1000))[1] == 0
    assert smooth(np.array([0, *[-np.inf] * 999]))[1] == np.inf


def test_the_vectorised_exp_and_log_agree_with_numpy():
    from idtrail.modeling.inference import vector_math

    rng = np.random.default_rng(0)
    powers = np.array([*rng.uniform(-700, 700, 2000), *rng.normal(size=2000), 0, -1e300, np.inf, -np.inf, np.nan])
    values = np.array([*np.exp(powers), -1, 1 + 1e-12])
    np.testing.assert_allclose([vector_math.exp(x) for x in powers], np.exp(powers), rtol=2e-14)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose([vector_math.log(x) for x in values], np.log(values), rtol=2e-14)
