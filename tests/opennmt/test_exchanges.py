"""Replays what the real onmt_server answered: the same where it was right, better where not."""

import json
import shutil
from pathlib import Path

import pytest

from tests.servers import eventually, run_server

HERE = Path(__file__).parent
RECORDING = json.loads((HERE / "exchanges.json").read_bytes())
EXCHANGES = {exchange["name"]: exchange for exchange in RECORDING["exchanges"]}


@pytest.fixture(scope="module")
def replies(t5_folder, tmp_path_factory):
    """All of them, in the recorded order, from one process."""
    folder = tmp_path_factory.mktemp("exchanges")
    t5, broken = folder / "models" / "t5", folder / "models" / "broken"
    shutil.copytree(t5_folder, t5, ignore=shutil.ignore_patterns("ct2serve.json"))
    config = json.loads((t5 / "config.json").read_bytes())
    (t5 / "config.json").write_text(json.dumps(config | {"add_source_eos": True}))
    broken.mkdir()
    (broken / "model.bin").write_bytes(b"junk")

    found = {}
    with run_server(folder, RECORDING["conf"], env={"PYTHONPATH": str(HERE)}) as server:
        for name, exchange in EXCHANGES.items():
            if "wait_before_s" in exchange:
                eventually(lambda: server.get("/v1/models/108").json()["state"] == "unloaded")
            sent = exchange["request"]
            body = json.dumps(sent["body"]) if "body" in sent else sent.get("raw_body")
            headers = {"Content-Type": sent.get("content_type")}
            found[name] = server.request(sent["method"], sent["path"], data=body, headers=headers)
    shutil.rmtree(t5)
    return found


def assert_same(ours, theirs, key=None):
    if key == "align_score":
        for our_items, their_items in zip(ours, theirs, strict=True):
            numbers = [
                [float(n) for item in sorted(items.split()) for n in item.split("-")]
                for items in (our_items, their_items)
            ]
            assert numbers[0] == pytest.approx(numbers[1], abs=1e-3)
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key], key)
    elif isinstance(theirs, list):
        for our_item, their_item in zip(ours, theirs, strict=True):
            assert_same(our_item, their_item)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-4) if isinstance(theirs, float) else theirs)


@pytest.mark.parametrize("name", [n for n, e in EXCHANGES.items() if e["verdict"] == "keep"])
def test_reply_is_reproduced(replies, name):
    if name == "pyonmttok_src_tgt":
        pytest.importorskip("pyonmttok")
    reply, recorded = replies[name], EXCHANGES[name]
    assert reply.status_code == recorded["status"]
    if name == "engine_error" or reply.status_code != 200:  # The wording is not the contract.
        assert reply.json().keys() == {"status", "error"}
        assert reply.json()["status"] == "error"
    else:
        assert_same(reply.json(), recorded["reply"])


ERRORS = {
    "unknown_id": "No such model '999'",
    "empty_list": "no input",
    "object_not_list": "must be a list",
    "missing_src": "src",
    "src_null": "src is a string",
    "features_on_model_without_them": "0 source features",
    "to_cpu_unknown_id": "999",
    "to_gpu_unknown_id": "999",
    "broken_model": "cannot load",
    "broken_model_again": "cannot load",
}
CORRECTIONS = {
    "whitespace_src": lambda body: body[0][0]["tgt"] == " \t",
    "ref_with_tgt_file_prefix": lambda body: body[0][0]["tgt"].startswith("Dieses Haus"),
    "mixed_ids": lambda body: body[0][1]["tgt"] == "Je vous remercie.",
    "id_as_string": lambda body: body[0][0]["tgt"] == "Das Haus ist wunderbar.",
    "feature_separator_in_plain_text": lambda body: body[0][0]["tgt"].strip() != "",
    "false_flag_in_opt": lambda body: body[0][0].keys() == {"src", "tgt", "n_best", "pred_score"},
    "unload_after_idle_timeout": lambda body: body == {"model_id": 108, "status": "ok"},
    "to_gpu_while_unloaded": lambda body: body == {"model_id": 100, "status": "ok"},
    "clone": lambda body: (body["status"], body["model_id"]) == ("ok", 1) and body["load_time"] > 0,
    "clone_with_opt_and_timeout": lambda body: (body["status"], body["model_id"]) == ("ok", 2),
    "models_at_end": lambda body: (
        [model["model_id"] for model in body] == [100, 0, *range(101, 111), 1, 2]
        and body[0]["models"] == ["models/t5"]
        and body[-2] == body[0] | {"model_id": 1}
        and body[-1] == body[0] | {"model_id": 2, "opt": {"beam_size": 1}, "timeout": 60}
    ),
}


@pytest.mark.parametrize("name", [n for n, e in EXCHANGES.items() if e["verdict"] == "fault"])
def test_fault_is_corrected(replies, name):
    reply = replies[name]
    assert reply.status_code == 200
    if name in ERRORS:
        assert reply.json()["status"] == "error"
        assert ERRORS[name] in reply.json()["error"]
    else:
        assert CORRECTIONS[name](reply.json()), reply.text


def test_cut_at_a_configured_length_is_reported_in_a_header(replies):
    assert "cut off" in replies["no_tokenizer_max_length_4"].headers["X-Ct2serve-Warning"]
    assert "X-Ct2serve-Warning" not in replies["one_input"].headers
