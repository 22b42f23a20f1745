"""The progress bar of a download."""

import sys
from typing import Any

from huggingface_hub.utils.tqdm import are_progress_bars_disabled
from tqdm import tqdm

_SMALL_BYTES = 2**20
_MAX_RESTARTS = 1


class Bar(tqdm):  # type: ignore[type-arg]
    """Shows in logs too, unlike the hub client's own, since a first start can take minutes."""

    def __init__(self, **options: Any) -> None:
        self._restarts = 0
        size = options.get("total") or 0
        options["disable"] = are_progress_bars_disabled() or size < _SMALL_BYTES
        options["mininterval"] = 0.1 if sys.stderr.isatty() else 5
        super().__init__(**options)

    def update(self, n: float | None = 1) -> bool | None:
        # The client would go on for ever with a mirror that cuts each download and cannot resume.
        self._restarts += (n or 0) < 0
        if self._restarts > _MAX_RESTARTS:
            raise ConnectionError("the download was cut several times")
        return super().update(n)
