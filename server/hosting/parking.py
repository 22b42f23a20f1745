"""Parks CTranslate2's weights in host memory, and brings them back to the GPU."""

import time
from typing import Any

from ct2serve.errors import EngineError

_PARK_TRIES = 200


class Ct2Weights:
    """The part of an engine that is the same for text and speech."""

    def __init__(self, ct2_model: Any) -> None:
        self.ct2_model = ct2_model

    def park(self) -> None:
        # The call does nothing while the engine's thread is still ending its last batch.
        for _ in range(_PARK_TRIES):
            self.ct2_model.unload_model(to_cpu=True)
            if not self.ct2_model.model_is_loaded:
                return
            time.sleep(0.01)
        raise EngineError("The engine did not give up its GPU memory.")

    def unpark(self) -> None:
        self.ct2_model.load_model()
