"""Marian (OPUS-MT). A model with several targets is told which by a token such as `>>fra<<`."""

from ct2serve.converters.folder.manifest import Manifest
from ct2serve.text.model.families.base import Family, Frame, Pair
from ct2serve.text.model.tokenizers import Tokenizer


class Marian(Family):
    needs_source_end = True
    markers = ("<pad>",)

    def __init__(self, manifest: Manifest, tokenizer: Tokenizer) -> None:
        super().__init__(manifest, tokenizer)
        self.needs_pair = bool(manifest.language_tokens)

    def frame(self, pair: Pair | None) -> Frame:
        if pair is None or not self.needs_pair:
            return Frame()
        return Frame([self.language_token(pair.target, "target")])
