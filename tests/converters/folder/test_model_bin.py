import pytest

from ct2serve.converters import convert
from ct2serve.converters.folder.model_bin import read_contents
from tests.converters.huggingface.folders import FIXTURES


@pytest.mark.usefixtures("no_trial")
def test_whole_numbers_are_read_with_their_sign_and_nothing_else_is(tmp_path):
    convert(FIXTURES / "marian", tmp_path / "out")
    contents = read_contents(tmp_path / "out" / "model.bin")
    assert contents.integers["decoder/num_heads"] == 2
    assert contents.integers["decoder/alignment_layer"] == -1
    assert contents.shapes["decoder/scale_embeddings"] == ()
    assert "decoder/scale_embeddings" not in contents.integers
