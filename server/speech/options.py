"""What a caller may ask of a speech model."""

import os
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from ct2serve.config.validation import OneOrMany, Settings
from ct2serve.errors import InvalidRequest

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A file's content, its path, a seekable file, or float samples as (time,) or (time, channel).
Audio: TypeAlias = "bytes | str | os.PathLike[str] | IO[bytes] | NDArray[Any]"
Encoding = Literal["pcm_s16le", "pcm_f32le", "mulaw", "alaw", "gsm"]
Task = Literal["transcribe", "translate"]
Timestamps = Literal["none", "segment", "word"]

MIN_SAMPLE_RATE = 4_000
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 16
MAX_BEAM_SIZE = 10


class SpeechOptions(Settings):
    """`parse_request` builds it, also from the strings of a form or a query."""

    # None: the first speech model of the configuration.
    model: str | None = None
    # The spoken language. Without it, it is detected, among `languages` if those are given.
    language: str | None = None
    languages: Annotated[OneOrMany[str], Field(max_length=200)] = ()
    # "translate" writes English, whatever is spoken.
    task: Task = "transcribe"
    # Spellings or style to follow.
    prompt: str = Field("", max_length=100_000)
    # Zero also allows a window that went wrong to be retried at higher temperatures.
    temperature: float = Field(0.0, ge=0, le=1)
    # None: the model's setting.
    beam_size: int | None = Field(None, ge=1, le=MAX_BEAM_SIZE)
    # "none" is fastest, and gives one segment for each window of up to 30 s.
    timestamps: Timestamps = "none"
    logprobs: bool = False
    per_channel: bool = False
    # How sure the voice detector must be. Zero sends all sound to the model.
    speech_threshold: float = Field(0.5, ge=0, lt=1)
    # These three describe samples that have no header.
    encoding: Encoding | None = None
    sample_rate: int | None = Field(None, ge=MIN_SAMPLE_RATE, le=MAX_SAMPLE_RATE)
    channels: int = Field(1, ge=1, le=MAX_CHANNELS)

    @model_validator(mode="after")
    def _headerless_audio_has_a_rate(self) -> Self:
        if self.encoding and not self.sample_rate:
            raise InvalidRequest(
                f"{self.encoding} samples have no header, so give their sample_rate.",
                param="sample_rate",
            )
        return self
