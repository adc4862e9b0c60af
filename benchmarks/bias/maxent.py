"""elapid's Maxent with its defaults, on the Ontario files in the given folder. It runs in its own environment."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from elapid import MaxentModel
from sklearn.metrics import roc_auc_score

records, area, survey, found = (
    pd.read_csv(Path(sys.argv[1], f"CAN{name}.csv")) for name in ("train_po", "train_bg", "test_env", "test_pa")
)
covariates, found = list(records.columns[6:]), found.set_index("siteid").loc[survey["siteid"]]
backgrounds = {"Maxent, random": area, "Maxent, target group": records.drop_duplicates(["x", "y"])}
rows = []
for name, background in backgrounds.items():
    for species, presences in records.groupby("spid"):
        values = pd.concat([presences, background])[covariates].to_numpy()
        started, model = time.process_time(), MaxentModel(n_cpus=1, random_state=0)
        model.fit(
            values, pd.Series([1] * len(presences) + [0] * len(background)), categorical=[covariates.index("ontveg")]
        )
        seconds = time.process_time() - started
        rows.append(
            (name, species, roc_auc_score(found[species], model.predict(survey[covariates].to_numpy())), seconds)
        )
print(json.dumps(rows))
