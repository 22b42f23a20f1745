# OpenNMT-py checkpoints and their relatives. Copy this file and put in your own paths, which
# are relative to it. Each source is converted at its first load, and again when it changes.
models:
  en-de:
    path: models/en-de_step_100000.pt
    # The OpenNMT routes know a model by this number.
    id: 100
    # A checkpoint does not name its languages. With them, requests need not name the model.
    languages: {en: [de]}
    # Leave this out if the checkpoint names its tokenizer and the file is beside it.
    tokenizer: models/sentencepiece.model
    compute_type: int8
    decoding: {beam_size: 4, replace_unknowns: true}

  en-fr:
    path: models/en-fr_step_100000.pt
    id: 101
    languages: {en: [fr]}
    # Needs `pip install pyonmttok`.
    tokenizer:
      type: pyonmttok
      mode: aggressive
      params: {joiner_annotate: true, bpe_model_path: models/bpe.codes}
    load: on_demand
    idle_timeout: 600

  # An eole model is its folder.
  en-it:
    path: models/eole-en-it
    languages: {en: [it]}
    load: on_demand

  # An Argos package brings its tokenizer and its languages.
  en-es:
    path: models/translate-en_es-1_0.argosmodel
    load: on_demand
