"""Whatever happens to the world and the connection, an incremental workspace agrees with a fresh pull."""

import contextlib
import os
import random

import polars as pl
import pytest

import idtrail
from idtrail.errors import ServiceError
from idtrail.ingest.pulling import mirror
from idtrail.sandbox import World, serve
from support.workspaces import configure, countries, refresh, settings_for, table, twin

SEEDS = int(os.environ.get("IDTRAIL_TEST_SEEDS", "2"))
IMPATIENT = "timeout_seconds = 0.5\nattempts = {attempts}"


# A region this small is reread whole by default, which would cover up any fault in the other means.
# So each of those is also tried alone, without the changes that it cannot see.
MEANS = {
    "rereading": (True, "", ()),
    "counts": (True, "reread_records = 0", ("silent_obscure", "swap_taxon")),
    "nightly pulls": (False, "", ("silent", "swap_taxon", "late_arrival", "reassign_gbif_id")),
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.extended) for seed in range(1, SEEDS))])
@pytest.mark.parametrize(
    "means", [each if each == "rereading" else pytest.param(each, marks=pytest.mark.extended) for each in MEANS]
)
def test_incremental_pulls_with_faults_agree_with_a_fresh_pull(workspace, tmp_path, monkeypatch, means, seed):
    reconcile, sync, unseen = MEANS[means]
    monkeypatch.setattr(mirror, "CHECKPOINT_ROWS", 150)
    draw = random.Random(seed)
    world = World(seed=seed, observations=1000, sites=3, visits=2)
    states = list(world.species)
    kinds = [kind for kind in world._mix(None) if not kind.startswith(unseen)]
    with serve(world) as services:
        services.faults.retry_after, services.faults.hang_seconds = 0, 0.7

        def settings(limits):
            study = f'target_group = "{world.target_group}"'
            return settings_for(
                services, states, countries("NO", "DK"), study=study, sync=sync, inaturalist=limits, gbif=limits
            )

        for night in range(6):
            # With two attempts, some pulls give up part-way.
            configure(workspace, settings(IMPATIENT.format(attempts=draw.choice([2, 8]))))
            services.faults.at_random(0.12, ("429", "500", "503", "cut", "cut", "hang"), seed=draw.randrange(1000))
            with contextlib.suppress(ServiceError):
                idtrail.pull(workspace)
            if draw.random() < 0.5:
                idtrail.publish(workspace)
            world.advance(
                days=draw.choice([1, 1, 9]), events=draw.randint(0, 120), kinds=kinds, export=draw.random() < 0.7
            )
            if night == 2 and seed % 2:
                world.swap_taxon(states[1], "Simularus novus")
        assert {request.fault for request in services.requests} >= {"429", "cut", "hang"}
        services.faults.clear()
        refresh(configure(workspace, settings("")), reconcile=reconcile)
        refresh(fresh := twin(workspace, tmp_path / "fresh"))

    assert table(workspace, "occurrences").equals(table(fresh, "occurrences"))
    assert (
        table(workspace, "photos")
        .join(table(fresh, "observations"), "observation_id", "semi")
        .equals(table(fresh, "photos"))
    )

    # The services no longer show deleted identifications, which we remember. Those alone may make a difference.
    identifications = table(workspace, "identifications")
    remembered = identifications.filter("is_deleted").select("observation_id")
    shown = table(fresh, "observations")
    extra = table(workspace, "observations").join(shown, "observation_id", "anti")
    assert extra.join(remembered, "observation_id", "anti").is_empty()
    assert table(workspace, "observations").join(extra, "observation_id", "anti").equals(shown)
    standing = identifications.filter(~pl.col("is_deleted")).join(extra, "observation_id", "anti")
    assert standing.equals(table(fresh, "identifications"))

    touched = table(workspace).join(remembered, "observation_id", "semi")
    experience = pl.col(r"^prior_.*$")

    def comparable(folder):
        records = table(folder).join(touched, "record_id", "anti")
        return records.with_columns(pl.when(~pl.col("observer").is_in(touched["observer"].implode())).then(experience))

    assert len(comparable(fresh)) > 500
    assert comparable(workspace).to_dicts() == comparable(fresh).to_dicts()
