"""The container's entry script. Building the image needs Docker, which the tests do without."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ENTRY = Path(__file__).parents[2] / "deploy" / "entrypoint.sh"
LISTEN = ["--host", "0.0.0.0", "--port", "8080"]

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@pytest.fixture
def enter(tmp_path):
    """Runs the script in a model folder with these files, before a ct2serve that only echoes."""
    (tmp_path / "ct2serve").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "ct2serve").chmod(0o755)
    (folder := tmp_path / "model").mkdir()

    def run(files, *arguments, **variables):
        for name in files:
            (folder / name).touch()
        variables["PATH"] = f"{tmp_path}:{os.defpath}"
        command = ["sh", ENTRY, *arguments]
        return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        (["ct2serve.yaml", "other.yaml"], "ct2serve.yaml"),
        (["my models.yml", "model.pt"], "my models.yml"),
        (["conf.json"], "conf.json"),
        ([], "default"),
    ],
)
def test_a_bare_serve_takes_the_model_folders_file_and_port_8080(enter, files, chosen):
    assert enter(files, "serve").stdout.splitlines() == ["serve", *LISTEN, "--config", chosen]


@pytest.mark.parametrize("files", [["model.bin"], ["a.yaml", "b.yaml"]])
def test_models_without_one_clear_file_are_refused(enter, files):
    done = enter(files, "serve")
    assert (done.returncode, done.stdout) == (1, "")
    assert "ct2serve.yaml" in done.stderr


def test_the_environment_can_name_the_port_and_the_file(enter):
    done = enter(["model.bin"], "serve", SAGEMAKER_BIND_TO_PORT="9001", CT2SERVE_CONFIG="nllb")
    assert done.stdout.split()[-4:] == ["--port", "9001", "--config", "nllb"]


def test_flags_and_other_commands_pass_through(enter):
    assert enter(["model.bin"], "serve", "-c", "x").stdout.split() == ["serve", *LISTEN, "-c", "x"]
    assert enter([], "convert", "a b", "c").stdout.splitlines() == ["convert", "a b", "c"]
