"""A finished `idtrail calibrate` beside the paper's saved replicates: `python -m benchmarks.modeling.study FOLDER`."""

import sys
from pathlib import Path

import polars as pl

from benchmarks.measuring import DATA

RATES = {"accuracy": "accuracy", "correction": "precision", "retention": "recall"}


def main(folder):
    paper = pl.read_csv(DATA / "simulation" / "paper_simulation_scores.csv").with_columns(
        boost=pl.col("diagonal_boost") * 1.0
    )
    both = pl.read_parquet(Path(folder, "scores.parquet")).join(paper, on=["regime", "boost", "model"])
    coverage = (
        pl.read_parquet(Path(folder, "parameters.parquet"))
        .group_by("regime", "boost", "model", "process")
        .agg(pl.col("coverage").mean())
        .pivot("process", values="coverage")
    )
    table = both.join(coverage, on=["regime", "boost", "model"]).select(
        "boost",
        "regime",
        "model",
        "unconverged",
        *(pl.col(f"sampled_{ours}").alias(ours) for ours in RATES),
        *(
            (pl.col(f"sampled_{ours}") - pl.col(f"{theirs}_mean")).alias(f"{ours}_gap")
            for ours, theirs in RATES.items()
        ),
        "inclusion",
        # The paper gives q, whose posterior mean is (1 + P(g = 1)) / 3.
        paper_inclusion=3 * pl.col("q_mean") - 1,
        ecology_coverage="ecology",
        classification_coverage="classification",
    )
    print("Simulated data", table.sort("boost", "regime", "model").write_csv(float_precision=3), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
