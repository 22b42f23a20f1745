"""The answer to `describe`. It loads nothing, since Home Assistant waits only a second for it."""

from importlib.metadata import version

from wyoming.info import AsrModel, AsrProgram, Attribution, Info

from ct2serve.hosting.status import ModelStatus
from ct2serve.languages import WHISPER_LANGUAGES


def describe(models: list[ModelStatus]) -> Info:
    program = AsrProgram(
        name="ct2serve",
        attribution=Attribution("CTranslate2", "https://github.com/OpenNMT/CTranslate2"),
        installed=True,
        description="Whisper on ct2serve",
        version=version("ct2serve"),
        models=list(map(_model, models)),
    )
    return Info(asr=[program] if models else [])


def _model(model: ModelStatus) -> AsrModel:
    is_english = str(model.config.hub or model.config.path).lower().endswith(".en")
    return AsrModel(
        name=model.name,
        attribution=Attribution("OpenAI", "https://github.com/openai/whisper"),
        installed=True,
        description=model.name,
        version=None,
        languages=["en"] if is_english else list(WHISPER_LANGUAGES),
    )
