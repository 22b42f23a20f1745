"""What the user can ask of a conversion."""

from dataclasses import dataclass
from pathlib import Path

from ct2serve.errors import ConversionError, suggest

QUANTIZATIONS = ("float32", "float16", "int16", "int8", "int8_float32", "int8_float16")


@dataclass(frozen=True)
class Options:
    quantization: str | None = None  # None keeps the weights as they are.
    tokenizer: Path | None = None

    def __post_init__(self) -> None:
        if self.quantization in ("bfloat16", "int8_bfloat16"):
            raise ConversionError(
                f"{self.quantization} cannot be stored; convert without it and set "
                f"`compute_type: {self.quantization}` in the configuration"
            )
        if self.quantization is not None and self.quantization not in QUANTIZATIONS:
            raise ConversionError(
                f"unknown quantization '{self.quantization}'; "
                + suggest(self.quantization, QUANTIZATIONS)
            )
        if self.tokenizer is not None and not self.tokenizer.is_file():
            raise ConversionError(f"the tokenizer {self.tokenizer} is not a file")
