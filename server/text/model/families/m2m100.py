"""M2M-100 and NLLB read the source's token first, and are made to write the target's first.

They differ only in how they spell those tokens (`__de__`, `deu_Latn`), which the manifest lists.
"""

from ct2serve.text.model.families.base import Family, Frame, Pair


class M2M100(Family):
    needs_pair = True
    needs_source_end = True
    markers = ("<s>", "<pad>", "<mask>")

    def frame(self, pair: Pair | None) -> Frame:
        if pair is None:
            return Frame()
        return Frame(
            before=[self.language_token(pair.source, "source")],
            target_prefix=[self.language_token(pair.target, "target")],
        )
