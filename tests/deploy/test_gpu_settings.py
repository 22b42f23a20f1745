"""What `make run` and the files in deploy/ do for a machine with a GPU."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("make"), reason="no make")
@pytest.mark.parametrize(
    ("listing", "installs"), [("GPU 0: NVIDIA H100", True), ("NVIDIA-SMI has failed", False)]
)
def test_make_run_installs_the_cuda_extra_when_it_sees_a_gpu(tmp_path, listing, installs):
    (tool := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    tool.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    command = ["make", "--dry-run", "--always-make", "run"]
    plan = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    assert ("'.[cuda]'" in plan) == installs


@pytest.mark.parametrize("name", ["Dockerfile", "ct2serve.service"])
def test_the_drivers_compiled_code_has_a_place(name):
    assert "CUDA_CACHE_PATH=" in (ROOT / "deploy" / name).read_text()
