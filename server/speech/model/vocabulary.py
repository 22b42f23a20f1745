"""Whisper's tokens: the special ones, the languages, and text as bytes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tokenizers import Tokenizer

from ct2serve.errors import ConfigError, InvalidRequest, suggest
from ct2serve.languages import closest, normalize
from ct2serve.speech.model.options import Task

# The decoder holds this many tokens, of which a prompt may take half.
MAX_TOKENS = 448
MAX_PROMPT_TOKENS = MAX_TOKENS // 2 - 1
SECONDS_PER_TIMESTAMP = 0.02

# Byte-level BPE spells each byte as one printable character.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + rank): byte for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        path = folder / "tokenizer.json"
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing more specific.
            raise ConfigError(f"Cannot read Whisper's tokenizer from {path}: {error}") from None
        # "<|endoftext|>" in a caller's prompt is text like any other.
        self._tokenizer.encode_special_tokens = True
        self.special_tokens: dict[str, int] = {}
        self.end = self._special("endoftext")
        self._start = self._special("startoftranscript")
        self._previous = self._special("startofprev")
        self._tasks = {task: self._special(task) for task in ("transcribe", "translate")}
        self.no_timestamps = self._special("notimestamps")
        # English-only models keep the language tokens but never use them, and have one less word.
        self.multilingual = self.end > 50256
        tokens = {
            token: self._tokenizer.id_to_token(token) or ""
            for token in range(self._start + 1, self._tasks["translate"])
        }
        self.language_of_token = {name: normalize(name.strip("<|>")) for name in tokens.values()}
        self._language_ids = {self.language_of_token[name]: token for token, name in tokens.items()}
        self.language_ids = list(tokens)
        self.special_tokens |= {name: token for token, name in tokens.items()}
        self.languages = list(self._language_ids) if self.multilingual else ["en"]

    def language(self, code: str) -> str:
        """The model's own code for a language that a caller names."""
        if found := closest(code, self.languages):
            return found
        raise InvalidRequest(
            f"The model does not know the language '{code[:40]}': {suggest(code, self.languages)}",
            param="language",
        )

    def encode_prompt(self, prompt: str) -> list[int]:
        if not (prompt := prompt.strip()):
            return []
        ids: list[int] = self._tokenizer.encode(f" {prompt}", add_special_tokens=False).ids
        return [token for token in ids if token < self.end]

    def start_sequence(self, language: str, task: Task) -> list[int]:
        if not self.multilingual:
            return [self._start]
        return [self._start, self._language_ids[language], self._tasks[task]]

    def decoder_input(
        self, prompt: Sequence[int], language: str, task: Task, timestamps: bool
    ) -> list[int]:
        return [
            *([self._previous, *prompt] if prompt else []),
            *self.start_sequence(language, task),
            *([] if timestamps else [self.no_timestamps]),
        ]

    def seconds(self, token: int) -> float | None:
        """The time that a token stands for, if it is a timestamp."""
        steps = token - self.no_timestamps - 1
        return steps * SECONDS_PER_TIMESTAMP if steps >= 0 else None

    def text_tokens(self, tokens: Iterable[int]) -> list[int]:
        return [token for token in tokens if token < self.end]

    def utf8(self, token: int) -> bytes:
        return bytes(_BYTE_OF[character] for character in self._tokenizer.id_to_token(token) or "")

    def decode(self, tokens: Iterable[int]) -> str:
        return b"".join(map(self.utf8, self.text_tokens(tokens))).decode(errors="replace")

    def _special(self, name: str) -> int:
        token: int | None = self._tokenizer.token_to_id(f"<|{name}|>")
        if token is None:
            raise ConfigError(f"tokenizer.json is not Whisper's: it lacks <|{name}|>")
        self.special_tokens[f"<|{name}|>"] = token
        return token
