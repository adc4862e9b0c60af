"""Coverage of the true error rate in simulated worlds whose records a fallible community verifies.

python -m benchmarks.modeling.worlds FOLDER [WORLDS [FIRST_SEED]]

Each world goes through import and linking. One of its regions, in turn, is fitted as a study would fit it.
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl

import idtrail
from idtrail import modeling
from idtrail.sandbox import World

RECORDS = """
select
    observation_id, region, reported_label as reported, verified_state as verified, experience,
    array_to_string(votes, '|') as votes, revised_label as revised, revised_alone
from study_records join verifications using (record_id)
where left_out is null
"""
REGIONS = ("NO", "DK", "FI")


def main(folder, worlds=100, first_seed=0):
    jobs = [{"seed": seed, "folder": folder} for seed in range(int(first_seed), int(first_seed) + int(worlds))]
    with modeling.local_workers() as executor:
        fits = modeling.run_replicates(fit_world, jobs, Path(folder, "fits"), executor)
    summary = fits.group_by("model", maintain_order=True).agg(
        pl.len(),
        pl.col("converged").sum(),
        pl.col("expected", "realised").is_between("lower", "upper").sum().name.prefix("covers_"),
        pl.col("expected", "mean", "log_loss", "seconds").mean(),
        width=(pl.col("upper") - pl.col("lower")).mean(),
        nuts=pl.col("method").str.contains("nuts").sum(),
    )
    print("Simulated worlds", summary.write_csv(float_precision=4), sep="\n")


def fit_world(seed, folder):
    records, truth, states = world_tables(seed, Path(folder))
    region = REGIONS[seed % len(REGIONS)]
    own = records.filter(region=region)
    birds = truth.filter(
        pl.col("true_name").is_in(states), pl.col("first_report_name").is_not_null(), "has_coordinates", country=region
    )
    spec = modeling.ModelSpec(
        model="pooled", ecology="rainfall_mm", classification="experience", states=states, study_inclusion=True
    )
    borrowed = modeling.lend(records.filter(pl.col("region") != region), spec)
    fits = {
        "pooled": modeling.fit_misclassification(own, spec, borrowed=borrowed),
        "variable": modeling.fit_misclassification(own, replace(spec, model="variable", draws=1000)),
    }
    true_state = own.select(
        row=pl.int_range(pl.len()), state=pl.col("true_name").replace_strict(states, states, default="other")
    )
    return pl.DataFrame(
        fit.error_rates(0.9).row(-1, named=True)
        | {
            "model": name,
            # A coarse report is never wrong, and the simulator draws coarseness first.
            "expected": birds["error_probability"].mean() * (1 - (birds["first_report_rank"] != "species").mean()),
            "realised": birds["first_report_is_wrong"].mean(),
            "log_loss": -fit.predictions.join(true_state, on=["row", "state"])["probability"].log().mean(),
            **{key: fit.summary[key] for key in ("converged", "method")},
            "seconds": fit.summary["inference_seconds"],
        }
        for name, fit in fits.items()
    )


def world_tables(seed, folder):
    """A world's study records, its truth and its states. They are kept, since they cost as much as the fits."""
    paths = [folder / f"world-{seed}-{name}.parquet" for name in ("records", "truth")]
    if not paths[-1].exists():
        world = World(seed=seed, sites=1, visits=1)
        regions = "".join(f"[regions.{region.country}]\nplace = {region.place_id}\n" for region in world.regions)
        study = f"[studies.simulated]\nstates = {json.dumps(world.species)}\nregions = {json.dumps(REGIONS)}\n"
        with tempfile.TemporaryDirectory() as scratch:
            workspace = idtrail.Workspace.create(scratch, f"simulated = true\n{regions}{study}")
            idtrail.import_files(world.write_api_json(Path(scratch, "world.json")), workspace)
            records = idtrail.query(RECORDS, workspace)
        truth = world.truth()
        records.join(truth.select("observation_id", "rainfall_mm", "true_name"), on="observation_id").sort(
            "observation_id"
        ).write_parquet(paths[0])
        truth.write_parquet(paths[1])
    records, truth = map(pl.read_parquet, paths)
    return records, truth, sorted(set(records["reported"]) - {"coarser", "other"})


if __name__ == "__main__":
    main(*sys.argv[1:])
