"""A trial decode, in a process of its own: a damaged model can crash the engine.

This file is also that process's script, so its top imports only the standard library.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

_TIMEOUT_S = 900


def find_fault(folder: Path, kind: str, source_features: int) -> str | None:
    """Why the model in `folder` cannot decode, or None if it can."""
    command = [sys.executable, "-P", __file__, str(folder), kind, str(source_features)]
    try:
        run = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_S, check=False)
    except subprocess.TimeoutExpired:
        return f"it did not end in {_TIMEOUT_S} s"
    if run.returncode == 0:
        return None
    lines = run.stderr.decode(errors="replace").strip().splitlines()
    if run.returncode == 1 and lines:
        return lines[-1].replace(str(folder), "the model")
    return f"the engine stopped with status {run.returncode}"


def _translate(folder: Path, source_features: int) -> float:
    import ctranslate2

    config_file = folder / "config.json"
    config = json.loads(config_file.read_bytes()) if config_file.exists() else {}
    needs_prefix = config.get("decoder_start_token", "<s>") is None
    result = ctranslate2.Translator(str(folder), intra_threads=1).translate_batch(
        [["￨".join([token] * (1 + source_features)) for token in ("a", "b", ".")]],
        target_prefix=[["</s>"]] if needs_prefix else None,
        beam_size=2,
        max_decoding_length=4,
        return_scores=True,
        return_attention=True,
    )
    return float(result[0].scores[0])


def _transcribe(folder: Path) -> float:
    import ctranslate2
    import numpy as np

    model = ctranslate2.models.Whisper(str(folder), intra_threads=1)
    features = ctranslate2.StorageView.from_array(np.zeros((1, model.n_mels, 100), np.float32))
    language = ["<|en|>", "<|transcribe|>"] if model.is_multilingual else []
    prompt = ["<|startoftranscript|>", *language, "<|notimestamps|>"]
    result = model.generate(features, [prompt], beam_size=1, max_length=12, return_scores=True)
    return float(result[0].scores[0])


def _main(folder: str, kind: str, source_features: str) -> None:
    # CTranslate2 imports these if they are installed, which takes seconds and is of no use here.
    sys.modules.update(torch=None, transformers=None)  # type: ignore[call-overload]
    if kind == "speech":
        score = _transcribe(Path(folder))
    else:
        score = _translate(Path(folder), int(source_features))
    if not math.isfinite(score):
        sys.exit("its score is not a finite number")


if __name__ == "__main__":
    _main(*sys.argv[1:])
