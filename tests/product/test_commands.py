"""Every command, whenever it was added, meets wrong arguments and odd workspaces with a message and no traceback."""

import shutil
from pathlib import Path

import click
import pytest

import idtrail
from idtrail.cli import main
from idtrail.sandbox import World, serve
from support.records import ident, observation, write_lines
from support.workspaces import command, configure, snapshot


def walk(group, path=()):
    for name, each in group.commands.items():
        yield from walk(each, (*path, name)) if isinstance(each, click.Group) else [((*path, name), each)]


COMMANDS = dict(walk(main))
ON_WORKSPACES = [path for path, each in COMMANDS.items() if any(p.name == "workspace" for p in each.params)]
# What to give a required parameter, by its name. Any other gets its first choice, a number or the table.
VALUES = {"sql": "select 1", "who": "nobody", "name": "nothing", "paths": "more.jsonl", "out": "out.csv"}
OWN_VALUES = {("export",): {"table": "verifications"}}
# These would go on to start Prefect or a long study. They are tried only where they must stop first.
STUDIES = [path for path, each in COMMANDS.items() if any(p.name == "workers" for p in each.params)]
LONG = [("demo",), ("run",), ("serve",), *STUDIES]


def ids(paths):
    return [" ".join(path) for path in paths]


@pytest.fixture(scope="module")
def services():
    with serve(World(seed=2, observations=300, sites=1, visits=1)) as served:
        yield served


@pytest.fixture(scope="module")
def settings(services):
    """No study, and no address but the stand-in's."""
    addresses = {"inaturalist": services.inaturalist_url, "gbif": services.gbif_url}
    return "simulated = true\n[scoring]\nenabled = false\n" + "".join(
        f'[services.{name}]\nurl = "{url}"\nrequests_per_minute = 1e9\n' for name, url in addresses.items()
    )


