"""Compiles the kernels as the tests need them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from ct2serve.kernels.build import INSTRUCTION_SETS, MAIN_SOURCE, SOURCES, compiler_flags
from ct2serve.kernels.loader import runnable_instruction_sets

ROOT = Path(__file__).parents[2]

needs_compiler = pytest.mark.skipif(
    not shutil.which("g++") or not runnable_instruction_sets(), reason="needs g++ and AVX2"
)


def compile_library(folder, name, *extra_flags, emulated=False):
    """Any warning fails."""
    instructions = INSTRUCTION_SETS[name]
    if emulated:
        instructions = instructions._replace(cpu_flags=INSTRUCTION_SETS["avx2"].cpu_flags)
        header = Path(__file__).with_name("emulate_avx512.h")
        extra_flags = ("-include", header, "-Wno-psabi", "-O1", *extra_flags)
    library = folder / f"{name}.so"
    flags = [*compiler_flags(instructions), "-Wshadow", "-Werror", "-shared", "-fPIC", *extra_flags]
    subprocess.run(["g++", *flags, SOURCES / MAIN_SOURCE, "-o", library, "-ldl"], check=True)
    return library
