import shutil
import ssl
import subprocess
import time
from email.utils import parsedate_to_datetime

import pytest
import requests

from idtrail.errors import InputError
from idtrail.sandbox import serve


@pytest.fixture
def observations(http, served):
    return lambda **options: http.get(f"{served.inaturalist_url}/v1/observations?per_page=200", **options)


@pytest.fixture
def occurrences(http, served):
    return lambda: http.get(f"{served.gbif_url}/v1/occurrence/search")


def test_requests_are_logged_and_dated_by_the_world(observations, served, small):
    small.advance(days=3, events=0)
    reply = observations(headers={"user-agent": "test"})
    assert parsedate_to_datetime(reply.headers["Date"]) == small.now
    (logged,) = served.requests
    assert (logged.service, logged.method, logged.path) == ("inaturalist", "GET", "/v1/observations")
    assert (logged.params, logged.headers["User-Agent"], logged.status) == (
        {"per_page": ["200"]},
        "test",
        200,
    )


def test_a_scripted_fault_counts_only_the_requests_it_names(observations, occurrences, served):
    served.faults.inject("503", times=2, after=1, service="gbif", path="/occurrence")
    statuses = [(observations().status_code, occurrences().status_code) for _ in range(4)]
    assert statuses == [(200, 200), (200, 503), (200, 503), (200, 200)]
    with pytest.raises(InputError, match="teapot"):
        served.faults.inject("teapot")


def test_each_service_throttles_in_its_own_way(observations, occurrences, served):
    served.faults.inject("429", times=None)
    gbif, inaturalist = occurrences(), observations()
    assert (gbif.status_code, gbif.headers["Retry-After"], type(gbif.json())) == (429, "3", list)
    assert (inaturalist.status_code, inaturalist.headers["Content-Type"]) == (429, "text/html")
    assert "Retry-After" not in inaturalist.headers


@pytest.mark.parametrize(
    ("kind", "error"), [("hang", requests.Timeout), ("cut", requests.exceptions.ChunkedEncodingError)]
)
def test_a_broken_reply_does_not_block_the_next(observations, served, kind, error):
    served.faults.inject(kind)
    with pytest.raises(error):
        observations(timeout=0.2 if kind == "hang" else 30)
    assert observations().status_code == 200


def test_an_index_can_be_empty_or_shrunken(observations, occurrences, served):
    def counts():
        return observations().json()["total_results"], occurrences().json()["count"]

    whole = counts()
    served.faults.inject("empty", times=2)
    assert counts() == (0, 0)
    served.faults.inject("shrunk", times=None)
    assert counts() == counts()
    assert all(0 < left < full / 4 for left, full in zip(counts(), whole, strict=True))
    served.faults.clear()
    assert counts() == whole


def test_random_faults_repeat_with_their_seed(occurrences, served):
    def statuses():
        served.faults.clear()
        served.faults.at_random(0.5, ("429", "500"), seed=3)
        return [occurrences().status_code for _ in range(20)]

    first = statuses()
    assert (statuses(), set(first)) == (first, {200, 429, 500})


def test_rate_limits_hold_until_the_minute_or_the_day_is_over(observations, served, small):
    served.faults.limit_rate(per_minute=2)
    assert [observations().status_code for _ in range(3)] == [200, 200, 429]
    served.faults.limit_rate(per_minute=2, per_day=3, minute_seconds=0)
    assert [observations().status_code for _ in range(2)] == [200, 429]
    small.advance(days=1, events=0)
    assert observations().status_code == 200


def test_leaving_the_block_ends_open_and_hanging_connections(http, small):
    with serve(small) as services:
        http.get(services.gbif_url)
        services.faults.hang_seconds = 600
        services.faults.inject("hang")
        with pytest.raises(requests.Timeout):
            http.get(services.inaturalist_url, timeout=0.05)
        start = time.monotonic()
    assert time.monotonic() - start < 5
    with pytest.raises(requests.ConnectionError):
        http.get(services.gbif_url)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_is_served_with_the_given_certificate(http, small, tmp_path):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=simulated"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with serve(small, tls=context) as services:
        reply = http.get(f"{services.gbif_url}/v1/occurrence/search", verify=str(tmp_path / "certificate.pem"))
    assert reply.url.startswith("https://127.0.0.1:")
    assert reply.json()["count"] == len(small.occurrences())
