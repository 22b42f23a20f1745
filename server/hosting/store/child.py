"""Runs a download or conversion in a process of its own.

The server then keeps none of its memory, never waits for its GIL, and survives its crash.
"""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

from ct2serve.errors import ConversionError
from ct2serve.hosting.store.cache import Cache

log = logging.getLogger(__name__)


def run(cache: Cache, job: dict[str, str | None]) -> Path:
    name = job.get("hub") or job.get("path")
    order = json.dumps(job | {"cache": os.fspath(cache.root), "parent": os.getpid()})
    # Not multiprocessing, which would import the caller's `__main__` again.
    command = [sys.executable, "-P", "-m", "ct2serve.hosting.store.worker", order]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        # Its standard error is ours, for the progress bar.
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=environment, check=False
        )
    except OSError as error:
        raise ConversionError(f"cannot start a process to prepare {name}: {error}") from None
    if done.returncode != 0:
        hint = ", as happens when memory runs out" if done.returncode == -9 else ""
        raise ConversionError(
            f"the process that prepares {name} stopped with status {done.returncode}{hint}"
        )
    reply = json.loads(done.stdout.splitlines()[-1])
    for warning in reply["warnings"]:
        log.warning("%s: %s", name, warning)
    if "error" in reply:
        raise ConversionError(reply["error"])
    return Path(reply["folder"])
