import re
import time

import pytest
from starlette.testclient import TestClient

from collector.runtime import Runtime
from collector.settings import Settings
from collector.store.opening import migrate
from collector.web.app import create_app
from collector.web.guard import SESSION_SECONDS

OPEN = ("/metrics", "/healthz", "/readyz")
TOKEN = {"token": "s3cret"}
ROWS = {"rows": [{"query": "Hi", "response": "Hello"}]}


@pytest.fixture
def serve(tmp_path):
    def serve(**settings):
        runtime = Runtime.create(Settings(store=f"sqlite:///{tmp_path}/store.db", **settings))
        migrate(runtime.store)
        runtime.condition.store_up = True
        client = TestClient(create_app(runtime), "http://localhost", follow_redirects=False)
        client.runtime = runtime
        return client

    return serve


def statuses(client, **options):
    """Of every route but the open ones, under every method."""
    paths = [re.sub("{.*?}", "site.css", route.path) for route in client.app.routes if route.path not in OPEN]
    return {client.request(method, path, **options).status_code for path in paths for method in ("GET", "POST", "PUT")}


@pytest.mark.parametrize(
    ("settings", "host", "status"),
    [
        ({}, "rebound.example", 403),
        ({}, "localhost.example:9464", 403),
        ({"host": "0.0.0.0"}, "localhost", 403),
        ({"host": "0.0.0.0", "web": TOKEN}, "pages.example", 401),
        ({"web": TOKEN}, "localhost", 401),
    ],
)
def test_only_metrics_and_probes_are_served_to_strangers(serve, settings, host, status):
    client = serve(**settings)
    assert statuses(client, headers={"host": host}) == {status}
    assert [client.get(path, headers={"host": host}).status_code for path in OPEN] == [200] * 3


@pytest.mark.parametrize("host", ["localhost:9464", "127.0.0.1:9464", "[::1]:9464", "LOCALHOST"])
def test_loopback_needs_no_token_and_gets_a_strict_policy(serve, host):
    response = serve().get("/", headers={"host": host})
    policy = response.headers["content-security-policy"]
    assert response.status_code == 200 and "default-src 'none'" in policy and "unsafe" not in policy
    assert response.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"origin": "http://localhost"}, 200),
        ({"origin": "https://behind-a-proxy.example", "sec-fetch-site": "same-origin"}, 200),
        ({"origin": "http://elsewhere.example"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_a_cross_site_write_is_refused(serve, headers, status):
    assert serve().post("/api/evaluate", json=ROWS, headers=headers).status_code == status
    signed_in = serve(web=TOKEN)
    signed_in.post("/", data=TOKEN)
    assert signed_in.post("/api/evaluate", json=ROWS, headers=headers).status_code == status
    assert signed_in.get("/turns", headers=headers).status_code == 200


def test_the_token_counts_only_as_a_bearer_or_through_the_form(serve):
    client = serve(host="0.0.0.0", web=TOKEN)
    assert client.get("/api/overview", headers={"authorization": "Bearer s3cret"}).status_code == 200
    assert statuses(client, params=TOKEN, headers={"authorization": "Bearer s3cre"}) == {401}
    for forged in ("s3cret", "9999999999.", "9999999999.00", "."):
        assert client.get("/", headers={"cookie": f"spanjudge_session={forged}"}).status_code == 401


def test_a_session_keeps_the_link_and_ends_with_time_or_the_token(serve, monkeypatch):
    response = serve(web=TOKEN).post("/turns?agent=a%26b", data=TOKEN, headers={"origin": "https://localhost"})
    assert (response.status_code, response.headers["location"]) == (303, "/turns?agent=a%26b")
    cookie = response.headers["set-cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=lax", "Secure")) and "s3cret" not in cookie
    session = {"cookie": cookie.partition(";")[0]}
    assert serve(web=TOKEN).get("/", headers=session).status_code == 200
    assert serve(web={"token": "another"}).get("/", headers=session).status_code == 401
    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert serve(web=TOKEN).get("/", headers=session).status_code == 401


@pytest.mark.parametrize("path", ["//elsewhere.example", "/%5Celsewhere.example", "/%2F/elsewhere.example"])
def test_signing_in_never_leads_to_another_host(serve, path):
    location = serve(web=TOKEN).post(f"http://localhost{path}", data=TOKEN).headers["location"]
    assert re.fullmatch(r"/(%5C)?elsewhere\.example", location)


def test_metrics_are_negotiated_and_readiness_says_why(serve):
    client = serve()
    scraped = client.get("/metrics", headers={"accept": "application/openmetrics-text", "accept-encoding": "gzip"})
    assert scraped.headers["content-encoding"] == "gzip" and scraped.text.endswith("# EOF\n")
    assert "content-encoding" not in client.get("/metrics", headers={"accept-encoding": "identity"}).headers
    client.runtime.condition.store_up = False
    assert (client.get("/readyz").status_code, client.get("/readyz").text) == (503, "the store is unavailable\n")
    client.runtime.condition.stopping = True
    assert client.get("/readyz").text == "stopping\n"


def test_pages_are_unavailable_while_the_store_is(serve):
    client = serve()
    client.runtime.store.close()
    client.runtime.store.path.unlink()
    client.runtime.store.path.mkdir()
    for path in ("/", "/api/turns", "/api/turns.jsonl"):
        response = client.get(path)
        assert response.status_code == 503 and "store is unavailable" in response.text


def test_the_runbook_has_an_anchor_for_each_heading(serve):
    assert '<h2 id="agentpassratedropped">AgentPassRateDropped</h2>' in serve().get("/runbook").text
