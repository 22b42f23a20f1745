"""What a conf.json entry's `opt` means to CTranslate2.

onmt_server passes only a few options to a `ct2_model`, but PyTorch obeyed them all. A checkpoint
therefore gets each option that the engine has, and its operator a note on each that it lacks.
"""

from typing import Any

from ct2serve.opennmt.options import Opt

ALWAYS_OBEYED = {
    "beam_size": "beam_size",
    "n_best": "num_hypotheses",
    "max_length": "max_decoding_length",
    "min_length": "min_decoding_length",
    "report_align": "return_attention",
}
_OBEYED_BY_PYTORCH = {
    "replace_unk": "replace_unknowns",
    "ban_unk_token": "disable_unk",
}
_NOT_ABOUT_DECODING = {"gpu", "batch_size", "batch_type", "tgt_file_prefix", "others"}
_BANS = ("min_length", "ban_unk_token", "block_ngram_repeat")
_USE_COMPUTE_TYPE = "set compute_type in ct2_translator_args"
# What happens instead, for each option that the engine lacks.
_UNMATCHED = {
    "max_length_ratio": "only max_length limits a translation",
    "stepwise_penalty": "the coverage penalty ranks finished translations only",
    "ratio": "the search ends once it has beam_size finished translations",
    "ignore_when_blocking": "n-grams with these tokens are blocked too",
    "phrase_table": "an unknown word is copied from the source, not looked up",
    "seed": "samples differ from run to run",
    "precision": _USE_COMPUTE_TYPE,
    "fp32": _USE_COMPUTE_TYPE,
    "int8": _USE_COMPUTE_TYPE,
}


def decoding_from_opt(opt: Opt, *, was_pytorch: bool) -> tuple[dict[str, Any], list[str]]:
    """Decoding options, and a note for the operator on each difference from onmt_server."""
    decoding = {ours: getattr(opt, theirs) for theirs, ours in ALWAYS_OBEYED.items()}
    if not was_pytorch:
        ignored = sorted(opt.given().keys() - ALWAYS_OBEYED.keys() - _NOT_ABOUT_DECODING)
        return decoding, [
            f"opt.{name} has no effect on a ct2_model, as in onmt_server." for name in ignored
        ]
    decoding |= {ours: getattr(opt, theirs) for theirs, ours in _OBEYED_BY_PYTORCH.items()}
    decoding["no_repeat_ngram_size"] = max(opt.block_ngram_repeat, 0)
    notes = [
        _unmatched(name, instead) for name, instead in _UNMATCHED.items() if opt.given().get(name)
    ]
    # PyTorch's sampler knows no coverage penalty.
    is_sampling = bool(opt.random_sampling_topk or opt.random_sampling_topp)
    for options, more_notes in (_sampling(opt) if is_sampling else _coverage(opt), _length(opt)):
        decoding |= options
        notes += more_notes
    if bans := [f"opt.{name}" for name in _BANS if getattr(opt, name) > 0]:
        notes.append(
            f"pred_score is higher wherever {' or '.join(bans)} forbids a token, "
            "since its probability now goes to the others."
        )
    if is_sampling and opt.random_sampling_temp not in (0, 1):
        notes.append("pred_score changes scale: it is no longer divided by the temperature.")
    return decoding, notes


def _unmatched(name: str, instead: str) -> str:
    return f"opt.{name} cannot be matched: {instead}."


def _length(opt: Opt) -> tuple[dict[str, Any], list[str]]:
    if opt.length_penalty == "none" or opt.alpha == 0:
        return {"length_penalty": 0}, []
    power = "" if opt.alpha == 1 else f"^{opt.alpha:g}"
    before = "((n + 6) / 6)" if opt.length_penalty == "wu" else "(n + 1)"
    note = (
        f"pred_score changes scale: the log-probability of n tokens is now divided by n{power}, "
        f"and OpenNMT-py 3 divided it by {before}{power}."
    )
    if "length_penalty" not in opt.given():
        note += " Earlier releases did not divide it: for that, set opt.length_penalty to none."
    notes = [note]
    if opt.length_penalty == "wu":
        notes.insert(0, _unmatched("length_penalty 'wu'", "'avg' with the same alpha is used"))
    return {"length_penalty": opt.alpha}, notes


def _coverage(opt: Opt) -> tuple[dict[str, Any], list[str]]:
    if opt.coverage_penalty == "none" or opt.beta == 0:
        return {}, []
    if opt.coverage_penalty == "summary":
        instead = "no coverage penalty is applied, nor is one part of pred_score"
        return {}, [_unmatched("coverage_penalty 'summary'", instead)]
    return {"coverage_penalty": opt.beta}, []


def _sampling(opt: Opt) -> tuple[dict[str, Any], list[str]]:
    if opt.random_sampling_topk == 1 or opt.random_sampling_temp == 0:
        if opt.n_best == 1:
            return {"beam_size": 1}, []
        instead = "n_best needs a beam search, where PyTorch repeated one greedy translation"
        return {}, [_unmatched("random_sampling_topk", instead)]
    options = {
        "beam_size": 1,
        "sampling_topk": max(opt.random_sampling_topk, 0),  # -1 and 0 both mean all tokens.
        "sampling_topp": opt.random_sampling_topp or 1,
        "sampling_temperature": opt.random_sampling_temp,
    }
    if opt.beam_size <= opt.n_best:
        return options, []
    instead = "n_best samples are drawn, where PyTorch kept the best of beam_size samples"
    return options, [_unmatched("beam_size", instead)]
