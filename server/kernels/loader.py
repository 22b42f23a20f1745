"""Decides whether the kernels are used: `preload` before importing the engine, then `activate`."""

import ctypes
import importlib.util
import logging
import os
import sys
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ct2serve.kernels.build import INSTRUCTION_SETS, source_digest

log = logging.getLogger(__name__)
_activating = threading.Lock()

# The kernels rely on the engine's insides. docs/kernels.md says how to add a release.
TESTED_ENGINES = ("4.9.4", "4.9.5")


@dataclass(frozen=True)
class Status:
    """The instruction set in use, or the reason why there is none."""

    instruction_set: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        if self.instruction_set:
            return f"The CPU kernels are on ({self.instruction_set})."
        return f"The CPU kernels are off: {self.reason}."


@dataclass(frozen=True)
class _Preloaded:
    instruction_set: str
    library: ctypes.CDLL
    engine_file: Path


class _Unusable(Exception):
    pass


@cache
def preload() -> _Preloaded | Status:
    """Puts the library ahead of the engine, without loading that. It passes every call on."""
    try:
        if os.environ.get("CT2SERVE_KERNELS", "").strip().lower() in ("off", "0", "false", "no"):
            raise _Unusable("CT2SERVE_KERNELS turns them off")
        candidates = runnable_instruction_sets()
        if not candidates:
            raise _Unusable("they need Linux and an x86-64 CPU with AVX2")
        engine_file = find_tested_engine()
        if "ctranslate2" in sys.modules:
            raise _Unusable(
                "this program imported ctranslate2 too early. Call ct2serve.kernels.preload() first"
            )
        return _Preloaded(*_load_first_built(candidates), engine_file)
    except (_Unusable, OSError) as error:
        return Status(reason=str(error))


def activate() -> Status:
    """Imports the engine, and turns the kernels on if they agree with it. Logs the outcome once."""
    with _activating:  # Several models may begin to load together.
        return _activate()


@cache
def _activate() -> Status:
    loaded = preload()
    status = loaded if isinstance(loaded, Status) else _test_and_enable(loaded)
    log.info("%s", status)
    return status


def runnable_instruction_sets() -> list[str]:
    if sys.platform != "linux":
        return []
    with Path("/proc/cpuinfo").open() as lines:
        flags = next((set(line.split()) for line in lines if line.startswith("flags")), set())
    return [name for name, needs in INSTRUCTION_SETS.items() if flags >= set(needs.cpu_flags)]


def find_tested_engine() -> Path:
    package = importlib.util.find_spec("ctranslate2")
    folder = Path(package.origin).parent if package and package.origin else None
    file = folder and next(folder.with_suffix(".libs").glob("libctranslate2*.so.*"), None)
    if not file:
        raise _Unusable("they are tested only with CTranslate2's own wheels")
    version = file.name.partition(".so.")[2]
    if version not in TESTED_ENGINES:
        raise _Unusable(
            f"they are tested with CTranslate2 {', '.join(TESTED_ENGINES)}, and this is {version}"
        )
    return file


def _load_first_built(candidates: list[str]) -> tuple[str, ctypes.CDLL]:
    for name in candidates:
        if (found := importlib.util.find_spec(f"ct2serve.kernels._{name}")) and found.origin:
            # Opened privately at first, so that the engine never sees a stale library.
            digest = ctypes.CDLL(found.origin, ctypes.RTLD_LOCAL).ct2serve_source_digest
            digest.restype = ctypes.c_char_p
            if digest().decode() != source_digest():
                raise _Unusable("their source has changed since they were built. Install again")
            return name, ctypes.CDLL(found.origin, ctypes.RTLD_GLOBAL)
    raise _Unusable("they were not built. Install a C++ compiler, then install ct2serve again")


def _test_and_enable(loaded: _Preloaded) -> Status:
    import ctranslate2

    from ct2serve.kernels.selftest import first_disagreement

    if function := first_disagreement(loaded.library, ctypes.CDLL(str(loaded.engine_file))):
        return Status(
            reason=f"in the self-test, {function} ({loaded.instruction_set}) disagreed with the "
            "engine. Please report this"
        )
    # The engine does not tell which library it uses, but only MKL has int16.
    with_mkl = "int16" in ctranslate2.get_supported_compute_types("cpu")
    loaded.library.ct2serve_enable(ctypes.c_bool(with_mkl))
    return Status(loaded.instruction_set)
