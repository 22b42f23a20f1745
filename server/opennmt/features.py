"""Source features: words written `word￨f1￨f2`, whose subwords each take the word's features."""

from ct2serve.errors import ConfigError, InvalidRequest
from ct2serve.opennmt.alignment import word_numbers
from ct2serve.opennmt.conf_json import Features, OpenNmtModelConfig
from ct2serve.text.model.tokenizers import Tokenizer

SEPARATOR = "￨"


class SourceFeatures:
    def __init__(self, count: int, config: OpenNmtModelConfig | None) -> None:
        self.count = count
        settings = (config and config.entry.features) or Features(n_src_feats=count)
        defaults = settings.src_feats_defaults
        self._defaults = defaults.split(SEPARATOR) if defaults and count else []
        if settings.n_src_feats != count:
            raise ConfigError(
                f"features.n_src_feats is {settings.n_src_feats}, but the model was trained with "
                f"{count} source features."
            )
        if len(self._defaults) not in (0, count):
            raise ConfigError(f"features.src_feats_defaults must hold {count} values.")

    def split(self, text: str) -> tuple[str, list[str] | None]:
        """The plain text, and for each feature its values, joined by spaces as hooks expect."""
        if not self.count or not text:
            return text, None
        rows = [word.split(SEPARATOR) for word in text.split()]
        rows = [row if len(row) > 1 else row + self._defaults for row in rows]
        for number, row in enumerate(rows, 1):
            if not all(row):
                raise InvalidRequest(f"Word {number}, or one of its features, is empty.")
            if len(row) != self.count + 1:
                raise self._miscount(number, len(row) - 1)
        words, *features = (" ".join(column) for column in zip(*rows, strict=True))
        return words, features

    def attach(
        self, text: str, tokens: list[str], features: list[str] | None, tokenizer: Tokenizer
    ) -> list[str]:
        if not self.count or not features:
            return tokens
        words = text.split()
        columns = [feature.split() for feature in features]
        if any(len(column) != len(words) for column in columns):
            raise InvalidRequest(
                "After the hooks, a segment's words and features differ in number."
            )
        by_word = [tokenizer.encode(word) for word in words]
        if sum(map(len, by_word)) == len(tokens):
            owners = [number for number, pieces in enumerate(by_word) for _ in pieces]
        else:  # Case markup can span words.
            owners = [min(n, len(words) - 1) for n in word_numbers(tokens, tokenizer.marker)]
        return [
            SEPARATOR.join([token, *(column[owner] for column in columns)])
            for token, owner in zip(tokens, owners, strict=True)
        ]

    def complete(self, tokens: list[str], filler: str | None = None) -> list[str]:
        """Gives bare tokens the default features, and checks the others."""
        if not self.count:
            return tokens
        defaults = [filler] * self.count if filler else self._defaults
        tokens = [t if SEPARATOR in t else SEPARATOR.join([t, *defaults]) for t in tokens]
        for number, token in enumerate(tokens, 1):
            if token.count(SEPARATOR) != self.count:
                raise self._miscount(number, token.count(SEPARATOR))
        return tokens

    def _miscount(self, number: int, found: int) -> InvalidRequest:
        shape = "word" + f"{SEPARATOR}feature" * self.count
        return InvalidRequest(
            f"Word {number} has {found} features, and the model needs {self.count}: {shape}."
        )
