"""Keys, rate limits, and other sites' pages."""

import re

import pytest

from tests.fakes import fake_service
from tests.servers import serve

OPEN = {
    *("/health", "/ready", "/ping", "/translator/health", "/v2/health/live", "/v2/health/ready"),
    *("/", "/static/<name>", "/openapi.json"),
    *("/languages", "/frontend/settings", "/download_file/<key>"),
}
BODY = {"text": "one", "source": "en", "target": "de"}
BROWSER = {"User-Agent": "Mozilla/5.0", "Accept-Language": "en"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def all_routes(server):
    for rule in server.app.url_map.iter_rules():
        path = re.sub(r"<int:[^>]*>", "0", rule.rule)
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            yield method, re.sub(r"<(\w+:)?version>", "1", path), rule


def fill(path):
    return re.sub(r"<[^>]*>", "fake", path)


@pytest.fixture(scope="module")
def guarded():
    keys = {"api_keys": ["user", {"key": "slow", "requests_per_minute": 2}], "admin_keys": "root"}
    with serve(fake_service(server=keys)) as server:
        yield server


@pytest.fixture(scope="module")
def keyless():
    with serve(fake_service()) as server:
        yield server


def test_no_route_but_the_open_ones_answers_without_the_right_key(guarded):
    unguarded = set()
    for method, path, rule in all_routes(guarded):
        reply = guarded.request(method, fill(path) + "?api_key=wrong", headers=bearer("wrong"))
        if reply.status_code not in (401, 403) or "key" not in reply.text:
            unguarded.add(re.sub(r"<\w+:", "<", rule.rule))
    assert unguarded == OPEN


def test_every_route_that_moves_a_model_needs_an_admin_key(guarded):
    moving = [
        (method, fill(path))
        for method, path, rule in all_routes(guarded)
        if re.search(r"/(un|re)?load|clone|to_[cg]pu", path)
        or (method, path.split("/<")[0]) == ("DELETE", "/models")
        or (method, path) == ("POST", "/models")
    ]
    assert len(moving) >= 11
    for method, path in moving:
        assert guarded.request(method, path, headers=bearer("user")).status_code == 403, path
        assert guarded.request(method, path, headers=bearer("root")).status_code not in (401, 403)


@pytest.mark.parametrize(
    "path", ["/v1/translate", "/translator/translate", "/v2/models/fake/infer"]
)
@pytest.mark.parametrize(
    "headers", [{}, bearer("use"), bearer("us\xe9r"), {"Authorization": "user"}]
)
def test_a_missing_or_wrong_key_is_a_401(guarded, path, headers):
    assert guarded.post(path, json=BODY, headers=headers).status_code == 401


def test_a_rate_limit_holds_back_only_its_own_key(guarded):
    replies = [guarded.post("/v1/translate", json=BODY, headers=bearer("slow")) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert 1 <= int(replies[-1].headers["Retry-After"]) <= 30
    assert guarded.post("/v1/translate", json=BODY, headers=bearer("user")).status_code == 200


def test_keys_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("CT2SERVE_API_KEYS", "one, two")
    monkeypatch.setenv("OPERATOR", "three")
    with serve(fake_service(server={"admin_keys": [{"env": "OPERATOR"}]})) as server:
        statuses = [
            server.post(path, json=body, headers=bearer(key)).status_code
            for path, body in (("/v1/translate", BODY), ("/v1/models/fake/load", {}))
            for key in ("two", "three", "four")
        ]
    assert statuses == [200, 200, 401, 403, 200, 401]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        (BROWSER | {"Sec-Fetch-Site": "same-origin"}, 200),
        (BROWSER | {"Host": "10.1.2.3:5000", "Origin": "http://10.1.2.3:5000"}, 200),
        (BROWSER | {"Sec-Fetch-Site": "cross-site"}, 403),
        (BROWSER | {"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        (BROWSER, 403),
        (BROWSER | {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"}, 403),
    ],
)
def test_without_keys_another_site_cannot_move_a_model(keyless, headers, status):
    assert keyless.get("/translator/unload_model/0", headers=headers).status_code == status
    assert keyless.post("/v1/models/fake/load", headers=headers).status_code == status


@pytest.mark.parametrize("name", ["google-t5/t5-small", "/etc", "../fake"])
def test_a_request_cannot_name_a_model_that_the_configuration_does_not(keyless, name):
    assert keyless.post("/v1/translate", json=BODY | {"model": name}).status_code == 404
    assert keyless.post("/v1/models/fake/load", json={"path": name}).status_code == 400
    for body in ({"opt": {"models": [name]}}, {"ct2_model": name}, {"preprocess": ["os.system"]}):
        assert keyless.post("/translator/clone_model/0", json=body).json()["status"] == "error"
