"""ct2serve's command, counting by CPU time how often the running thread holds the GIL.

The counts go to the file GIL_SAMPLES. With FAKE_WHISPER, a speech model answers at once.
It needs a C compiler: a signal handler in Python would itself wait for the GIL.
"""

import ctypes
import mmap
import os
import signal
import subprocess
from pathlib import Path

from ct2serve.cli import main
from ct2serve.hosting.resources.process import prepare_process

_HANDLER = """
#include <signal.h>
int PyGILState_Check(void);
static long long *counts;
static void sample(int number) { __sync_fetch_and_add(counts + !!PyGILState_Check(), 1); }
void start(long long *where) { counts = where; signal(SIGPROF, sample); }
"""
_INTERVAL_SECONDS = 0.004
_Counts = ctypes.c_int64 * 2


def start_sampling(path: Path) -> object:
    """Keep the result for as long as the process runs."""
    library = path.with_suffix(".so")
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
    subprocess.run(command, input=_HANDLER.encode(), check=True)
    path.write_bytes(_Counts())
    with path.open("r+b") as file:
        counts = _Counts.from_buffer(mmap.mmap(file.fileno(), 0))
    ctypes.CDLL(str(library)).start(counts)
    signal.setitimer(signal.ITIMER_PROF, _INTERVAL_SECONDS, _INTERVAL_SECONDS)
    return counts


if __name__ == "__main__":
    prepare_process()
    if os.environ.get("FAKE_WHISPER"):
        from ct2serve.speech.model.model import SpeechModel
        from tests.speech.fakes import ScriptedEngine

        SpeechModel.create_engine = lambda model, placement: ScriptedEngine(
            lambda clip, batch: None, model.vocabulary
        )
    samples = start_sampling(Path(os.environ["GIL_SAMPLES"]))
    main()
