"""How the libraries are compiled. setup.py runs this file, so it imports nothing of ct2serve."""

import zlib
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parent / "src"
MAIN_SOURCE = "exports.cpp"


class InstructionSet(NamedTuple):
    # As /proc/cpuinfo names them.
    cpu_flags: tuple[str, ...]
    macros: tuple[str, ...] = ()


_AVX2 = ("avx2", "fma")
_AVX512 = (*_AVX2, "avx512f", "avx512bw")
# One library is built for each. The best comes first.
INSTRUCTION_SETS = {
    "avx512_vnni": InstructionSet((*_AVX512, "avx512_vnni"), ("WITH_AVX512", "WITH_VNNI")),
    "avx512": InstructionSet(_AVX512, ("WITH_AVX512",)),
    "avx2": InstructionSet(_AVX2),
}


def source_files() -> list[Path]:
    return sorted([SOURCES / MAIN_SOURCE, *SOURCES.glob("*.h")])


def source_digest() -> str:
    """Compiled into each library, to tell when an editable install's sources have moved on."""
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in source_files())):08x}"


def compiler_flags(instructions: InstructionSet) -> list[str]:
    return [
        *("-std=c++17", "-O3", "-g0", "-fvisibility=hidden", "-Wall", "-Wextra"),
        *(f"-m{flag.replace('_', '')}" for flag in instructions.cpu_flags),
        *(f"-D{macro}" for macro in instructions.macros),
        f'-DSOURCE_DIGEST="{source_digest()}"',
    ]
