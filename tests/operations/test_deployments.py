"""The deployments' one definition, and what flows say to Prefect."""

import os
import socket
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from idtrail.errors import ServiceError
from idtrail.flows.announcing import as_text
from idtrail.flows.deployments import prefect_yaml
from idtrail.flows.server import prefect_server
from support.workspaces import command, configure


def test_the_repositorys_file_is_current():
    assert (Path(__file__).parents[2] / "prefect.yaml").read_text() == prefect_yaml(), "run `make docs`"


def test_a_workspaces_own_file_has_its_path_name_and_schedule(workspace, tmp_path):
    configure(workspace, '[operations]\nname = "birds"\ntimezone = "Europe/Oslo"\nrefresh_cron = "0 1 * * *"')
    nightly, *others = yaml.safe_load(command("deployments", "-w", workspace).stdout)["deployments"]
    assert (nightly["name"], nightly["parameters"]) == ("nightly-birds", {"workspace": str(workspace)})
    assert nightly["schedules"] == [{"slug": "main", "cron": "0 1 * * *", "timezone": "Europe/Oslo"}]
    assert [each["name"] for each in others] == ["reconciliation-birds", "region-birds"]
    assert "Rename the folder" in command("deployments", "-w", configure(tmp_path / "{{ $HOME }}", "")).stderr


def test_serve_names_a_bad_schedule_or_a_taken_port(workspace, monkeypatch):
    monkeypatch.setattr("os.environ", os.environ.copy())
    result = command("serve", "-w", configure(workspace, '[operations]\nrefresh_cron = "nightly"'))
    assert (result.exit_code, result.stderr.count("\n"), "nightly" in result.stderr) == (1, 1, True), result.stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = command("serve", "-w", configure(workspace, ""), "--port", taken.getsockname()[1])
    assert (result.exit_code, "Name another with --port" in result.stderr) == (1, True)


def test_a_server_that_cannot_start_is_explained(tmp_path, monkeypatch):
    (broken := tmp_path / "python").write_text("#!/bin/sh\necho 'the database is locked'")
    broken.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(broken))
    with pytest.raises(ServiceError, match="did not start: the database is locked"), prefect_server():
        pass


@given(st.lists(st.sampled_from([*"\\`*_[]()<>|#~!&;:/ \nø", "<b>", "](http://x.org)", "&amp;", "a"]), max_size=12))
def test_a_name_in_an_artifact_stays_text(parts):
    name = f"a{''.join(parts)}z"
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(f"| {as_text(name)} | b |\n|---|---|")
    cell, _ = (token.children for token in tokens if token.type == "inline")
    assert [(token.type, token.content) for token in cell] == [("text", " ".join(name.split()))]
