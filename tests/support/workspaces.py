"""Making workspaces, running commands, and comparing what they hold."""

import json
import shutil
import subprocess
import sys

from click.testing import CliRunner

import idtrail
from idtrail.cli import main


def settings_for(services, states, regions, *, study="", sync="", inaturalist="", gbif="", more=""):
    """Settings that pull from the stand-in without pauses. `regions` maps names to their definitions."""
    quick = "requests_per_minute = 1e9\nretry_seconds = 0\n"
    defined = "".join(f"[regions.{name}]\n{definition}\n" for name, definition in regions.items())
    return f"""
simulated = true
[services.inaturalist]
url = "{services.inaturalist_url}"
{quick}{inaturalist}
[services.gbif]
url = "{services.gbif_url}"
{quick}{gbif}
[sync]
{sync}
{defined}{more}
[studies.study]
states = {json.dumps(list(states))}
regions = {json.dumps(list(regions))}
{study}
"""


def countries(*codes):
    return {code: f'country = "{code}"' for code in codes}


def configure(folder, settings):
    """Make a workspace, or give one new settings. The path is returned, so that each call reads them afresh."""
    if (folder / "idtrail.toml").exists():
        (folder / "idtrail.toml").write_text(settings, encoding="utf-8")
    else:
        idtrail.Workspace.create(folder, settings)
    return folder


def twin(folder, to):
    """An empty workspace with the same settings and pseudonyms."""
    idtrail.Workspace.create(to, (folder / "idtrail.toml").read_text(encoding="utf-8"))
    shutil.copy(folder / "store" / "pseudonym.key", to / "store")
    return to


def refresh(folder, **options):
    """Pull and publish, insisting that nothing went wrong."""
    result = idtrail.pull(folder, **options)
    assert [result.problem, *(region.problem for region in result.regions)] == [None] * (len(result.regions) + 1)
    idtrail.publish(folder)
    return result


def table(folder, name="verifications"):
    return idtrail.query(f"from {name} order by all", folder)


def rows(folder, sql, *params):
    return idtrail.query(sql, folder, params).rows()


def value(folder, sql, *params):
    return idtrail.query(sql, folder, params).item()


def snapshot(folder):
    """Every file's content. Locks hold none, and the journal only says how runs went."""
    files = (path for path in folder.rglob("*") if path.is_file() and not {"locks", "journal.json"} & set(path.parts))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def command(*arguments):
    """Run a command in this process."""
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def process(*arguments, **options):
    """Run a command as users do."""
    line = [sys.executable, "-m", "idtrail", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)
