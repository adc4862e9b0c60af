"""A real Prefect server on loopback, with a process worker on prefect.yaml and with `idtrail serve`."""

import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
from tenacity import retry, retry_if_exception_message, stop_after_attempt, wait_fixed

from idtrail.steps.status import read_status
from support.network import watched_network
from support.processes import descendants, eventually, fit_processes, free_port, is_alive, own_environment, started
from support.workspaces import configure, process, rows, value

pytestmark = pytest.mark.extended

ROOT = Path(__file__).parents[2]
NIGHTLY, REGION = "idtrail-refresh/nightly", "idtrail-refit/region"
QUICK = {"PREFECT_WORKER_QUERY_SECONDS": "2", "PREFECT_RUNNER_POLL_FREQUENCY": "2"}
ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class Api:
    def __init__(self, port, login=None):
        self.url, self.login = f"http://127.0.0.1:{port}/api", login

    # SQLite makes the server answer 503 now and then, which Prefect's own client also retries.
    @retry(retry=retry_if_exception_message(match=r"(?s).*'503 "), stop=stop_after_attempt(20), wait=wait_fixed(1))
    def __call__(self, method, path, listed=None, **body):
        auth = tuple(self.login.read_text().split(":")) if self.login else None
        reply = httpx.request(
            method, self.url + path, json=listed or body or None, auth=auth, timeout=120, trust_env=False
        )
        return reply.json() if reply.raise_for_status().content else None

    def find(self, path):
        with suppress(httpx.HTTPError):
            return self("GET", path)

    def deployment(self, name):
        return eventually(lambda: self.find(f"/deployments/name/{name}"))

    def set_schedule(self, name, **changes):
        deployment = self.deployment(name)
        self("PATCH", f"/deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}", **changes)

    def schedules(self, name):
        return [(each["active"], each["schedule"]["timezone"]) for each in self.deployment(name)["schedules"]]

    def start(self, name, **parameters):
        return self("POST", f"/deployments/{self.deployment(name)['id']}/create_flow_run", parameters=parameters)["id"]

    def end_of(self, run):
        return eventually(lambda: (state := self("GET", f"/flow_runs/{run}")["state_type"]) in ENDED and state)

    def ended_runs(self, name):
        of = {"id": {"any_": [self.deployment(name)["id"]]}}
        return [run for run in self("POST", "/flow_runs/filter", deployments=of) if run["state_type"] in ENDED]

    def events(self, prefix):
        return self("POST", "/events/filter", filter={"event": {"prefix": [prefix]}})["events"]

    def request_refit(self, **payload):
        event = {"event": "idtrail.refit.requested", "resource": {"prefect.resource.id": "idtrail.workspace"}}
        event |= {"id": str(uuid.uuid4()), "occurred": datetime.now(UTC).isoformat(), "payload": payload}
        self("POST", "/events", [event])


def published(workspace):
    return dict(rows(workspace, "select region, fit_id from fits where is_published"))