@pytest.fixture(scope="module")
def filled(tmp_path_factory, settings):
    """A workspace that has been moved since it was filled."""
    folder = tmp_path_factory.mktemp("filled")
    records = [observation(n, ident("Larus canus"), ident("Larus fuscus", 2)) for n in range(1, 4)]
    idtrail.import_files(write_lines(folder / "r.jsonl", records), configure(folder / "first", settings))
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def attempt(tmp_path, monkeypatch, services):
    """Run a command with something for each required parameter, and insist on an orderly end."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    write_lines(tmp_path / "more.jsonl", [observation(9, ident("Larus canus"))])
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")

    def run(path, *more, **given):
        arguments = [*path, *more]
        # Left to itself, `doctor` asks the live services.
        given |= {"inaturalist_url": services.inaturalist_url, "gbif_url": services.gbif_url}
        for parameter in COMMANDS[path].params:
            if parameter.required or parameter.name in given:
                value = (VALUES | OWN_VALUES.get(path, {}) | given).get(parameter.name, usual_value(parameter))
                arguments += [parameter.opts[0], value] if isinstance(parameter, click.Option) else [value]
        result = command(*arguments)
        assert result.exit_code in (0, 1, 2)
        assert result.output.strip()
        return result

    return run


def usual_value(parameter):
    return next(iter(getattr(parameter.type, "choices", ())), 1 if is_number(parameter) else "table.csv")


def is_number(parameter):
    return isinstance(parameter.type, click.types.IntParamType | click.types.FloatParamType)


@pytest.mark.parametrize("path", COMMANDS, ids=ids(COMMANDS))
def test_arguments_that_make_no_sense_are_a_usage_error(attempt, tmp_path, path):
    before = snapshot(tmp_path)
    assert "Usage:" in attempt(path, "--help").stdout
    assert attempt(path, "--no-such-option").exit_code == 2
    for parameter in COMMANDS[path].params:
        if is_number(parameter) or isinstance(parameter.type, click.Choice | click.DateTime):
            result = attempt(path, **{parameter.name: "nonsense"})
            assert (result.exit_code, "nonsense" in result.stderr) == (2, True), parameter.name
    if any(parameter.required for parameter in COMMANDS[path].params) and path != ("doctor",):
        assert "Missing" in command(*path).stderr
    assert snapshot(tmp_path) == before


ON_TABLES = [path for path in COMMANDS if any(p.name == "table" for p in COMMANDS[path].params) and path != ("export",)]


@pytest.mark.parametrize("path", ON_TABLES, ids=ids(ON_TABLES))
@pytest.mark.parametrize("content", [None, b"", b"a,b\n", b"a,b\n1,2\n", bytes(range(256))])
def test_a_missing_empty_or_wrong_table_is_refused(attempt, tmp_path, path, content):
    if content is not None:
        (tmp_path / "given.csv").write_bytes(content)
    assert attempt(path, table="given.csv").exit_code in (1, 2)


@pytest.mark.parametrize("path", ON_WORKSPACES, ids=ids(ON_WORKSPACES))
@pytest.mark.parametrize("state", ["absent", "newer", "damaged"])
def test_a_workspace_that_cannot_be_used_is_named_and_left_alone(attempt, filled, workspace, path, state):
    if state == "absent" and path in [("demo",), ("import",), ("init",), *STUDIES]:
        pytest.skip("it needs no workspace, or makes one")
    if state != "absent":
        manifest = shutil.copytree(filled, workspace, symlinks=True) / "store" / "manifest.json"
        manifest.write_text('{"format": 99, "shelves": []}' if state == "newer" else "{")
    before = snapshot(workspace)
    result = attempt(path, "-w", workspace)
    expected = {"absent": "is not a workspace", "newer": "Upgrade idtrail", "damaged": "is damaged"}[state]
    assert result.exit_code == 1
    assert ("already exists" if path == ("init",) else expected) in result.stderr
    assert snapshot(workspace) == before


QUICK = [path for path in ON_WORKSPACES if path not in LONG]


@pytest.mark.parametrize("path", QUICK, ids=ids(QUICK))
def test_an_empty_workspace_is_used_or_told_of_in_a_line(attempt, workspace, settings, path):
    result = attempt(path, "-w", configure(workspace, settings))
    assert result.exit_code == 0 or result.output.count("\n") == 1


@pytest.mark.extended
@pytest.mark.parametrize("path", QUICK, ids=ids(QUICK))
def test_a_moved_workspace_works_as_it_did_where_it_was_made(attempt, filled, workspace, path):
    home = shutil.copytree(filled, filled.with_name("first"), symlinks=True)
    expected = attempt(path, "-w", home)
    shutil.rmtree(home)
    for written in Path().glob("review-*"):
        written.unlink()
    result = attempt(path, "-w", shutil.copytree(filled, workspace, symlinks=True))
    assert (result.exit_code, result.output.count("\n")) == (expected.exit_code, expected.output.count("\n"))
    assert str(filled.parent) not in result.output
    assert not home.exists()
    assert idtrail.query("select count(*) from verifications", workspace).item() >= 3


NUMBERS = [
    (path, parameter.name)
    for path in COMMANDS
    for parameter in COMMANDS[path].params
    if isinstance(parameter.type, click.types.FloatParamType) and path not in LONG + ON_TABLES
]


@pytest.mark.extended
@pytest.mark.parametrize(("path", "name"), NUMBERS, ids=[f"{' '.join(path)} {name}" for path, name in NUMBERS])
def test_a_number_that_is_not_finite_is_refused(attempt, filled, path, name):
    for value in ("nan", "-inf"):
        assert attempt(path, *("-w", filled) * (path in ON_WORKSPACES), **{name: value}).exit_code in (1, 2), value


@pytest.mark.parametrize("words", [["simulate"], ["occupancy", "simulate"]])
def test_the_truth_is_not_written_over_the_simulated_table(words, tmp_path):
    result = command(*words, "--out", tmp_path / "a.csv", "--truth", tmp_path / "a.csv")
    assert (result.exit_code, "to one file" in result.stderr, list(tmp_path.iterdir())) == (2, True, [])
