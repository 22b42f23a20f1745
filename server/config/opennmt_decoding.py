"""What a conf.json entry's `opt` means to CTranslate2."""

from typing import Any

from ct2serve.config.opennmt_options import Opt

ALWAYS_OBEYED = {
    "beam_size": "beam_size",
    "n_best": "num_hypotheses",
    "max_length": "max_decoding_length",
    "min_length": "min_decoding_length",
    "report_align": "return_attention",
}
_NOT_ABOUT_DECODING = {"gpu", "batch_size", "batch_type", "tgt_file_prefix", "others"}


def decoding_from_opt(opt: Opt, *, was_pytorch: bool) -> tuple[dict[str, Any], list[str]]:
    """Decoding options, and a note for the operator on each option that has no effect."""
    decoding = {ours: getattr(opt, theirs) for theirs, ours in ALWAYS_OBEYED.items()}
    ignored = sorted(opt.given().keys() - ALWAYS_OBEYED.keys() - _NOT_ABOUT_DECODING)
    reason = "is not matched" if was_pytorch else "has no effect on a ct2_model, as in onmt_server"
    return decoding, [f"opt.{name} {reason}." for name in ignored]
