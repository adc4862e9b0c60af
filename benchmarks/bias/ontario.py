"""Ontario's twenty birds: idtrail's defaults and elapid's Maxent, scored on the independent survey.

Choose no setting by these figures: `design.py` is for that.

make build/elapid && python -m benchmarks.bias.ontario
"""

import json
import time
from pathlib import Path

import polars as pl

from benchmarks.bias.real_data import ONTARIO, ontario_spec, read, show
from benchmarks.measuring import DATA, ROOT, measure
from idtrail.modeling.bias import measure_bias, model_distribution

records, area = read("ontario/CANtrain_po"), read("ontario/CANtrain_bg")
survey = read("ontario/CANtest_env").join(read("ontario/CANtest_pa"), on="siteid")
print(measure_bias(records, area, ONTARIO).summary)

rows = []
for species in records["spid"].unique().sort():
    started = time.process_time()
    fit = model_distribution(records, ontario_spec(species), area)
    # Each variant was fitted once for each fold, and once to all the rows.
    seconds = (time.process_time() - started) / len(fit.models) / (len(fit.folds) + 1)
    rows += [(name, species, auc, seconds) for name, auc in fit.score(survey, species).select("variant", "auc").rows()]
peer = [ROOT / "build" / "elapid" / "bin" / "python", Path(__file__).with_name("maxent.py"), DATA / "bias" / "ontario"]
rows += json.loads(measure(peer).printed)

table = pl.DataFrame(rows, schema=["model", "species", "auc", "seconds"], orient="row")
behind = pl.col("auc").filter(pl.col("model") == "target_group").first().over("species") - pl.col("auc")
show(
    table.with_columns(behind=behind)
    .group_by("model", maintain_order=True)
    .agg(
        pl.mean("auc", "behind"),
        behind_se=pl.std("behind") / pl.len().sqrt(),
        species_behind=(pl.col("behind") > 0).sum(),
        cpu_seconds_a_fit=pl.mean("seconds"),
    )
)
