"""What is known against a converted folder, to be logged whenever it is loaded."""

from pathlib import Path

from ct2serve.converters.folder.manifest import Manifest
from ct2serve.converters.folder.model_bin import read_contents

# Nearly every model of these families ties its output table to its embeddings.
_TIED_FAMILIES = ("marian", "m2m100", "nllb", "whisper")


def folder_warnings(folder: Path, manifest: Manifest) -> list[str]:
    """Reads no weights."""
    if manifest.trial_warnings is not None:
        return manifest.trial_warnings
    if manifest.source_format != "huggingface" or manifest.family not in _TIED_FAMILIES:
        return []
    # A tied table is stored once, and is an alias under its other names.
    if read_contents(folder / "model.bin").is_alias("decoder/projection/weight"):
        return []
    return [
        "An earlier ct2serve converted this model with an output table that differs from its "
        "embeddings. If that table was a stale copy, the model writes garbage. Convert it again: "
        f"if {folder} is in the cache, deleting it is enough."
    ]
