"""What only a real GPU can show. The models are the small checkpoints here: no download."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.servers import run_server

pytestmark = pytest.mark.gpu

FIXTURE = Path(__file__).parents[2] / "fixtures" / "checkpoints" / "v3.5.1-default"
ENTRY = {"path": str(FIXTURE / "model.pt"), "device": "cuda", "tokenizer": "space"}
SOURCES = (FIXTURE / "source.tok.txt").read_text("utf-8").splitlines()
EXPECTED = (FIXTURE / "expected.tok.txt").read_text("utf-8").splitlines()


def translate(server, model_id=0, times=1):
    inputs = [{"id": model_id, "src": source} for source in SOURCES * times]
    return [one["tgt"] for one in server.post("/translator/translate", json=inputs).json()[0]]


def used_gpu_mib():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query, text=True).split()))


def test_every_gpu_translates_with_no_library_path_set(tmp_path, monkeypatch):
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")  # The driver's own must stay.
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(f for f in folders if "site-packages" not in f))
    with run_server(tmp_path, {"models": {"m": ENTRY | {"device_index": "all"}}}) as server:
        assert server.get("/v1/models/m").json()["device"] == "cuda"
        assert translate(server, times=20) == EXPECTED * 20


def test_a_parked_model_comes_back_and_can_move_to_the_cpu(tmp_path):
    with run_server(tmp_path, {"models": {"m": ENTRY}}) as server:
        assert server.post("/v1/models/m/unload", json={"to_cpu": True}).json()["state"] == "parked"
        assert translate(server) == EXPECTED
        assert server.post("/v1/models/m/load", json={"device": "cpu"}).json()["device"] == "cpu"
        assert translate(server) == EXPECTED


def test_gpu_memory_does_not_grow_with_rounds_of_large_batches_and_unloads(tmp_path):
    with run_server(tmp_path, {"models": dict.fromkeys("abc", ENTRY)}) as server:
        remainders = []
        for _ in range(4):
            for model_id, name in enumerate("abc"):
                translate(server, model_id, times=50)
                server.post(f"/v1/models/{name}/unload")
            remainders.append(used_gpu_mib())
    print(f"GPU memory in use after each round of unloads: {remainders} MiB")
    assert remainders[-1] <= remainders[0] + 32
