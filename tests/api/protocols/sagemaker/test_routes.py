"""SageMaker's contract for a container."""

import json

import pytest
from tritonclient.http import InferenceServerClient

from ct2serve.errors import NoRoom
from tests.api.protocols.clips import split_reply, tensor, wav
from tests.fakes import fake_service
from tests.servers import serve

BINARY = "application/vnd.sagemaker-triton.binary+json;json-header-size="
CAT = {"inputs": [{"name": "input__0", "shape": [1], "datatype": "BYTES", "data": ["a cat"]}]}


@pytest.fixture(scope="module")
def server(mixed_server):
    return mixed_server


def test_ping_has_no_body(server):
    reply = server.get("/ping")
    assert (reply.status_code, reply.content) == (200, b"")


def test_the_header_length_travels_in_the_content_type_both_ways(server):
    body, length = InferenceServerClient.generate_request_body(tensor([wav("train")]))
    reply = server.post("/invocations", data=body, headers={"Content-Type": f"{BINARY}{length}"})
    length = int(reply.headers["Content-Type"].removeprefix(BINARY))
    result = InferenceServerClient.parse_response_body(reply.content, header_length=length)
    assert result.get_response()["model_name"] == "whisper"
    assert b"train" in result.as_numpy("output__0")[0]


def test_a_raw_body_takes_options_from_the_custom_attributes(server):
    attributes = "model=scripted&language=fr&response_format=json"
    headers = {"Content-Type": f"{BINARY}0", "X-Amzn-SageMaker-Custom-Attributes": attributes}
    header, text = split_reply(server.post("/invocations", data=wav("train"), headers=headers))
    assert header["model_name"] == "scripted" and json.loads(text)["languages"] == [{"code": "fr"}]


def test_any_other_type_is_json_and_a_variable_names_the_default_model(server, monkeypatch):
    monkeypatch.setenv("SAGEMAKER_TRITON_DEFAULT_MODEL_NAME", "loud")
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = server.post("/invocations", data=json.dumps(CAT), headers=headers)
    assert reply.headers["Content-Type"] == "application/json"
    assert reply.json()["outputs"][0]["data"] == ["A CAT"]
    reply = server.post("/invocations", data=b"a", headers={"Content-Type": f"{BINARY}x"})
    assert reply.status_code == 400 and "length" in reply.json()["error"]


def test_a_multi_model_endpoint_knows_models_by_its_own_names(server):
    def load(name):
        body = {"model_name": name, "url": f"/opt/ml/models/{name}/model"}
        headers = {"X-Amzn-SageMaker-Target-Model": "v1/spare.tar.gz"}
        return server.post("/models", json=body, headers=headers).status_code

    spare = server.service.registry.find("spare")
    assert server.post("/models/0a1b/invoke", json=CAT).status_code == 404
    assert [load("0a1b"), load("0a1b"), load("2c3d"), spare.state] == [200, 409, 200, "ready"]
    entry = {"modelName": "0a1b", "modelUrl": "/opt/ml/models/0a1b/model"}
    assert server.get("/models/0a1b").json() == entry
    assert entry in server.get("/models").json()["models"]
    assert server.post("/models/0a1b/invoke", json=CAT).json()["model_name"] == "spare"
    assert (server.request("DELETE", "/models/0a1b").status_code, spare.state) == (200, "ready")
    assert (server.request("DELETE", "/models/2c3d").status_code, spare.state) == (200, "unloaded")
    for method in ("GET", "DELETE"):
        assert server.request(method, "/models/0a1b").status_code == 404


def test_configured_names_work_too(server):
    assert server.get("/models/loud").json()["modelName"] == "loud"
    assert server.post("/models/loud/invoke", json=CAT).json()["outputs"][0]["data"] == ["A CAT"]


def test_a_model_that_does_not_fit_is_a_507():
    def on_load(name, placement):
        raise NoRoom("It is too large.")

    with serve(fake_service(on_load=on_load)) as server:
        assert server.post("/models", json={"model_name": "fake"}).status_code == 507
        assert server.get("/models").json() == {"models": []}


def test_a_url_cannot_bring_in_a_model(server, t5_folder):
    reply = server.post("/models", json={"model_name": "t5", "url": str(t5_folder)})
    assert reply.status_code == 404 and "No such model" in reply.json()["error"]
    assert server.post("/models", json={"url": "x"}).json() == {"error": "model_name: is required"}
