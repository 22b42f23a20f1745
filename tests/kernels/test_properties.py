"""Every build agrees with plain references, and touches no memory that is not its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from ct2serve.kernels.build import INSTRUCTION_SETS
from ct2serve.kernels.loader import runnable_instruction_sets
from tests.kernels.libraries import compile_library, needs_compiler

pytestmark = needs_compiler

SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1")


def hold_against_references(library, name, **environment):
    program = [sys.executable, Path(__file__).with_name("properties.py"), library, name]
    subprocess.run(program, env=os.environ | environment, check=True)


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_it_compiles_without_warnings_and_is_right_where_this_cpu_can_run_it(tmp_path, name):
    library = compile_library(tmp_path, name)
    if name in runnable_instruction_sets():
        hold_against_references(library, name)


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_it_is_right_under_the_sanitizers_natively_or_emulated(tmp_path, name):
    emulated = name not in runnable_instruction_sets()
    if emulated and not Path("/usr/include/simde").exists():
        pytest.skip("emulating AVX-512 needs SIMDe (libsimde-dev)")
    library = compile_library(tmp_path, name, *SANITIZERS, emulated=emulated)
    runtime = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    hold_against_references(library, name, LD_PRELOAD=runtime, ASAN_OPTIONS="detect_leaks=0")
