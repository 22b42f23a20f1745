"""Checkpoints, named in a configuration as they are, through the running server."""

import shutil

import pytest

from tests.converters.checkpoints import FIXTURES, SENTENCEPIECE, argos_package, lines
from tests.servers import eventually, run_server

FEATURES = ["v2.3.0-features", "v3.5.1-features"]
ALIGNMENT = FIXTURES / "v2.3.0-guided-alignment"
DEFAULT = FIXTURES / "v3.5.1-default"
LSTM = FIXTURES / "v2.3.0-lstm" / "model.pt"


def texts(translations):
    return [translation["text"] for translation in translations]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"CT2SERVE_CACHE": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture(scope="module")
def yaml_server(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("yaml")
    shutil.copyfile(DEFAULT / "model.pt", folder / "model.pt")
    paths = {name: FIXTURES / name / "model.pt" for name in FEATURES} | {
        "changing": "model.pt",
        "pieces": SENTENCEPIECE / "model.pt",
        "argos": argos_package(folder / "argos"),
        "rnn": LSTM,
    }
    models = {name: {"path": str(path), "intra_threads": 1} for name, path in paths.items()}
    with run_server(folder, {"models": models}, env=cache) as server:
        server.folder = folder
        yield server


@pytest.fixture(scope="module")
def conf_server(tmp_path_factory, cache):
    def entry(fixture, *, opt=None, **more):
        opt = {"beam_size": 1, "length_penalty": "none"} | (opt or {})
        engine = {"ct2_translator_args": {"intra_threads": 1}}
        return {"model": f"{fixture.name}/model.pt", "opt": opt} | engine | more

    pieces = {"type": "sentencepiece", "model": f"{SENTENCEPIECE.name}/sentencepiece.model"}
    models = [
        entry(SENTENCEPIECE, id=0, tokenizer=pieces),
        entry(FIXTURES / FEATURES[0], id=1, features={"n_src_feats": 2}),
        entry(ALIGNMENT, id=2, opt={"report_align": True}),
        entry(DEFAULT, id=3, opt={"block_ngram_repeat": 2, "min_length": 14, "phrase_table": "a"}),
        {"id": 4, "models": [f"{DEFAULT.name}/model.pt"] * 2, "load": True},
        {"id": 5, "model": str(LSTM), "load": True},
    ]
    config = {"models_root": str(FIXTURES), "models": models}
    with run_server(tmp_path_factory.mktemp("conf"), config, env=cache) as server:
        yield server


def ask(server, model_id, sources):
    body = [{"id": model_id, "src": source} for source in sources]
    return server.post("/translator/translate", json=body).json()


@pytest.mark.parametrize("choice", [{"model": "pieces"}, {"source": "en", "target": "de"}])
def test_raw_text_goes_through_the_bundled_tokenizer(choice, yaml_server):
    found = yaml_server.translate(
        lines(SENTENCEPIECE, "source.txt"),
        options={"beam_size": 1, "replace_unknowns": False},
        **choice,
    )
    assert texts(found) == lines(SENTENCEPIECE, "expected.txt")
    assert found[0]["model"] == choice.get("model", "argos")


@pytest.mark.parametrize("name", FEATURES)
def test_source_features_reach_the_model(name, yaml_server):
    found = yaml_server.translate(lines(FIXTURES / name, "source.tok.txt"), model=name)
    assert texts(found) == lines(FIXTURES / name, "expected.tok.txt")


def test_checkpoint_is_converted_again_when_it_changes(yaml_server):
    as_recorded = {"length_penalty": 0, "min_decoding_length": 0}

    def assert_scores_of(fixture):
        sources = lines(fixture, "source.tok.txt")[:5]
        found = yaml_server.translate(sources, model="changing", options=as_recorded)
        expected = [float(score) for score in lines(fixture, "expected.scores.txt")[:5]]
        assert [item["score"] for item in found] == pytest.approx(expected, abs=1e-4)

    assert_scores_of(DEFAULT)
    shutil.copyfile(FIXTURES / "v3.5.1-multiquery/model.pt", yaml_server.folder / "model.pt")
    assert yaml_server.post("/v1/models/changing/unload").status_code == 200
    assert_scores_of(FIXTURES / "v3.5.1-multiquery")


def test_rnn_fails_alone_with_a_remedy(yaml_server):
    reply = yaml_server.post("/v1/translate", json={"text": "Hello", "model": "rnn"})
    assert reply.status_code == 503 and "train a Transformer" in reply.text
    assert yaml_server.get("/v1/models/rnn").json()["state"] == "failed"


def test_conf_json_gives_the_text_and_scores_of_the_release(conf_server):
    [best] = ask(conf_server, 0, lines(SENTENCEPIECE, "source.txt"))
    assert [item["tgt"] for item in best] == lines(SENTENCEPIECE, "expected.txt")
    expected = [float(score) for score in lines(SENTENCEPIECE, "expected.scores.txt")]
    assert [item["pred_score"] for item in best] == pytest.approx(expected, abs=1e-4)


def test_conf_json_passes_features(conf_server):
    fixture = FIXTURES / FEATURES[0]
    [best] = ask(conf_server, 1, lines(fixture, "source.tok.txt"))
    assert [item["tgt"] for item in best] == lines(fixture, "expected.tok.txt")


def test_conf_json_reports_the_pairs_of_the_release(conf_server):
    [best] = ask(conf_server, 2, lines(ALIGNMENT, "source.tok.txt"))
    assert [item["tgt"] for item in best] == lines(ALIGNMENT, "expected.tok.txt")
    expected = [set(line.split()) for line in lines(ALIGNMENT, "expected.align.txt")]
    assert [set(item["align"][0].split()) for item in best] == expected


def test_opt_is_obeyed_or_named_at_start(conf_server):
    assert "opt.phrase_table cannot be matched" in conf_server.log()
    [[best]] = ask(conf_server, 3, lines(DEFAULT, "source.tok.txt")[:1])
    # As onmt_server 3.5.1 answers. Without the blocking it repeats "Hüte gefunden".
    assert best["tgt"] == "Das Kind hat drei und dreißig Hüte gefunden . zwanzig Hüte gemalt . ?"


@pytest.mark.parametrize(("model_id", "remedy"), [(4, "average"), (5, "train a Transformer")])
def test_ensemble_and_rnn_entries_fail_with_a_remedy(model_id, remedy, conf_server):
    eventually(lambda: conf_server.get(f"/v1/models/{model_id}").json()["state"] == "failed")
    assert remedy in ask(conf_server, model_id, ["The baker ."])["error"]
