from pathlib import Path

import pytest

from ct2serve.config.files import PACKAGED, find_config
from ct2serve.errors import ConfigError
from ct2serve.workflows.loading import read_config

CLEAN = "server:\n  port: 8000\nmodels:\n  t5:\n    path: models/t5\n    device: cpu\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(content):
        path = tmp_path / "mine.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_config(path)

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("cpu", "CPU"),
        CLEAN.encode("utf-16"),
        CLEAN + "    aliases:\n",
        "x-base: &base {device: cpu}\n" + CLEAN.replace("device: cpu", "<<: *base"),
        "# Überprüft, 确认\n" + CLEAN,
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert read(content) == read(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN + "    idle_timout: 5\n",
            r"mine\.yaml:7: models\.t5\.idle_timout: .*'idle_timeout'",
        ),
        (CLEAN + "    decoding: {beam: 2}\n", r"decoding\.beam: .*'beam_size'"),
        (CLEAN + "    load: ondemand\n", r"models\.t5\.load: .*on_demand"),
        (CLEAN + "    compute_type: int_8\n", "did you mean 'int8'"),
        (CLEAN.replace("cpu", "gpu"), "choose from cpu, cuda, auto"),
        (CLEAN + "    beam_size: 4\n", "belongs under 'decoding'"),
        (CLEAN + "    aliases: a, b\n", "list in brackets"),
        (CLEAN + "    glossary: {de: {cat: ' '}}\n", ":7: .*cat: needs its translation"),
        (CLEAN + "    decoding: {num_hypotheses: 3}\n", "greater than beam_size"),
        (CLEAN.replace("port: 8000", "api_keys: one,two"), "list in brackets"),
        (CLEAN.replace("port: 8000", 'api_keys: ["${KEY}"]'), "env: NAME"),
        (CLEAN.replace("port: 8000", "memory_limit: 80%"), "such as 8GiB"),
        (CLEAN.replace("port: 8000", "memory_limit: 8"), "such as 8GiB"),
        (CLEAN.replace("server", "Server"), r":1: Server: .*'server'"),
        (CLEAN + "    device: cuda\n", r":7: the key 'device' is repeated \(first on line 6\)"),
        (CLEAN + "  t5:\n    path: x\n", "'t5' is repeated"),
        (CLEAN + "    hub: a/b\n", "exactly one of 'hub' and 'path'"),
        (CLEAN + "    inter_threads: 0\n", r"inter_threads: .*greater than or equal to 1"),
        (CLEAN + "    inter_threads: true\n", r"inter_threads: .*integer"),
        (CLEAN + "    decoding: {beam_size: 4, sampling_topk: 3}\n", "needs beam_size 1"),
        (CLEAN + "  b: {path: x, aliases: [T5]}\n", "'t5' and 'b' share the name or alias"),
        (CLEAN + "    id: 1\n  b: {path: x, id: 1}\n", "share the id"),
        (CLEAN.replace("  port", "\tport"), ":2: .*spaces, not tabs"),
        (CLEAN.replace("port: 8000", "api_keys: [{env: NOT_SET_ANYWHERE}]"), "is not set"),
        ("models: [a]", "models: should be a mapping"),
        ("", "is empty"),
        ("a: " + "[" * 5000, "nested too deeply"),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        (b"# \0\n" + CLEAN.encode(), "NUL character in line 1"),
    ],
)
def test_a_mistake_names_its_place_and_the_nearest_valid_name(read, content, message):
    with pytest.raises(ConfigError, match=message):
        read(content)


def test_words_that_yaml_would_take_for_numbers_or_booleans_stay_words(read):
    config = read(
        "server: {api_keys: [0123]}\nmodels:\n  100: {hub: a/b, revision: 1.10, "
        "languages: {no: en}}"
    )
    assert config.server.api_keys[0].secret == "0123"
    assert (config.models["100"].revision, config.models["100"].languages) == (
        "1.10",
        {"no": ("en",)},
    )


@pytest.mark.parametrize("size", ["1GiB", "1Gi", "1024 mib", "1073741824", "1073741824B"])
def test_sizes_are_read_as_people_write_them(read, size):
    assert read(CLEAN.replace("port: 8000", f"memory_limit: {size}")).server.memory_limit == 2**30


def test_paths_start_at_the_file_and_ids_fill_the_gaps(read, tmp_path):
    config = read(CLEAN + "    tokenizer: sp.model\n  b: {path: x, id: 0}\n  c: {path: x}\n")
    assert config.models["t5"].path == tmp_path / "models" / "t5"
    assert Path(config.models["t5"].tokenizer.tgt.model) == tmp_path / "sp.model"
    assert [model.id for model in config.models.values()] == [1, 0, 2]


@pytest.mark.parametrize("path", sorted(PACKAGED.glob("*.yaml")), ids=lambda path: path.stem)
def test_packaged_configurations_are_valid_and_found_by_name(path):
    assert read_config(find_config(path.stem)).models


def test_a_misspelt_configuration_name_gets_a_suggestion():
    with pytest.raises(ConfigError, match="'opus-mt'"):
        find_config("opusmt")


@pytest.mark.parametrize("value", ["", "''", "[a, b]"])
def test_a_glossary_term_without_a_translation_is_named_with_its_line(read, value):
    text = "models:\n  t5:\n    hub: a/b\n    glossary:\n      de:\n        shop: Laden\n"
    text += f"        cart: {value}\n"
    with pytest.raises(
        ConfigError, match=r":7: models\.t5\.glossary\.de\.cart: needs its translation"
    ):
        read(text)


def test_a_file_in_a_windows_code_page_is_read_with_a_warning(read, caplog):
    glossary = "    glossary: {door: Tür, size: Größe, street: Straße}\n"
    config = read((CLEAN + glossary).encode("cp1252"))
    assert config.models["t5"].glossary["size"] == "Größe"
    assert "not Unicode" in caplog.text
