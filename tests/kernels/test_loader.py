"""The kernels are on where they can be. Elsewhere the server works, and says why they are off."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from ct2serve.kernels import activate, selftest
from ct2serve.kernels.build import SOURCES
from ct2serve.kernels.functions import Functions
from ct2serve.kernels.loader import (
    TESTED_ENGINES,
    find_tested_engine,
    preload,
    runnable_instruction_sets,
)
from tests.kernels.libraries import ROOT, needs_compiler

ENVIRONMENT = {"CT2SERVE_KERNELS": ""}
REPORT = """
from ct2serve import kernels
status = kernels.activate()
import ctranslate2, json
translator = ctranslate2.Translator({folder!r}, compute_type="int8", intra_threads=2)
source = "▁translate ▁English ▁to ▁German : ▁The ▁house ▁is ▁wonderful . </s>".split()
results = [translator.translate_batch([source] * 2, beam_size=beam)[1] for beam in (1, 4)]
print(json.dumps([status.instruction_set, status.reason, [r.hypotheses[0] for r in results]]))
"""

pytestmark = needs_compiler


@pytest.fixture
def status_after(t5_folder):
    """Runs a preamble, then translates, in a process of its own."""

    def run(preamble="", **environment):
        program = preamble + REPORT.format(folder=str(t5_folder))
        output = subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | ENVIRONMENT | environment
        )
        instruction_set, reason, translations = json.loads(output)
        assert translations == [["▁Das", "▁Haus", "▁ist", "▁wunderbar", "."]] * 2
        return instruction_set, reason

    return run


def test_the_best_build_is_used_and_the_engine_is_bound_to_all_of_it(status_after, tmp_path):
    trace = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(tmp_path / "trace")}
    name, reason = status_after(**trace)
    assert (name, reason) == (runnable_instruction_sets()[0], None)
    bound = {
        line.split("`")[1]
        for file in tmp_path.iterdir()
        for line in file.read_text().splitlines()
        if "libctranslate2" in line.partition(" to ")[0] and f"kernels/_{name}." in line
    }
    assert len(bound) == (SOURCES / "exports.cpp").read_text().count("\nREPLACE(")


def test_the_variable_turns_them_off(status_after):
    assert status_after(CT2SERVE_KERNELS="off") == (None, "CT2SERVE_KERNELS turns them off")


LOADER = "import ct2serve.kernels.loader as loader; "


@pytest.mark.parametrize(
    ("preamble", "words"),
    [
        ("import ctranslate2", "imported ctranslate2 too early"),
        (LOADER + "loader.TESTED_ENGINES = ('3.0.0',)", "tested with CTranslate2 3.0.0"),
        (LOADER + "loader.source_digest = lambda: 'newer'", "source has changed"),
        (
            "import ct2serve.kernels.selftest as test; test._agree = lambda *_: False",
            "disagreed with the engine",
        ),
    ],
    ids=["imported first", "untested engine", "stale", "failed self-test"],
)
def test_the_engine_works_without_them(status_after, preamble, words):
    instruction_set, reason = status_after(preamble)
    assert instruction_set is None
    assert words in reason


def test_they_work_beside_mkl_as_on_intel_cpus(status_after):
    assert status_after(CT2_USE_MKL="1") == (runnable_instruction_sets()[0], None)


def test_a_damaged_library_is_named(tmp_path):
    package = shutil.copytree(SOURCES.parent, tmp_path / "kernels")
    for library in package.glob("*.so"):
        library.write_bytes(b"not a library")
    program = (
        f"import ct2serve.kernels as k; k.__path__[:] = [{str(package)!r}]; print(k.activate())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | ENVIRONMENT)
    assert f"off: {package}".encode() in output


def test_preloading_loads_neither_the_engine_nor_numpy():
    program = (
        "from ct2serve import kernels; kernels.preload(); print(open('/proc/self/maps').read())"
    )
    maps = subprocess.check_output([sys.executable, "-c", program], env=os.environ | ENVIRONMENT)
    assert b"kernels/_avx" in maps
    assert b"ctranslate2" not in maps
    assert b"numpy" not in maps


@pytest.mark.parametrize("name", [name for name in vars(Functions) if not name.startswith("_")])
def test_the_self_test_notices_one_wrong_number(monkeypatch, name):
    if not activate().instruction_set:
        pytest.skip(str(activate()))
    library, right = preload().library, getattr(Functions, name)

    def spoiled(self, *arguments):
        results = right(self, *arguments)
        if self._library is not library:
            return results
        first, *others = results if isinstance(results, tuple) else [results]
        first = first.copy()
        first.flat[-1] += 1
        return (first, *others) if others else first

    monkeypatch.setattr(Functions, name, spoiled)
    assert selftest.first_disagreement(library, ctypes.CDLL(str(find_tested_engine()))) == name


def test_pip_chooses_an_engine_that_they_are_tested_with():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [engine] = [line for line in project["dependencies"] if line.startswith("ctranslate2")]
    assert engine.endswith(f"<={TESTED_ENGINES[-1]}")