def test_prefect_yaml_on_a_server_and_a_process_worker(fitted, tmp_path):
    workspace, api = fitted.folder, Api(port := free_port())
    environment = own_environment(tmp_path) | QUICK | {"IDTRAIL_WORKSPACE": str(workspace), "PREFECT_API_URL": api.url}
    environment |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
    shutil.copy(ROOT / "prefect.yaml", tmp_path)

    def prefect(*arguments):
        line = [sys.executable, "-m", "prefect", "--no-prompt", *arguments]
        subprocess.run(line, env=environment, cwd=tmp_path, check=True)

    def background(name, *arguments):
        return started(tmp_path / f"{name}.log", "-m", "prefect", name, "start", *arguments, env=environment)

    with background("server", "--host", "127.0.0.1", "--port", port, "--no-ui"):
        eventually(lambda: api.find("/health"))
        prefect("work-pool", "create", "idtrail", "--type", "process")
        prefect("deploy", "--all")
        api.set_schedule("idtrail-refresh/reconciliation", active=False)
        prefect("deploy", "--all")
        assert api.schedules(NIGHTLY) == [(True, "UTC")]
        assert api.schedules("idtrail-refresh/reconciliation") == [(False, "UTC")]
        assert len(api("POST", "/automations/filter")) == 1

        # The night comes, after a day of changes in one region.
        before = published(workspace)
        fitted.world.advance(days=1, events=12, region="DK")
        with background("worker", "--pool", "idtrail") as worker:
            soon = datetime.fromtimestamp(datetime.now(UTC).timestamp() + 25, UTC).isoformat()
            api.set_schedule(NIGHTLY, schedule={"interval": 86_400, "anchor_date": soon, "timezone": "UTC"})
            [run] = eventually(lambda: api.ended_runs(NIGHTLY))
            assert (run["state_type"], run["auto_scheduled"]) == ("COMPLETED", True)
            after = published(workspace)
            assert (after["NO"] == before["NO"], after["DK"] == before["DK"]) == (True, False)
            [artifact] = api("POST", "/artifacts/filter")
            assert (artifact["flow_run_id"], artifact["key"]) == (run["id"], "idtrail-status")
            assert [line.split(" | ")[1:3] for line in artifact["data"].splitlines()[-2:]] == [
                ["NO", "ok"],
                ["DK", "ok"],
            ]
            eventually(lambda: api.events("idtrail.run.succeeded"))
            [event] = eventually(lambda: api.events("idtrail.region."))
            assert (event["event"], event["payload"]["fit_id"]) == ("idtrail.region.fitted", after["DK"])
            eventually(lambda: any("Fitting study in DK" in line["message"] for line in api("POST", "/logs/filter")))
            # Pull, score, two publishes, two regions and the report: none is per record.
            eventually(lambda: api("POST", "/task_runs/count") == 7)

            # A doubled event gives one fit, and the region that got none waits for the next refresh.
            fitted.configure("seed = 1")
            api.request_refit(region="NO")
            api.request_refit(region="NO")
            eventually(lambda: len(api.ended_runs(REGION)) == 2)
            assert {run["state_type"] for run in api.ended_runs(REGION)} == {"COMPLETED"}
            assert rows(workspace, "select region from fits where seed = 1") == [("NO",)]

            api.start(NIGHTLY)
            fitting = eventually(lambda: fit_processes(worker.pid))
            for pid in {worker.pid, *descendants(worker.pid)} - {*fitting}:
                os.kill(pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, fitting)))
        eventually(lambda: read_status(workspace)[0].last_run == "killed")
        assert published(workspace)["DK"] == after["DK"]

        with background("worker", "--pool", "idtrail"):
            assert api.end_of(api.start(NIGHTLY)) == "COMPLETED"
            assert rows(workspace, "select region, is_published from fits where seed = 1 order by 1") == [
                ("DK", True),
                ("NO", True),
            ]
            assert process("status", "-w", workspace).returncode == 0

            fitted.services.faults.inject("empty", times=None, service="gbif")
            assert api.end_of(api.start(NIGHTLY)) == "FAILED"
            [event] = eventually(lambda: api.events("idtrail.run.failed"))
            assert "held back" in event["payload"]["problems"][0]
            eventually(lambda: len(api.events("idtrail.region.stale")) == 2)


def test_serve_keeps_a_pause_and_outlives_the_loss_of_prefects_database(fitted, tmp_path):
    workspace = fitted.configure(operations='timezone = "Europe/Oslo"')
    api = Api(port := free_port(), workspace / "cache" / "prefect" / "login")

    @contextmanager
    def serving():
        with started(
            tmp_path / "serve.log", "-m", "idtrail", "serve", "-w", workspace, "--port", port, env=environment
        ) as child:
            eventually(lambda: "Serving" in (tmp_path / "serve.log").read_text())
            yield child
            child.terminate()
            assert child.wait(200) == 0
        (tmp_path / "serve.log").unlink()
        assert not api.find("/health")

    with watched_network(tmp_path) as network:
        environment = own_environment(tmp_path) | QUICK | network.environment
        with serving():
            assert api.schedules(NIGHTLY) == [(True, "Europe/Oslo")]
            api.set_schedule("idtrail-refresh/reconciliation", active=False)
            assert "already being served" in process("serve", "-w", workspace, "--port", 0).stderr
            assert httpx.post(f"{api.url}/deployments/filter", trust_env=False).status_code == 401
            assert api.login.stat().st_mode & 0o077 == 0
            stranger = process("run", "-w", workspace, env=environment | {"PREFECT_API_URL": api.url})
            assert "asks for a password" in stranger.stderr
            shared = {"PREFECT_API_URL": api.url, "PREFECT_API_AUTH_STRING": api.login.read_text()}
            other = process("serve", "-w", configure(tmp_path / "other", ""), env=environment | shared)
            assert "Give this workspace a `name`" in other.stderr
            assert len((tmp_path / "serve.log").read_text().splitlines()) == 1

        with serving():
            assert api.schedules(NIGHTLY) == [(True, "Europe/Oslo")]
            assert api.schedules("idtrail-refresh/reconciliation") == [(False, "Europe/Oslo")]
            before, first = published(workspace), api.deployment(NIGHTLY)["id"]
            shutil.rmtree(workspace / "cache" / "prefect")
            eventually(lambda: (tmp_path / "serve.log").read_text().count("Serving") == 2)
            assert api.deployment(NIGHTLY)["id"] != first
            fitted.dispute_one("NO")
            assert api.end_of(api.start(NIGHTLY)) == "COMPLETED"
    after = published(workspace)
    assert (after["NO"] == before["NO"], after["DK"] == before["DK"]) == (False, True)
    assert value(workspace, "select count(*) from fits") == 3
    assert (network.hosts(), network.proxied) == ({"127.0.0.1"}, [])
