"""Samples whether the running thread holds the GIL, by CPU time, so a busy machine does no harm.

It needs a C compiler: a signal handler in Python would itself wait for the GIL.
"""

import ctypes
import signal
import subprocess
from pathlib import Path

import numpy as np

_HANDLER = """
#include <signal.h>
int PyGILState_Check(void);
static long long *counts;
static void sample(int number) { __sync_fetch_and_add(counts + !!PyGILState_Check(), 1); }
void start(long long *where) { counts = where; signal(SIGPROF, sample); }
"""
_INTERVAL_SECONDS = 0.004


def start_sampling(path: Path) -> np.ndarray:
    """Keep the result for as long as the process runs. Any process may read `path`."""
    library = path.with_suffix(".so")
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(library)]
    subprocess.run(command, input=_HANDLER.encode(), check=True)
    counts = np.memmap(path, np.int64, "w+", shape=2)
    ctypes.CDLL(str(library)).start(ctypes.c_void_p(counts.ctypes.data))
    signal.setitimer(signal.ITIMER_PROF, _INTERVAL_SECONDS, _INTERVAL_SECONDS)
    return counts


def read_samples(path: Path) -> np.ndarray:
    """How many were taken without the GIL, and how many with it."""
    return np.fromfile(path, np.int64)
