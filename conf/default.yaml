# The quick start: small downloads that run on any CPU. For real work, see `-c opus-mt`.
models:
  t5:
    hub: google-t5/t5-small
    compute_type: int8
  whisper:
    hub: openai/whisper-small
    compute_type: int8
    load: on_demand
