"""The peers' side of each comparison, run in their own environment: `peers.py WORK INPUT OUTPUT`."""

import sys


def convert(path, out):
    from pyinaturalist_convert import create_tables, read, save_observations

    create_tables(out)
    save_observations(read(path), out)


def dwca(path, out):
    from dwca.read import DwCAReader

    with DwCAReader(path) as archive:
        archive.pd_read("occurrence.txt", low_memory=False).to_parquet(out)


{"convert": convert, "dwca": dwca}[sys.argv[1]](*sys.argv[2:])
