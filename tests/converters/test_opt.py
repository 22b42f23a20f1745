"""A checkpoint's `opt` is obeyed as PyTorch obeyed it, or its operator is told."""

import pytest

from ct2serve.config.decoding import Decoding
from ct2serve.opennmt.decoding import decoding_from_opt
from ct2serve.opennmt.options import read_opt


def mapped(was_pytorch=True, **given):
    options, notes = decoding_from_opt(read_opt(given), was_pytorch=was_pytorch)
    return Decoding(**options), "\n".join(notes)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"length_penalty": 0, "beam_size": 5, "sampling_topk": 1}),
        ({"replace_unk": True}, {"replace_unknowns": True}),
        ({"ban_unk_token": True}, {"disable_unk": True}),
        ({"block_ngram_repeat": 3}, {"no_repeat_ngram_size": 3}),
        ({"coverage_penalty": "wu", "beta": 0.2}, {"coverage_penalty": 0.2}),
        ({"beta": 0.2}, {"coverage_penalty": 0}),
        ({"length_penalty": "wu", "alpha": 0}, {"length_penalty": 0}),
        ({"random_sampling_topk": 1}, {"beam_size": 1, "sampling_topk": 1}),
        (
            {"random_sampling_topk": -1, "random_sampling_temp": 0.7, "beam_size": 1},
            {"sampling_topk": 0, "sampling_topp": 1, "sampling_temperature": 0.7},
        ),
        (
            {"random_sampling_topp": 0.9, "beam_size": 3, "n_best": 3},
            {"beam_size": 1, "num_hypotheses": 3, "sampling_topk": 0, "sampling_topp": 0.9},
        ),
    ],
)
def test_option_with_an_equal_is_mapped(given, expected):
    decoding, notes = mapped(**{"length_penalty": "none"} | given)
    assert {name: getattr(decoding, name) for name in expected} == expected
    assert "cannot be matched" not in notes


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"length_penalty": "wu"}, "length_penalty 'wu'"),
        ({"coverage_penalty": "summary", "beta": 5}, "coverage_penalty 'summary'"),
        ({"random_sampling_topk": 5}, "beam_size"),
        ({"random_sampling_topk": 1, "n_best": 2}, "random_sampling_topk"),
        ({"stepwise_penalty": True}, "stepwise_penalty"),
        ({"ignore_when_blocking": ["."]}, "ignore_when_blocking"),
        ({"phrase_table": "table.txt"}, "phrase_table"),
        ({"max_length_ratio": 2}, "max_length_ratio"),
    ],
)
def test_option_without_an_equal_is_named(given, named):
    assert f"opt.{named} cannot be matched" in mapped(**given)[1]


def test_change_in_the_scale_of_scores_is_named():
    decoding, notes = mapped(alpha=0.6)
    assert decoding.length_penalty == 0.6
    assert "pred_score" in notes and "by n^0.6" in notes and "(n + 1)^0.6" in notes


@pytest.mark.parametrize(
    ("given", "changes"),
    [
        ({}, False),
        ({"coverage_penalty": "wu", "beta": 0.2, "replace_unk": True}, False),
        ({"min_length": 5}, True),
        ({"block_ngram_repeat": 2}, True),
        ({"random_sampling_topk": 3, "random_sampling_temp": 0.5}, True),
    ],
)
def test_only_options_that_move_scores_say_so(given, changes):
    assert ("pred_score" in mapped(length_penalty="none", **given)[1]) == changes


def test_ct2_model_ignores_what_onmt_server_never_passed_to_it():
    decoding, notes = mapped(was_pytorch=False, replace_unk=True)
    assert not decoding.replace_unknowns
    assert notes.startswith("opt.replace_unk has no effect")
