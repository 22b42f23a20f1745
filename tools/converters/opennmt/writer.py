"""Writes a checkpoint's model and tokenizers into a folder."""

from pathlib import Path

from ct2serve.converters.folder.manifest import Manifest
from ct2serve.converters.folder.options import Options
from ct2serve.converters.folder.saving import save_spec
from ct2serve.converters.opennmt.checkpoint import Checkpoint
from ct2serve.converters.opennmt.transforms import Transforms


def write_checkpoint(
    checkpoint: Checkpoint, transforms: Transforms, folder: Path, options: Options
) -> Manifest:
    # Recognising a source must not cost the import of the engine.
    from ct2serve.converters.opennmt.spec import build_spec

    spec, max_positions = build_spec(checkpoint)
    source, target = transforms.write_tokenizers(folder, checkpoint.vocabulary, options.tokenizer)
    save_spec(spec, folder, options.quantization)
    return Manifest(
        source_format=checkpoint.source_format,
        source_tokenizer=source,
        target_tokenizer=target,
        max_positions=max_positions,
        source_features=len(checkpoint.vocabulary.src_feats),
    )
