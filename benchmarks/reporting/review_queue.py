"""Errors that a review queue finds in simulated worlds, beside two simpler lists of the same size.

python -m benchmarks.reporting.review_queue [WORLDS [SIZE]]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import idtrail
from idtrail.sandbox import World


def main(worlds=10, size=50):
    print("Simulated data\n| List | Errors found | Times a random sample's |")
    found = []
    for seed in range(int(worlds)):
        with tempfile.TemporaryDirectory() as folder:
            world = World(seed=seed, sites=1, visits=1)
            workspace = imported(world, Path(folder))
            without_fit = errors_found(world, workspace, int(size))["queue"]
            idtrail.refit(workspace)
            found.append(errors_found(world, workspace, int(size)) | {"queue, with no fit": without_fit})
    means = pl.DataFrame(found).mean().row(0, named=True)
    for name, errors in means.items():
        print(f"| {name} | {errors:.1f} | {errors / means['random']:.1f} |")


def imported(world, folder, more=""):
    regions = "".join(f"[regions.{region.country}]\nplace = {region.place_id}\n" for region in world.regions)
    codes = json.dumps([region.country for region in world.regions])
    study = f"[studies.simulated]\nstates = {json.dumps(world.species)}\nregions = {codes}\n"
    workspace = idtrail.Workspace.create(folder, f"simulated = true\n{regions}{study}{more}")
    idtrail.import_files(world.write_api_json(folder / "world.json"), workspace)
    return workspace


def errors_found(world, workspace, size):
    """An error is a present name that the true species does not lie in. The simple lists count at their mean.

    The queue has its default audit. The random sample is of the queue's own candidates.
    """
    doubts = idtrail.query("from doubts join verifications using (record_id)", workspace)
    doubts = doubts.join(world.truth().select("observation_id", "true_name"), on="observation_id")
    inside = idtrail.query(
        "select species.name, taxa.name || if(taxa.rank = 'complex', ' complex', '') from taxa as species "
        "join taxa on list_contains(list_append(species.ancestor_ids, species.taxon_id), taxa.taxon_id)",
        workspace,
    )
    pairs = set(inside.rows())
    wrong = np.array([pair not in pairs for pair in doubts.select("true_name", "present_name").rows()])
    disputed = (doubts["outcome"] == "disputed").to_numpy()
    listed = min(size, disputed.sum())
    queued = doubts["record_id"].is_in(idtrail.review(workspace=workspace, size=size)["record_id"].implode())
    return {
        "queue": wrong[queued.to_numpy()].sum(),
        "disputed first": listed * wrong[disputed].mean() + (size - listed) * wrong[~disputed].mean(),
        "random": size * wrong.mean(),
    }


if __name__ == "__main__":
    main(*sys.argv[1:])
