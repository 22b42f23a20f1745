# NLLB-200, by Meta: one model between any two of 200 languages. The download is about 2.5 GB.
# Its licence, CC BY-NC 4.0, is NON-COMMERCIAL. For commercial use, see `-c opus-mt`.
models:
  nllb:
    # Larger and better: facebook/nllb-200-distilled-1.3B, facebook/nllb-200-3.3B
    hub: facebook/nllb-200-distilled-600M
    compute_type: int8
