"""Each feature through each interface, on a simulated world and on one ten times its size.

A command is a whole process. In Python, the first call includes the imports and the second has none to do.
Every call gets a workspace of its own, so that none profits from another's work.
"""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

import idtrail
from benchmarks.measuring import IDTRAIL, measure, row
from idtrail import modeling
from idtrail.modeling import occupancy
from idtrail.sandbox import World, serve
from idtrail.steps.simulated import simulated_workspace

SIZES = (1, 10)
SQL = "select reported_name, accepted_name, count(*) from verifications where outcome = 'corrected' group by all"
STEPS = "idtrail.pull(W); idtrail.refit(W); idtrail.report(W)"
MODELS = "import polars as pl; from idtrail import modeling; from idtrail.modeling import bias, occupancy; "
# The name, whether it starts from a fitted workspace, the command, and the same in Python.
FEATURES = [
    ("First run, as a flow", False, "run", "idtrail.run(W)"),
    ("First run, as plain steps", False, None, STEPS),
    ("Run with nothing new, as a flow", True, "run", "idtrail.run(W)"),
    ("Run with nothing new, as plain steps", True, None, STEPS),
    ("Import", False, "import ../world.json", "idtrail.import_files('../world.json', W)"),
    ("Status", True, "status", "idtrail.read_status(W)"),
    ("Query", True, f"query {shlex.quote(SQL)}", f"idtrail.query({SQL!r}, W)"),
    (
        "Query, in DuckDB",
        True,
        None,
        f"import duckdb; duckdb.connect(f'{{W}}/idtrail.duckdb', True).sql({SQL!r}).fetchall()",
    ),
    ("Review queue", True, "review --out queue.xlsx", "idtrail.review(f'{W}/queue.xlsx', W)"),
    ("Report", True, "report", "idtrail.report(W)"),
    ("Export", True, "export verifications --out all.gpkg", "idtrail.export('verifications', f'{W}/all.gpkg', W)"),
    ("Cite", True, "cite --out cited", "idtrail.cite(W, f'{W}/cited')"),
    ("Pin", True, "pin today", "idtrail.pin('today', W)"),
    ("Forget", True, "forget {observer} --yes", "idtrail.forget({observer}, W)"),
    (
        "Fit a table",
        False,
        "fit ../records.parquet --ecology x1+x2 --classification z --out fit",
        MODELS + "spec = modeling.ModelSpec(ecology='x1 + x2', classification='z'); "
        "modeling.fit_misclassification(pl.read_parquet('../records.parquet'), spec).predictions",
    ),
    (
        "Fit occupancy",
        False,
        "occupancy fit ../survey.parquet --occ x --out fit",
        MODELS
        + "occupancy.fit_occupancy(pl.read_parquet('../survey.parquet'), occupancy.OccupancySpec(occ='x')).sites",
    ),
    (
        "Measure bias",
        False,
        "bias measure ../points.parquet --reference ../area.parquet --covariates rain --out bias",
        MODELS + "bias.measure_bias(pl.read_parquet('../points.parquet'), pl.read_parquet('../area.parquet'), 'rain')",
    ),
    (
        "Thin",
        False,
        "bias thin ../points.parquet --km 10 --out thinned.parquet",
        MODELS + "bias.thin(pl.read_parquet('../points.parquet'), km=10)",
    ),
    (
        "Map with corrections",
        False,
        "bias model ../points.parquet --grid ../area.parquet --covariates rain --out map "
        "--response name --species {species}",
        MODELS + "spec = bias.MapSpec(covariates=['rain'], response='name', species={species}); "
        "points, area = pl.read_parquet('../points.parquet'), pl.read_parquet('../area.parquet'); "
        "fit = bias.model_distribution(points, spec, area); "
        "fit.scores, fit.importance, fit.maps",
    ),
]
TWO_CALLS = """
import sys, time
for W in ("../first", "../second"):
    started = time.perf_counter()
    import idtrail
    exec(sys.argv[1])
    print(time.perf_counter() - started)
"""


def main(*chosen):
    features = [each for each in FEATURES if not chosen or any(word.lower() in each[0].lower() for word in chosen)]
    small, large = (time_world(size, features) for size in SIZES)
    print("Wall seconds and peak megabytes, as small / large.\n")
    print(row("Feature", "Command", "Python, first call", "Python, again", "Memory") + "\n|---|---|---|---|---|")
    for (name, *_), *pair in zip(features, small, large, strict=True):
        print(row(name, *(" / ".join(filter(None, cells)) for cells in zip(*pair, strict=True))))


def time_world(size, features):
    world = World(seed=100 + size, observations=1500 * size, sites=30 * size, visits=4, outings=1)
    with tempfile.TemporaryDirectory() as scratch, serve(world) as services:
        write_inputs(home := Path(scratch), world, size)
        simulated_workspace(home / "empty", world, services)
        shutil.copytree(home / "empty", home / "fitted")
        if any(is_fitted for _, is_fitted, *_ in features):
            idtrail.run(home / "fitted")
        names = {"observer": world.truth()["observer_id"][0], "species": repr(world.species[0])}
        return [time_feature(home, names, *feature) for feature in features]


def write_inputs(home, world, size):
    world.write_api_json(home / "world.json")
    modeling.simulate_records("full", 0, records=1000 * size, seed=size)[0].write_parquet(home / "records.parquet")
    occupancy.simulate_occupancy(occupancy.Survey(nsite=300 * size), seed=size)[0].write_parquet(
        home / "survey.parquet"
    )
    places = ["longitude", "latitude", pl.col("rainfall_mm").alias("rain")]
    world.truth().select(*places, name="true_name").write_parquet(home / "points.parquet")
    World(seed=size, observations=5000, sites=1).truth().select(places).write_parquet(home / "area.parquet")


def time_feature(home, names, name, is_fitted, command, python):
    print(f"Timing: {name}", file=sys.stderr)
    for copy in ("command", "first", "second"):
        shutil.rmtree(home / copy, ignore_errors=True)
        shutil.copytree(home / ("fitted" if is_fitted else "empty"), home / copy, symlinks=True)
    for key, value in names.items():
        command, python = (each and each.replace(f"{{{key}}}", str(value)) for each in (command, python))
    options = {"cwd": home / "command", "env": os.environ | {"PREFECT_LOGGING_LEVEL": "CRITICAL"}}
    whole = command and measure([*IDTRAIL, *shlex.split(command)], **options)
    calls = measure([sys.executable, "-c", TWO_CALLS, python], **options)
    first, again = (f"{float(each):.2f}" for each in calls.printed.split()[-2:])
    return [whole and f"{whole.seconds:.2f}", first, again, f"{(whole or calls).megabytes:,.0f}"]


if __name__ == "__main__":
    main(*sys.argv[1:])
