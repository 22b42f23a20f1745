"""What a family of models wants around a sentence's own tokens."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ct2serve.converters.manifest import Manifest
from ct2serve.text.tokenizers import Tokenizer


class Pair(NamedTuple):
    """Language codes, spelled as the model or its configuration spells them."""

    source: str
    target: str


@dataclass(frozen=True)
class Frame:
    before: list[str] = field(default_factory=list)
    # Forced at the start of the output, and taken off it again.
    target_prefix: list[str] = field(default_factory=list)


class Family:
    """The plain family: one direction, and nothing to add. Others override what differs."""

    # Whether the model cannot translate without being told the languages.
    needs_pair = False
    # Whether the source must end with the end token, even if the folder's config.json omits that.
    needs_source_end = False

    def __init__(self, manifest: Manifest, tokenizer: Tokenizer) -> None:
        self.manifest = manifest
        self.tokenizer = tokenizer

    def frame(self, pair: Pair | None) -> Frame:
        """None: the text goes as given. Raises InvalidRequest for a language it does not know."""
        return Frame(target_prefix=list(self.manifest.target_prefix))
